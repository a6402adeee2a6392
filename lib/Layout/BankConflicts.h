// Counts bank conflicts, and chooses the swizzle that has the fewest.

#ifndef WEFT_LIB_LAYOUT_BANKCONFLICTS_H
#define WEFT_LIB_LAYOUT_BANKCONFLICTS_H

#include "Layout/TileAccess.h"

namespace weft {

/// Totals over subgroups, as a profiler counts them.
struct BankCost {
  int64_t instructions = 0;
  int64_t wavefronts = 0;
  /// Wavefronts beyond those that the accesses' width requires.
  int64_t conflicts = 0;
};

/// For the first `subgroups` subgroups of 32 lanes, on 32 banks of four bytes.
BankCost getBankCost(const SharedUse &use, const SharedLayout &layout,
                     int64_t subgroups);

/// What is fixed about a buffer's layout before it is chosen.
struct SharedConstraints {
  std::optional<int> contiguousDim;
  std::optional<Swizzle> swizzle;
  /// Set if wgmma or TMA touches it: for each dimension, a panel's width must
  /// divide this many elements.
  std::optional<Coord> panelDivisors;
  /// Swizzles are pointless where memory has no banks.
  bool banked = true;
};

/// The layout that takes the fewest instructions and, among those, has the
/// fewest bank conflicts. Nothing if the constraints rule out every one.
std::optional<SharedLayout>
chooseSharedLayout(std::span<const int64_t> shape, int64_t elementBytes,
                   std::span<const SharedUse> uses,
                   const SharedConstraints &constraints);

} // namespace weft

#endif // WEFT_LIB_LAYOUT_BANKCONFLICTS_H
