// The instructions in which a block's threads move a tile to or from memory.

#ifndef WEFT_LIB_LAYOUT_TILEACCESS_H
#define WEFT_LIB_LAYOUT_TILEACCESS_H

#include "Layout/SharedLayout.h"

namespace weft {

struct TileAccess {
  enum class Kind : uint8_t { Vector, Matrix, TransposedMatrix };

  /// One instruction of every thread.
  struct Step {
    /// Added to a thread's coordinates to give the element that it addresses.
    Coord coord;
    /// The values that it moves, in the order of the registers' bits.
    std::vector<int64_t> values;
  };

  Kind kind;
  /// Each address names `width` elements along `dim`.
  int dim;
  int64_t width;
  /// Its `threadCoord` gives the addresses. For vectors it is the tile's
  /// distribution; in a matrix access, lanes address rows for each other.
  Distribution addresses;
  std::vector<Step> steps;

  /// In the longest runs that divide `maxWidth`.
  static TileAccess vectors(const Distribution &tile, int dim,
                            int64_t maxWidth);
};

/// What is known of one load from, or store to, a shared buffer.
struct SharedUse {
  Distribution distribution;
  /// The tile's extents, in the buffer's rank.
  Coord shape;
  /// Where the tile starts; 0 along a dimension where that is dynamic.
  Coord origin;
  /// A power of two that divides the start along each dimension.
  Coord originDivisors;
  bool isStatic = true;
  bool writes = false;
  /// `ldmatrix` or `stmatrix` may be used.
  bool matrices = false;
  int64_t maxWidth = 1;
  /// The other side of a copy fixes the dimension of its runs.
  std::optional<int> dim;
};

/// The fewest instructions that do `use` under `layout`.
TileAccess planSharedAccess(const SharedUse &use, const SharedLayout &layout);

} // namespace weft

#endif // WEFT_LIB_LAYOUT_TILEACCESS_H
