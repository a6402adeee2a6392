// Which thread holds which element of a tile.
//
// Write a thread's number and a value's number in mixed radix. Each digit then
// moves along one dimension of the tile. Four threads with two values each:
//
//   threads: {2, dim 1, stride 2} {2, dim 0, stride 1}    T0 T0 T1 T1
//   values:  {2, dim 1, stride 1}                         T2 T2 T3 T3
//
// This is the layout ((2,2),2):((4,1),2) onto the shape [2, 4], with its modes
// sorted out by dimension, so that transposing, broadcasting and slicing are
// edits to digits.

#ifndef WEFT_LAYOUT_DISTRIBUTION_H
#define WEFT_LAYOUT_DISTRIBUTION_H

#include "weft/Layout/Layout.h"

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace weft {

using Coord = std::vector<int64_t>;

/// Every element of a padded shape belongs to exactly one (thread, value),
/// apart from threads that hold copies.
class Distribution {
public:
  struct Digit {
    /// The `dim` of a thread digit along which threads hold the same elements.
    static constexpr int kCopies = -1;

    int64_t size;
    int dim = kCopies;
    int64_t stride = 0;

    bool isCopies() const { return dim == kCopies; }
    bool operator==(const Digit &) const = default;
  };
  using Digits = std::vector<Digit>;

  /// Digits go from the least significant. Along each dimension they must form
  /// a mixed radix; the padded shape is what they span.
  Distribution(size_t rank, const Digits &threads, const Digits &values);

  /// From a (thread, value) layout of colexicographic indices into `shape`.
  static Result<Distribution> fromLayout(const Layout &layout,
                                         std::span<const int64_t> shape);

  /// The distribution that suits memory: runs of at most `vector` elements
  /// along `fastestDim`, and neighbouring threads on neighbouring runs.
  static Distribution blocked(std::span<const int64_t> shape, int fastestDim,
                              int64_t vector, int64_t threadCount);

  Layout toLayout() const;

  size_t rank() const { return paddedShape.size(); }
  const Coord &shape() const { return paddedShape; }
  const Digits &threads() const { return threadDigits; }
  const Digits &values() const { return valueDigits; }
  int64_t threadCount() const;
  int64_t valueCount() const;

  /// An element's coordinates are the sum of these two.
  Coord threadCoord(int64_t thread) const;
  Coord valueCoord(int64_t value) const;
  /// The largest `threadCoord` along `dim`.
  int64_t maxThreadCoord(int dim) const;

  /// The first thread that holds an element, and the value that it is there.
  int64_t threadOf(std::span<const int64_t> coord) const;
  int64_t valueOf(std::span<const int64_t> coord) const;

  /// The length of the aligned runs along `dim` that each lie in one thread.
  int64_t runLength(int dim) const;

  /// Dimension `i` of the result is dimension `order[i]`.
  Distribution transposed(std::span<const int64_t> order) const;

  /// The distribution of a tile of shape `from` whose broadcast to `to` has
  /// this one without leaving any thread, if there is one.
  std::optional<Distribution>
  beforeBroadcast(std::span<const int64_t> from,
                  std::span<const int64_t> to) const;
  /// A distribution of this tile's broadcast that stays within each thread.
  Distribution afterBroadcast(std::span<const int64_t> from,
                              std::span<const int64_t> to) const;

  /// The distribution of each aligned slice of `extent` along `dim`, if every
  /// thread has the same share of each.
  std::optional<Distribution> sliced(int dim, int64_t extent) const;

  bool operator==(const Distribution &) const = default;
  /// MLIR finds it by this name.
  // NOLINTNEXTLINE(readability-identifier-naming)
  friend size_t hash_value(const Distribution &distribution) {
    return distribution.hash();
  }

private:
  size_t hash() const;

  Coord paddedShape;
  Digits threadDigits;
  Digits valueDigits;
};

/// Splits `digits` into those below and above the place value `at`, unless it
/// falls inside a digit that it doesn't divide.
std::optional<std::pair<Distribution::Digits, Distribution::Digits>>
splitDigits(const Distribution::Digits &digits, int64_t at);

} // namespace weft

#endif // WEFT_LAYOUT_DISTRIBUTION_H
