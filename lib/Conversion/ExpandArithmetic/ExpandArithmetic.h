// Arithmetic that is right on every target. docs/arithmetic.md gives the rules
// and the error bounds.

#ifndef WEFT_LIB_CONVERSION_EXPANDARITHMETIC_EXPANDARITHMETIC_H
#define WEFT_LIB_CONVERSION_EXPANDARITHMETIC_EXPANDARITHMETIC_H

#include "weft/Dialect/Tile/IR/PortableOps.h"

#include "mlir/Pass/Pass.h"

namespace weft::tile {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "Conversion/ExpandArithmetic/Passes.h.inc"

} // namespace weft::tile

#endif // WEFT_LIB_CONVERSION_EXPANDARITHMETIC_EXPANDARITHMETIC_H
