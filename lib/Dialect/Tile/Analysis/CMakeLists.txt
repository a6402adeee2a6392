weft_mlir_library(WeftTileAnalysis
  BulkCopies.cpp
  Distributions.cpp
  IndexFacts.cpp
  IndexRange.cpp
  Launch.cpp
  Memory.cpp
  SharedLayout.cpp
  Signature.cpp
  LINK WeftTileDialect WeftTarget)
