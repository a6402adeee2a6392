// Attributes of a kernel that concern its pins and its plan, beside those of
// Annotations.h.

#ifndef WEFT_LIB_DIALECT_TILE_IR_PINS_H
#define WEFT_LIB_DIALECT_TILE_IR_PINS_H

#include "llvm/ADT/StringRef.h"

#include <cstdint>

namespace weft::tile {

inline constexpr int64_t kMaxPinnedStages = 64;

/// A pin: 2 to write a tile's results during the next tile, and 1 not to.
inline constexpr llvm::StringLiteral kTilesInFlightAttr =
    "tile.tiles_in_flight";
/// The count of resident blocks is no pin, but the plan's estimate.
inline constexpr llvm::StringLiteral kResidentsEstimatedAttr =
    "tile.residents_estimated";
/// The operands' buffers fit only by taking turns, so no producer may fill them
/// early.
inline constexpr llvm::StringLiteral kReusesBuffersAttr = "tile.reuses_buffers";

} // namespace weft::tile

#endif // WEFT_LIB_DIALECT_TILE_IR_PINS_H
