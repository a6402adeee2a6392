// Orders the tiles of a kernel so that any prefix is a good sample.

#ifndef WEFT_LIB_REFERENCE_SAMPLER_H
#define WEFT_LIB_REFERENCE_SAMPLER_H

#include "Reference/Tile.h"

#include <optional>
#include <unordered_set>

namespace weft::reference {

/// Gives every tile once: the corners, then tiles on the edges in turn with
/// tiles from anywhere, then the rest, scattered.
class Sampler {
public:
  Sampler(const Shape &counts, uint64_t seed);

  /// A tile's number in row-major order, or nothing after the last.
  std::optional<int64_t> next();
  /// Whether the corners and a few others have been given.
  bool hasGivenMinimum() const { return given >= minimum; }

private:
  void plan(int64_t tile);

  int64_t total;
  std::vector<int64_t> planned;
  std::unordered_set<int64_t> isPlanned;
  int64_t minimum = 0;
  int64_t given = 0;
  /// Steps of a size coprime to `total` reach every tile.
  uint64_t stride = 1;
  uint64_t cursor = 0;
};

} // namespace weft::reference

#endif // WEFT_LIB_REFERENCE_SAMPLER_H
