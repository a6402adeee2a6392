// Which threads must meet to combine a tile's elements along one dimension.
//
// A thread combines its own values, and then trades with the lanes whose
// numbers differ from its own in one bit. Any other digit along the dimension
// is *far*: threads that differ there meet only in shared memory. `lanes` is
// how many neighbouring threads can shuffle, a power of two.

#ifndef WEFT_LIB_LAYOUT_COMBINING_H
#define WEFT_LIB_LAYOUT_COMBINING_H

#include "weft/Layout/Distribution.h"

namespace weft {

/// Threads whose numbers differ by the bit `mask` hold elements `stride` apart.
struct LaneBit {
  int64_t mask;
  int64_t stride;
};

/// By ascending stride.
std::vector<LaneBit> getLaneBits(const Distribution &tile, int dim,
                                 int64_t lanes);

/// The smallest stride of a far digit, if there is one.
std::optional<int64_t> getFarStride(const Distribution &tile, int dim,
                                    int64_t lanes);

/// What is left of a dimension once all but its far digits are combined.
struct Partials {
  /// How many of the partial results have a live element.
  int64_t count;
  Distribution distribution;
};

Partials getPartials(const Distribution &tile, int dim, int64_t extent,
                     int64_t lanes);

/// A distribution of the partial results of `tile`, whose `shape` is given,
/// that leaves fewer of them or none. Each thread keeps its place along the
/// other dimensions.
Distribution gatherPartials(const Distribution &tile, int dim,
                            std::span<const int64_t> shape, int64_t lanes);

/// A distribution in which each thread has a long run along `dim`.
Distribution inLongRuns(std::span<const int64_t> shape, int dim,
                        int64_t threadCount);

} // namespace weft

#endif // WEFT_LIB_LAYOUT_COMBINING_H
