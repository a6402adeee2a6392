// The cheapest way from one distribution of a tile to another.

#ifndef WEFT_LIB_LAYOUT_EXCHANGE_H
#define WEFT_LIB_LAYOUT_EXCHANGE_H

#include "Layout/TileAccess.h"

namespace weft {

struct Exchange {
  enum class Kind : uint8_t { Moves, Shuffles, SharedMemory };

  /// One register of the result.
  struct Step {
    TileAccess::Step run;
    /// The source's runs that some thread takes it from. With several, each
    /// thread selects its own.
    std::vector<std::vector<int64_t>> candidates;
  };

  Kind kind = Kind::SharedMemory;
  std::vector<Step> steps;
};

/// Found by enumeration. A thread takes each element from the holder that has
/// the same digits of copies as itself. `lanes` is the number of threads that
/// can shuffle cheaply, and `pack` the elements that one shuffle can carry.
Exchange planExchange(const Distribution &from, const Distribution &to,
                      std::span<const int64_t> shape, int64_t lanes,
                      int64_t pack);

} // namespace weft

#endif // WEFT_LIB_LAYOUT_EXCHANGE_H
