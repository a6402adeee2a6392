// Shares a product's K out, when its sums are too few to keep a GPU busy.

#ifndef WEFT_LIB_DIALECT_TILE_TRANSFORMS_SPLITPRODUCTS_H
#define WEFT_LIB_DIALECT_TILE_TRANSFORMS_SPLITPRODUCTS_H

#include "Target/Target.h"
#include "weft/Dialect/Tile/IR/PortableOps.h"

namespace weft::tile {

/// Adds up the parts of a product whose plan splits K across units.
mlir::LogicalResult joinUnits(MmaOp mma, int64_t threads, const Target &target);

/// Has the blocks of a cluster take turns at the loop that accumulates `mma`,
/// and each finish a share of the result. The host chooses their number for
/// each launch. Reports a pinned number that the kernel can't follow.
mlir::LogicalResult splitAcrossBlocks(MmaOp mma, int64_t threads,
                                      const Target &target);

} // namespace weft::tile

#endif // WEFT_LIB_DIALECT_TILE_TRANSFORMS_SPLITPRODUCTS_H
