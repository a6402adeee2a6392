// How many blocks share an SM, and what that leaves each.

#ifndef WEFT_LIB_DIALECT_TILE_TRANSFORMS_OCCUPANCY_H
#define WEFT_LIB_DIALECT_TILE_TRANSFORMS_OCCUPANCY_H

#include "Target/Target.h"
#include "weft/Dialect/Tile/IR/PortableOps.h"

namespace weft::tile {

/// Whether the product's time goes into streaming one operand past the few rows
/// or columns of the other.
bool isNarrow(MmaOp mma);

/// Reads `kResidentsAttr`; 1 without it.
int64_t getResidentBlocks(KernelOp kernel);

/// The shared memory that each of those may have.
int64_t getSharedLimit(KernelOp kernel, const Target &target);

/// The stages to try, from the most: those that are pinned, or `most` down
/// to 1.
llvm::SmallVector<int64_t> listStageCounts(KernelOp kernel, int64_t most);

} // namespace weft::tile

#endif // WEFT_LIB_DIALECT_TILE_TRANSFORMS_OCCUPANCY_H
