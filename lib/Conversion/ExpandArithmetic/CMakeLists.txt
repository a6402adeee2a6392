weft_tablegen(WeftExpandArithmeticGen Passes.td
  Conversion/ExpandArithmetic/Passes.h.inc "-gen-pass-decls -name=ExpandArithmetic")

weft_mlir_library(WeftExpandArithmetic LINK WeftTileAnalysis)
add_dependencies(WeftExpandArithmetic WeftExpandArithmeticGen)
