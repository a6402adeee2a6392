// A layout: a function from an index to an offset, written `shape:stride`.
//
// `(2,3):(3,1)` splits an index into a coordinate, leftmost mode fastest, and
// sums coordinate times stride:
//
//   index         0      1      2      3      4      5
//   coordinate  (0,0)  (1,0)  (0,1)  (1,1)  (0,2)  (1,2)
//   offset        0      3      1      4      2      5
//
// A mode may itself be a layout, as in `((2,2),3):((24,2),8)`. Nesting groups
// coordinates and leaves the function as it is.

#ifndef WEFT_LAYOUT_LAYOUT_H
#define WEFT_LAYOUT_LAYOUT_H

#include "weft/Support/Result.h"

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace weft {

/// A plain value. Construction checks that the size and every offset fit 64
/// bits, so no accessor can fail.
class Layout {
public:
  /// One `size:stride`. Sizes are positive; strides have any sign.
  struct Mode {
    int64_t size;
    int64_t stride;
    bool operator==(const Mode &) const = default;
  };

  /// How deep tuples may nest.
  static constexpr int maxDepth = 32;

  /// `1:0`.
  Layout() = default;

  static Result<Layout> leaf(int64_t size, int64_t stride);
  /// A tuple of one or more modes; `(4):(1)` differs from `4:1`.
  static Result<Layout> tuple(std::vector<Layout> modes);
  /// `1:0` for no modes, a leaf for one, and a flat tuple for more.
  static Result<Layout> fromModes(const std::vector<Mode> &modes);
  /// Reads `shape:stride`. An error starts with its column.
  static Result<Layout> parse(std::string_view text);

  bool isLeaf() const { return children.empty(); }
  /// The top-level modes. A leaf is its own only mode.
  std::span<const Layout> modes() const {
    return isLeaf() ? std::span(this, 1) : std::span(children);
  }
  size_t rank() const { return modes().size(); }
  /// Requires `position < rank()`.
  const Layout &mode(size_t position) const { return modes()[position]; }
  /// The leaves, fastest first.
  std::vector<Mode> flatten() const;

  /// The number of indices.
  int64_t size() const { return indexCount; }
  /// The largest offset less the smallest, plus one.
  int64_t cosize() const { return offsetSpan; }
  /// The offset of `index`. Indices from `size()` on wrap around.
  int64_t operator()(int64_t index) const;

  std::string str() const;
  /// Compares spelling: `4:1` and `(2,2):(1,2)` differ.
  bool operator==(const Layout &other) const;

private:
  std::vector<Layout> children;
  int64_t indexCount = 1;
  int64_t offsetSpan = 1;
  int64_t leafStride = 0;
  int depth = 0;
};

} // namespace weft

#endif // WEFT_LAYOUT_LAYOUT_H
