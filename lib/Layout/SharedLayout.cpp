#include "Layout/SharedLayout.h"

#include <bit>
#include <numeric>

namespace weft {

static int log2(int64_t powerOfTwo) {
  return std::countr_zero(static_cast<uint64_t>(powerOfTwo));
}

SharedLayout SharedLayout::rows(std::span<const int64_t> shape,
                                int contiguousDim, int64_t rowLength,
                                int64_t elementBytes) {
  std::vector<Layout> dims(shape.size());
  int64_t stride = rowLength;
  for (int dim = static_cast<int>(shape.size()) - 1; dim >= 0; --dim)
    if (dim != contiguousDim) {
      dims[dim] = *Layout::leaf(shape[dim], stride);
      stride *= shape[dim];
    }
  std::vector<Layout::Mode> modes{{rowLength, 1}};
  if (rowLength < shape[contiguousDim])
    modes.push_back({shape[contiguousDim] / rowLength, stride});
  dims[contiguousDim] = *Layout::fromModes(modes);
  return {*Layout::tuple(dims), Swizzle(), elementBytes};
}

std::optional<SharedLayout> SharedLayout::panels(std::span<const int64_t> shape,
                                                 Panels panels,
                                                 int64_t elementBytes) {
  int64_t width = panels.widthBytes / elementBytes;
  if (shape.size() != 2 || shape[panels.contiguousDim] % width != 0 ||
      shape[1 - panels.contiguousDim] % 8 != 0)
    return std::nullopt;
  SharedLayout result = rows(shape, panels.contiguousDim, width, elementBytes);
  // On bytes these are swizzle(0..3, 4, 3).
  result.swizzle =
      *Swizzle::get(log2(panels.widthBytes / 16), log2(16 / elementBytes), 3);
  return result;
}

std::optional<Panels> SharedLayout::asPanels() const {
  for (int dim : {1, 0})
    for (int64_t widthBytes : {128, 64, 32, 16}) {
      std::optional<SharedLayout> other =
          panels(shape(), {dim, widthBytes}, elementBytes);
      if (other && other->layout == layout && other->swizzle == swizzle)
        return Panels{dim, widthBytes};
    }
  return std::nullopt;
}

Coord SharedLayout::shape() const {
  Coord extents;
  for (const Layout &dim : layout.modes())
    extents.push_back(dim.size());
  return extents;
}

int64_t SharedLayout::bytes() const {
  auto period = static_cast<int64_t>(
      std::bit_ceil(static_cast<uint64_t>(swizzle.targetMask()) + 1));
  return (layout.cosize() + period - 1) / period * period * elementBytes;
}

int64_t SharedLayout::unswizzledBytes(std::span<const int64_t> coord) const {
  int64_t offset = 0;
  for (size_t dim = 0; dim < coord.size(); ++dim)
    offset += layout.mode(dim)(coord[dim]);
  return offset * elementBytes;
}

int64_t SharedLayout::byteOffset(std::span<const int64_t> coord) const {
  return swizzle(unswizzledBytes(coord) / elementBytes) * elementBytes;
}

int64_t SharedLayout::runLength(int dim) const {
  Layout::Mode first = layout.mode(dim).flatten().front();
  if (first.stride != 1)
    return 1;
  int64_t length = first.size;
  for (Layout::Mode mode : layout.flatten())
    if (mode.size > 1 && mode.stride != 1)
      length = std::gcd(length, mode.stride);
  return swizzle.isIdentity() ? length
                              : std::gcd(length, int64_t{1} << swizzle.base());
}

} // namespace weft
