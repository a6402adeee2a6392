weft_library(WeftBundle
  Array.cpp
  CallCheck.cpp
  Expr.cpp
  ExprText.cpp
  Overlap.cpp
  Serialization.cpp
  Verifier.cpp)
# This code runs at every launch, so it is optimized in any build type.
target_compile_options(WeftBundle PRIVATE -O2)
