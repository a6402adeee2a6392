// A K x N weight, stored in tiles of rows with columns interleaved.
//
// Tiles go down the rows, then across the columns, then through the experts.
// With 2 rows and 2 columns to a tile, a 4 x 4 weight has these offsets:
//
//   0  2   8 10
//   1  3   9 11
//   4  6  12 14
//   5  7  13 15

#ifndef WEFT_LAYOUT_INTERLEAVE_H
#define WEFT_LAYOUT_INTERLEAVE_H

#include "weft/Layout/Layout.h"

#include <optional>

namespace weft {

/// A plain value. Two that store every element alike compare equal.
class Interleave {
public:
  static constexpr int64_t maxTileElements = 1 << 16;

  /// `order` maps (row, column) one to one onto the offsets in a tile; without
  /// it, each column is contiguous. Integers are stored with `bias` added.
  static Result<Interleave> get(int64_t rowsPerTile, int64_t columns,
                                const std::optional<Layout> &order = {},
                                int64_t bias = 0);
  /// The interleave with the smallest tile that expands to `layout`, whose
  /// modes are (K, N) or (K, N, E), if there is one.
  static std::optional<Interleave> match(const Layout &layout);

  int64_t rowsPerTile() const { return tileOrder.mode(0).size(); }
  int64_t columns() const { return tileOrder.mode(1).size(); }
  const Layout &order() const { return tileOrder; }
  bool hasPlainOrder() const;
  int64_t bias() const { return storedBias; }

  /// Whether it can hold elements of `bits` bits.
  Status checkElements(unsigned bits, bool areIntegers) const;
  /// The ordinary layout of the storage for these extents, which it rounds up
  /// to whole tiles. It has a third mode if there are `experts`.
  Result<Layout> expand(int64_t k, int64_t n,
                        std::optional<int64_t> experts = {}) const;

  /// As between the brackets of `#tile.interleave<...>`.
  std::string str() const;
  bool operator==(const Interleave &) const = default;
  /// MLIR finds it by this name.
  // NOLINTNEXTLINE(readability-identifier-naming)
  friend size_t hash_value(const Interleave &interleave) {
    return std::hash<std::string>()(interleave.str());
  }

private:
  Interleave(Layout order, int64_t bias)
      : tileOrder(std::move(order)), storedBias(bias) {}

  Layout tileOrder;
  int64_t storedBias;
};

} // namespace weft

#endif // WEFT_LAYOUT_INTERLEAVE_H
