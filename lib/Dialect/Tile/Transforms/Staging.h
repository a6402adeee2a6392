// Routes a product's operands, and a kernel's results, through shared memory.

#ifndef WEFT_LIB_DIALECT_TILE_TRANSFORMS_STAGING_H
#define WEFT_LIB_DIALECT_TILE_TRANSFORMS_STAGING_H

#include "Target/Target.h"
#include "weft/Dialect/Tile/IR/ScheduledOps.h"

namespace weft::tile {

/// Stores or loads a whole tile at `origin` in a buffer; the default is zeros.
void storeToBuffer(mlir::ImplicitLocOpBuilder &builder, mlir::Value tile,
                   mlir::Value buffer, llvm::ArrayRef<int64_t> origin = {});
mlir::Value loadFromBuffer(mlir::ImplicitLocOpBuilder &builder, mlir::Type tile,
                           mlir::Value buffer,
                           llvm::ArrayRef<int64_t> origin = {});

/// Gives `buffer` a leading dimension of `count` stages, or resizes it.
void setStageCount(AllocOp buffer, int64_t count);
mlir::Value getStage(mlir::ImplicitLocOpBuilder &builder, AllocOp buffer,
                     mlir::Value stage);

/// The loads that `tile` alone is computed from, and that may be staged.
llvm::SmallVector<LoadOp> listLeaves(mlir::Value tile);

/// Stages the loads behind the operands of a planned `mma`. If its instruction
/// reads shared memory, it becomes a `tile.group_mma`.
void stageOperands(MmaOp mma, const Target &target);

/// Sends a result out through the copy engine if it can be, a chunk at a time,
/// with at most `budget` bytes of buffers. Returns the bytes used.
int64_t stageResult(StoreOp store, int64_t budget);

} // namespace weft::tile

#endif // WEFT_LIB_DIALECT_TILE_TRANSFORMS_STAGING_H
