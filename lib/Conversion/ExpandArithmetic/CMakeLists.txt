weft_tablegen(WeftExpandArithmeticGen Passes.td
  Conversion/ExpandArithmetic/Passes.h.inc "-gen-pass-decls -name=ExpandArithmetic")

weft_mlir_library(WeftExpandArithmetic
  Conversions.cpp
  Elementary.cpp
  ExpandArithmetic.cpp
  FloatOps.cpp
  IntegerOps.cpp
  Patterns.cpp
  Term.cpp
  LINK WeftTileAnalysis)
add_dependencies(WeftExpandArithmetic WeftExpandArithmeticGen)
