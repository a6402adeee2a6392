weft_library(WeftLayout
  Layout.cpp
  Scanner.cpp
  Swizzle.cpp
)
