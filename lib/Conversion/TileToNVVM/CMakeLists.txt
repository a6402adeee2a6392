weft_tablegen(WeftTileToNVVMGen Passes.td
  Conversion/TileToNVVM/Passes.h.inc "-gen-pass-decls -name=TileToNVVM")

weft_mlir_library(WeftTileToNVVM LINK WeftTileTransforms)
add_dependencies(WeftTileToNVVM WeftTileToNVVMGen)
