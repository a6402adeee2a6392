// A layout under a swizzle, and slices of layouts.

#ifndef WEFT_LAYOUT_SWIZZLEDLAYOUT_H
#define WEFT_LAYOUT_SWIZZLEDLAYOUT_H

#include "weft/Layout/Layout.h"
#include "weft/Layout/Swizzle.h"

#include <optional>

namespace weft {

/// `index -> swizzle(origin + layout(index))`. XOR doesn't distribute over
/// addition, so the origin of a slice has to stay inside the swizzle.
class SwizzledLayout {
public:
  SwizzledLayout() = default;
  SwizzledLayout(Layout layout, Swizzle swizzle = {})
      : inner(std::move(layout)), outer(swizzle) {}
  /// Fails if the origin makes an offset overflow.
  static Result<SwizzledLayout> get(Layout layout, Swizzle swizzle,
                                    int64_t origin);

  const Layout &layout() const { return inner; }
  Swizzle swizzle() const { return outer; }
  int64_t origin() const { return start; }
  /// Whether this is just `layout()`.
  bool isPlain() const { return outer.isIdentity() && start == 0; }

  /// The same swizzle and origin over another layout. This is how to coalesce,
  /// compose, divide or multiply a swizzled layout.
  Result<SwizzledLayout> withLayout(Layout layout) const {
    return get(std::move(layout), outer, start);
  }

  int64_t size() const { return inner.size(); }
  /// The largest offset less the smallest, plus one, after the swizzle. Fails
  /// if millions of offsets are candidates.
  Result<int64_t> cosize() const;
  int64_t operator()(int64_t index) const {
    return outer(start + inner(index));
  }

  /// As in `composition(swizzle(3,4,3), 1 + (10):(2))`, which `evaluate` reads.
  std::string str() const;
  bool operator==(const SwizzledLayout &) const = default;

private:
  Layout inner;
  Swizzle outer;
  int64_t start = 0;
};

/// A coordinate for each mode, or else an index into the whole; with neither,
/// it is `_`, which stands for every index.
struct Coordinate {
  std::vector<Coordinate> modes;
  std::optional<int64_t> index;
};

/// The tuple of the modes marked `_`, with the others fixed. With no `_`, the
/// result has one element: the offset of `coordinate`.
Result<SwizzledLayout> slice(const SwizzledLayout &layout,
                             const Coordinate &coordinate);

} // namespace weft

#endif // WEFT_LAYOUT_SWIZZLEDLAYOUT_H
