weft_tablegen(WeftLinalgToTileGen Passes.td
  Conversion/LinalgToTile/Passes.h.inc "-gen-pass-decls -name=LinalgToTile")

weft_mlir_library(WeftLinalgToTile LINK WeftTileAnalysis)
add_dependencies(WeftLinalgToTile WeftLinalgToTileGen)
