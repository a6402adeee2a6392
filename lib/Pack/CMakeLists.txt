weft_library(WeftPack LINK WeftBundle)
# It touches every element of a model, so it is optimized in any build type.
target_compile_options(WeftPack PRIVATE -O2)
