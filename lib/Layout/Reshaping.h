// Distributions of tiles whose shapes change while no element leaves its
// thread.
//
// Only the thread digits say who holds an element. The value digits fill the
// gaps between them, and their order merely numbers a thread's registers.

#ifndef WEFT_LIB_LAYOUT_RESHAPING_H
#define WEFT_LIB_LAYOUT_RESHAPING_H

#include "weft/Layout/Distribution.h"

namespace weft {

/// Whether each thread holds the same elements under both.
inline bool holdAlike(const Distribution &a, const Distribution &b) {
  return a.threads() == b.threads();
}

/// The distribution with these thread digits, and the fewest values that cover
/// `shape`. Values run along `fastestDim` first.
Distribution withThreads(std::span<const int64_t> shape,
                         const Distribution::Digits &threads, int fastestDim);

/// The dimension along which a thread's first values run; else the last.
int getFastestDim(const Distribution &tile);

/// The distribution of a tile of shape `from` once its elements, in row-major
/// order, have the shape `to`. Values keep their order where they can.
std::optional<Distribution> reshaped(const Distribution &tile,
                                     std::span<const int64_t> from,
                                     std::span<const int64_t> to);

/// The distribution of the same bits cut into other elements along the last
/// dimension, if each of the wider elements lies in one thread.
std::optional<Distribution> recut(const Distribution &tile,
                                  std::span<const int64_t> from,
                                  std::span<const int64_t> to);

/// The thread digits of `tile` for a part of it, with those that lie past
/// `extent` along `dim` made copies.
Distribution::Digits foldThreads(const Distribution::Digits &threads, int dim,
                                 int64_t extent);

/// The coordinates in `to` of the element at `coord` in `from`.
Coord reshapeCoord(std::span<const int64_t> coord,
                   std::span<const int64_t> from, std::span<const int64_t> to);

} // namespace weft

#endif // WEFT_LIB_LAYOUT_RESHAPING_H
