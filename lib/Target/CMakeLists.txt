weft_mlir_library(WeftTarget
  Target.cpp
  TargetAttribute.cpp
  LINK WeftBundle WeftLayout)
