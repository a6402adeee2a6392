// The distribution of sums over parts of K.

#ifndef WEFT_LIB_DIALECT_TILE_ANALYSIS_SPLITSUMS_H
#define WEFT_LIB_DIALECT_TILE_ANALYSIS_SPLITSUMS_H

#include "Dialect/Tile/Analysis/Distributions.h"

namespace weft::tile {

/// How many sets of units split K.
int64_t getDepthUnits(MmaPlanAttr plan);

/// What `tile.partial_sums` makes of an accumulator that has `sums`.
std::optional<Distribution> separateParts(const Distribution &sums,
                                          MmaPlanAttr plan);

} // namespace weft::tile

#endif // WEFT_LIB_DIALECT_TILE_ANALYSIS_SPLITSUMS_H
