weft_tablegen(WeftTileToSPIRVGen Passes.td
  Conversion/TileToSPIRV/Passes.h.inc "-gen-pass-decls -name=TileToSPIRV")

weft_mlir_library(WeftTileToSPIRV LINK WeftTileAnalysis)
add_dependencies(WeftTileToSPIRV WeftTileToSPIRVGen)
