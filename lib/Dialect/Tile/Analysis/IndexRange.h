// Keeps a narrow `index` from wrapping where the host can see that it would.

#ifndef WEFT_LIB_DIALECT_TILE_ANALYSIS_INDEXRANGE_H
#define WEFT_LIB_DIALECT_TILE_ANALYSIS_INDEXRANGE_H

#include "Bundle/Bundle.h"
#include "Target/Target.h"
#include "weft/Dialect/Tile/IR/PortableOps.h"

namespace weft::tile {

/// Conditions under which the kernel's arithmetic on extents, scalar arguments
/// and loop counters fits the target's `index`. None if that has 64 bits.
std::vector<Requirement> getIndexRequirements(KernelOp kernel,
                                              const Target &target);

} // namespace weft::tile

#endif // WEFT_LIB_DIALECT_TILE_ANALYSIS_INDEXRANGE_H
