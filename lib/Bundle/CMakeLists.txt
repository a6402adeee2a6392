weft_library(WeftBundle LINK WeftLayout)
# This code runs at every launch, so it is optimized in any build type.
target_compile_options(WeftBundle PRIVATE -O2)
