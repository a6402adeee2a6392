// Wide accesses to an argument whose alignment, row length and broadcast are
// known only at run time.

#ifndef WEFT_LIB_DIALECT_TILE_TRANSFORMS_DISTRIBUTE_FLEXIBLE_H
#define WEFT_LIB_DIALECT_TILE_TRANSFORMS_DISTRIBUTE_FLEXIBLE_H

#include "Dialect/Tile/Analysis/Memory.h"
#include "Dialect/Tile/Transforms/Distribute/Addressing.h"

namespace weft::tile {

/// Runs are whole words.
inline constexpr int64_t kMinFlexibleBits = 32;

/// Sets the values in `result` that may lie inside the memref. Null padding is
/// zero.
void loadFlexibly(Distributor &state, const TileTransfer &transfer,
                  const TileAccess &access, const EdgeMasks &masks,
                  mlir::Value padding, Elements &result);

/// The rows must start aligned.
void storeFlexibly(Distributor &state, const TileTransfer &transfer,
                   const TileAccess &access, const EdgeMasks &masks,
                   const Int &owns);

} // namespace weft::tile

#endif // WEFT_LIB_DIALECT_TILE_TRANSFORMS_DISTRIBUTE_FLEXIBLE_H
