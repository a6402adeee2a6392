// What the arithmetic behind a tile of integers proves about its neighbours.

#ifndef WEFT_LIB_DIALECT_TILE_ANALYSIS_INDEXRUNS_H
#define WEFT_LIB_DIALECT_TILE_ANALYSIS_INDEXRUNS_H

#include "mlir/IR/Value.h"

#include <optional>

namespace weft::tile {

/// Holds for every aligned run: its element `i` is `first + step * i`, wrapped
/// to the element type.
struct IndexRun {
  /// Nothing if the elements follow no such rule.
  std::optional<int64_t> step;
  /// A power of two that divides `first`.
  int64_t divisor = 1;

  bool isConstant() const { return step == 0; }
  /// Such a run crosses no multiple of `width`, and so never wraps.
  bool isAlignedRange(int64_t width) const {
    return step == 1 && divisor >= width;
  }
};

/// For runs of `width` along `dim`. That is a power of two, which divides the
/// tile's extent. A scalar counts as a tile of equal elements.
IndexRun getIndexRun(mlir::Value value, int dim, int64_t width);

} // namespace weft::tile

#endif // WEFT_LIB_DIALECT_TILE_ANALYSIS_INDEXRUNS_H
