// The ops behind Vulkan's instructions for products: cooperative matrices and
// dot products. They are not stable.

#ifndef WEFT_DIALECT_TILE_IR_COOPERATIVEOPS_H
#define WEFT_DIALECT_TILE_IR_COOPERATIVEOPS_H

#include "weft/Dialect/Tile/IR/ScheduledOps.h"

namespace weft::tile {

/// Whether `type` is a `!spirv.coopmatrix`.
bool isCooperativeMatrix(mlir::Type type);

} // namespace weft::tile

#define GET_OP_CLASSES
#include "weft/Dialect/Tile/IR/CooperativeOps.h.inc"

#endif // WEFT_DIALECT_TILE_IR_COOPERATIVEOPS_H
