// Rewrites a product's operands to suit the target's matrix instructions.

#ifndef WEFT_LIB_DIALECT_TILE_TRANSFORMS_OPERANDS_H
#define WEFT_LIB_DIALECT_TILE_TRANSFORMS_OPERANDS_H

#include "Target/Target.h"
#include "weft/Dialect/Tile/IR/PortableOps.h"

namespace weft::tile {

/// Widens operands that no instruction takes to a type that holds them exactly
/// and that one does take.
void widenOperands(MmaOp mma, const Target &target);

/// Computes the transposed product instead, where that suits an instruction
/// better: its left operand has many rows and may come from registers, and its
/// right one may be narrow.
void swapOperands(MmaOp mma, const Target &target);

/// The instructions for fp8 keep few bits of their sums, so each product starts
/// from zero and is then added in f32.
void promoteSums(MmaOp mma);

} // namespace weft::tile

#endif // WEFT_LIB_DIALECT_TILE_TRANSFORMS_OPERANDS_H
