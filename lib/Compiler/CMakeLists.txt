weft_mlir_library(WeftCompiler
  Compiler.cpp
  Pipelines.cpp
  Reflection.cpp
  Registration.cpp
  Report.cpp
  SourceFile.cpp
  LINK WeftExpandArithmetic WeftTileToNVVM WeftTileToSPIRV WeftTileTransforms)
