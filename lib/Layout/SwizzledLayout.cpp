#include "weft/Layout/SwizzledLayout.h"

#include "Layout/Checked.h"

#include <algorithm>
#include <bit>
#include <cstdlib>

namespace weft {

static int64_t smallestOffset(const Layout &layout) {
  int64_t offset = 0;
  for (Layout::Mode mode : layout.flatten())
    offset += (mode.size - 1) * std::min<int64_t>(mode.stride, 0);
  return offset;
}

Result<SwizzledLayout> SwizzledLayout::get(Layout layout, Swizzle swizzle,
                                           int64_t origin) {
  WideInt smallest = WideInt{origin} + smallestOffset(layout);
  if (!narrowTo64(smallest) || !narrowTo64(smallest + layout.cosize() - 1))
    return makeError("the offsets of ", origin, " + ", layout.str(),
                     " overflow 64 bits");
  SwizzledLayout result(std::move(layout), swizzle);
  result.start = origin;
  return result;
}

Result<int64_t> SwizzledLayout::cosize() const {
  if (outer.isIdentity())
    return inner.cosize();
  // The swizzle permutes each aligned block, so only offsets less than a block
  // from either end can become the new ends.
  WideInt block = WideInt{1}
                  << std::bit_width(static_cast<uint64_t>(outer.targetMask()));
  std::vector<Layout::Mode> modes;
  for (Layout::Mode mode : inner.flatten()) {
    if (mode.stride == 0 || mode.size == 1)
      continue;
    int64_t stride = std::abs(mode.stride);
    WideInt size =
        std::min<WideInt>(mode.size, divideRoundingUp(block, stride));
    modes.push_back({static_cast<int64_t>(size), stride});
  }
  constexpr int64_t maxCandidates = int64_t{1} << 22;
  Result<Layout> inwards = Layout::fromModes(modes);
  if (!inwards || inwards->size() > maxCandidates)
    return makeError("the cosize of ", str(), " depends on more than ",
                     maxCandidates, " offsets; use a narrower swizzle");

  int64_t bottom = start + smallestOffset(inner);
  int64_t top = bottom + (inner.cosize() - 1);
  int64_t smallest = outer(bottom);
  int64_t largest = outer(top);
  for (int64_t i = 0; i < inwards->size(); ++i) {
    int64_t distance = (*inwards)(i);
    smallest = std::min(smallest, outer(bottom + distance));
    largest = std::max(largest, outer(top - distance));
  }
  if (auto span = narrowTo64(WideInt{largest} - smallest + 1))
    return *span;
  return makeError("the cosize of ", str(), " overflows 64 bits");
}

std::string SwizzledLayout::str() const {
  std::string text = inner.str();
  if (start != 0)
    text = std::to_string(start) + " + " + text;
  if (outer.isIdentity())
    return text;
  return "composition(" + outer.str() + ", " + text + ")";
}

/// Appends the modes marked `_` to `kept`, and returns the offset of the rest.
static Result<int64_t> fixModes(const Layout &layout,
                                const Coordinate &coordinate,
                                std::vector<Layout> &kept) {
  if (!coordinate.modes.empty()) {
    if (layout.isLeaf() || layout.rank() != coordinate.modes.size())
      return makeError("a coordinate of ", coordinate.modes.size(),
                       " modes does not match ", layout.str());
    int64_t offset = 0;
    for (size_t i = 0; i < layout.rank(); ++i) {
      Result<int64_t> part =
          fixModes(layout.mode(i), coordinate.modes[i], kept);
      if (!part)
        return part;
      offset += *part;
    }
    return offset;
  }
  if (!coordinate.index) {
    kept.push_back(layout);
    return 0;
  }
  if (*coordinate.index < 0 || *coordinate.index >= layout.size())
    return makeError("expected an index from 0 to ", layout.size() - 1,
                     " into ", layout.str(), ", found ", *coordinate.index);
  return layout(*coordinate.index);
}

Result<SwizzledLayout> slice(const SwizzledLayout &layout,
                             const Coordinate &coordinate) {
  if (coordinate.modes.empty() && !coordinate.index)
    return layout;
  std::vector<Layout> kept;
  Result<int64_t> offset = fixModes(layout.layout(), coordinate, kept);
  if (!offset)
    return offset.error();
  Result<Layout> rest =
      kept.empty() ? Layout() : Layout::tuple(std::move(kept));
  if (!rest)
    return rest.error();
  return SwizzledLayout::get(std::move(*rest), layout.swizzle(),
                             layout.origin() + *offset);
}

} // namespace weft
