// Shares a product's K out, when its sums are too few to keep a GPU busy.

#ifndef WEFT_LIB_DIALECT_TILE_TRANSFORMS_SPLITPRODUCTS_H
#define WEFT_LIB_DIALECT_TILE_TRANSFORMS_SPLITPRODUCTS_H

#include "Target/Target.h"
#include "weft/Dialect/Tile/IR/PortableOps.h"

namespace weft::tile {

/// If the product is narrow, the blocks of a cluster take turns at the loop
/// that accumulates it, and each finishes a share of the result; the host
/// chooses their number for each launch. The sums of units that the plan splits
/// K across are added up in any case. `room` is the shared memory to spare.
/// Reports a pinned split that can't be followed.
mlir::LogicalResult splitProduct(MmaOp mma, int64_t threads, int64_t room,
                                 const Target &target);

} // namespace weft::tile

#endif // WEFT_LIB_DIALECT_TILE_TRANSFORMS_SPLITPRODUCTS_H
