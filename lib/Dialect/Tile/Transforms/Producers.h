// Builds the threads that drive the copy engine for a kernel's consumers.

#ifndef WEFT_LIB_DIALECT_TILE_TRANSFORMS_PRODUCERS_H
#define WEFT_LIB_DIALECT_TILE_TRANSFORMS_PRODUCERS_H

#include "weft/Dialect/Tile/IR/ScheduledOps.h"

namespace weft::tile {

/// On a `tile.pipe_release`: threads read the stage themselves, and only a
/// fence orders that before the copy engine's next write.
inline constexpr llvm::StringLiteral kFenceAttr = "fence";

/// Copies that fill the stages of one pipe together.
struct Feed {
  llvm::SmallVector<CopyOp> copies;
  llvm::SmallVector<AllocOp> buffers;
  /// The last op in the copies' block that reads the buffers.
  mlir::Operation *lastReader;
  int depth = 0;
  mlir::TypedValue<PipeType> pipe;
  /// An earlier feed, in another loop, whose pipe and buffers it carries on
  /// with.
  const Feed *twin = nullptr;
};

/// Whether the launch before can't change what `copy` reads, or where.
bool mayRunEarly(CopyOp copy);

/// Fills the producer's region of `roles` from its consumers', which still has
/// the copies.
void buildProducers(RolesOp roles, llvm::ArrayRef<Feed> feeds);

} // namespace weft::tile

#endif // WEFT_LIB_DIALECT_TILE_TRANSFORMS_PRODUCERS_H
