weft_mlir_library(WeftTileAnalysis
  IndexFacts.cpp
  Memory.cpp
  Signature.cpp
  LINK WeftTileDialect WeftTarget)
