// Operations on layouts. Names and results follow CuTe's C++, except that an
// operation whose answer no layout represents fails, and says why.
// docs/layouts.md explains each with a picture.

#ifndef WEFT_LAYOUT_ALGEBRA_H
#define WEFT_LAYOUT_ALGEBRA_H

#include "weft/Layout/Layout.h"

#include <optional>

namespace weft {

/// The second operand of a composition, division or product: a layout, which
/// applies to the whole first operand, or `[A, B, ...]`, one for each mode.
class Tiler {
public:
  /// `_`, which leaves its mode as it is.
  Tiler() = default;
  Tiler(Layout layout) : whole(std::move(layout)) {}
  static Result<Tiler> byMode(std::vector<Tiler> modes);

  /// Empty for `_` and for a by-mode tiler.
  const std::optional<Layout> &layout() const { return whole; }
  /// Empty unless the tiler is by mode.
  std::span<const Tiler> modes() const { return children; }

private:
  std::optional<Layout> whole;
  std::vector<Tiler> children;
  int depth = 0;
};

/// The same function with the fewest modes.
Layout coalesce(const Layout &layout);

/// `result(c) = outer(inner(c))` for every coordinate `c` of `inner`, whose
/// shape the result keeps, splitting leaves as needed. Where `inner` reaches
/// past the size of `outer`, the last leaf of `outer` continues. Modes that a
/// by-mode tiler doesn't reach are dropped.
Result<Layout> composition(const Layout &outer, const Tiler &inner);

/// The increasing offsets at which disjoint copies of `layout` start: those
/// that fit its gaps, repeated until they span `bound`.
Result<Layout> complement(const Layout &layout, int64_t bound = 1);

/// `(within a tile, which tile)`, or such a pair for each mode of a by-mode
/// tiler. The number of tiles rounds up.
Result<Layout> logicalDivide(const Layout &layout, const Tiler &tiler);
/// `((tileM, tileN, ...), (restM, restN, ...))`.
Result<Layout> zippedDivide(const Layout &layout, const Tiler &tiler);
/// `((tileM, tileN, ...), restM, restN, ...)`.
Result<Layout> tiledDivide(const Layout &layout, const Tiler &tiler);

/// `(within the block, which copy)`, with copies placed as `tiler` says.
Result<Layout> logicalProduct(const Layout &block, const Tiler &tiler);
/// `((blockM, copyM), (blockN, copyN), ...)`: each copy stays together.
Result<Layout> blockedProduct(const Layout &block, const Layout &tiler);
/// `((copyM, blockM), (copyN, blockN), ...)`: the copies interleave.
Result<Layout> rakedProduct(const Layout &block, const Layout &tiler);

/// `layout(result(i)) = i` for every `i < result.size()`.
Layout rightInverse(const Layout &layout);
/// `result(layout(i)) = i`, with the coordinates of stride-0 modes set to 0.
Result<Layout> leftInverse(const Layout &layout);

} // namespace weft

#endif // WEFT_LAYOUT_ALGEBRA_H
