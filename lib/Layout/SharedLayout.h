// Where the elements of a buffer lie in shared memory.

#ifndef WEFT_LIB_LAYOUT_SHAREDLAYOUT_H
#define WEFT_LIB_LAYOUT_SHAREDLAYOUT_H

#include "weft/Layout/Distribution.h"
#include "weft/Layout/Swizzle.h"

namespace weft {

/// The layouts that wgmma and TMA understand. The buffer is cut along its
/// contiguous dimension into panels of 16, 32, 64 or 128 bytes. Each is
/// row-major, under the swizzle that spreads eight rows over all banks.
struct Panels {
  int contiguousDim;
  int64_t widthBytes;

  /// As the hardware names the mode: 0 for panels too narrow to swizzle.
  int64_t swizzleBytes() const { return widthBytes == 16 ? 0 : widthBytes; }
};

struct SharedLayout {
  /// One mode for each dimension. It and the swizzle count elements.
  Layout layout;
  Swizzle swizzle;
  int64_t elementBytes = 1;

  /// Rows of `rowLength` along `contiguousDim`, which must divide its extent;
  /// then the other dimensions from the last; then the rest of that one.
  static SharedLayout rows(std::span<const int64_t> shape, int contiguousDim,
                           int64_t rowLength, int64_t elementBytes);
  /// Nothing unless whole panels of whole groups of eight rows make the shape.
  static std::optional<SharedLayout>
  panels(std::span<const int64_t> shape, Panels panels, int64_t elementBytes);
  std::optional<Panels> asPanels() const;

  Coord shape() const;
  /// With room for wherever the swizzle sends the last elements.
  int64_t bytes() const;
  int64_t unswizzledBytes(std::span<const int64_t> coord) const;
  int64_t byteOffset(std::span<const int64_t> coord) const;
  /// The longest aligned runs along `dim` that stay contiguous and aligned.
  int64_t runLength(int dim) const;
};

} // namespace weft

#endif // WEFT_LIB_LAYOUT_SHAREDLAYOUT_H
