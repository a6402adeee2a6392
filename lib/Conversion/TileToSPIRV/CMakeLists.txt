weft_tablegen(WeftTileToSPIRVGen Passes.td
  Conversion/TileToSPIRV/Passes.h.inc "-gen-pass-decls -name=TileToSPIRV")

weft_mlir_library(WeftTileToSPIRV
  Arithmetic.cpp
  Check.cpp
  ControlFlow.cpp
  Requirements.cpp
  ThreadOps.cpp
  TileToSPIRV.cpp
  Variables.cpp
  LINK WeftTileAnalysis)
add_dependencies(WeftTileToSPIRV WeftTileToSPIRVGen)
