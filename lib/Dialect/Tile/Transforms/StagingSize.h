// How much shared memory the operands of products would take if staged.

#ifndef WEFT_LIB_DIALECT_TILE_TRANSFORMS_STAGINGSIZE_H
#define WEFT_LIB_DIALECT_TILE_TRANSFORMS_STAGINGSIZE_H

#include "Target/Target.h"
#include "weft/Dialect/Tile/IR/PortableOps.h"

namespace weft::tile {

int64_t getTileBytes(mlir::Type tile);

struct StagingSize {
  /// Of one stage of the operands that are loaded for a single product.
  int64_t stageBytes = 0;
  /// Of those that are staged whole, because several ops use them or they are
  /// computed.
  int64_t wholeBytes = 0;
};

/// If every buffer has memory of its own, as pipelines need.
StagingSize estimateStaging(llvm::ArrayRef<MmaOp> products,
                            const Target &target);

/// The most bytes in use at once, if a buffer's memory is used again after its
/// last product.
int64_t estimateStagingPeak(KernelOp kernel, llvm::ArrayRef<MmaOp> products);

} // namespace weft::tile

#endif // WEFT_LIB_DIALECT_TILE_TRANSFORMS_STAGINGSIZE_H
