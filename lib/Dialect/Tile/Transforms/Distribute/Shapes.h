// Per-thread code for the ops that make, rearrange and combine elements.

#ifndef WEFT_LIB_DIALECT_TILE_TRANSFORMS_DISTRIBUTE_SHAPES_H
#define WEFT_LIB_DIALECT_TILE_TRANSFORMS_DISTRIBUTE_SHAPES_H

#include "Dialect/Tile/Transforms/Distribute/Distributor.h"

namespace weft::tile {

mlir::LogicalResult distribute(Distributor &state, mlir::arith::ConstantOp op);
mlir::LogicalResult distribute(Distributor &state, IotaOp op);

mlir::LogicalResult distribute(Distributor &state, ReshapeOp op);
mlir::LogicalResult distribute(Distributor &state, SliceOp op);
mlir::LogicalResult distribute(Distributor &state, InsertOp op);

mlir::LogicalResult distribute(Distributor &state, ReduceOp op);
mlir::LogicalResult distribute(Distributor &state, ScanOp op);

/// What `lane` passes: one element of any type, or several that share a word.
Elements shuffle(Distributor &state, llvm::ArrayRef<mlir::Value> elements,
                 const Int &lane);

/// Whether `coord + offset` is below `end`, for a `coord` from 0 to `maxCoord`.
Int isBelow(const Int &coord, int64_t maxCoord, int64_t offset, int64_t end);

/// An `arith.select`, unless the condition is constant or doesn't matter.
mlir::Value choose(mlir::ImplicitLocOpBuilder &builder, const Int &condition,
                   mlir::Value ifTrue, mlir::Value ifFalse);

} // namespace weft::tile

#endif // WEFT_LIB_DIALECT_TILE_TRANSFORMS_DISTRIBUTE_SHAPES_H
