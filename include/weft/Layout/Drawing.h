// Pictures of layouts. Mode 0 runs down the rows and the other modes across;
// a layout of one mode is a single row.

#ifndef WEFT_LAYOUT_DRAWING_H
#define WEFT_LAYOUT_DRAWING_H

#include "weft/Layout/SwizzledLayout.h"

namespace weft {

struct DrawingOptions {
  enum class Color {
    /// Darker for larger offsets.
    Offset,
    /// By the shared-memory bank, of 32 that are 4 bytes wide, in which an
    /// element starts.
    Bank,
    /// By mode 0, for a layout from (thread, value) to a place in a tile.
    Thread,
  };
  struct Tile {
    int64_t rows;
    int64_t columns;
  };

  Color color = Color::Offset;
  /// Decides the banks.
  int elementBits = 32;
  /// With `Color::Thread`, draws this tile instead, with the thread and value
  /// that hold each element. An offset is `row + rows * column`.
  std::optional<Tile> tile;
  /// UTF-8 text above an SVG; the layout's spelling if empty.
  std::string caption;
};

/// Larger layouts and tiles are refused.
inline constexpr int64_t maxDrawnCells = 65536;

/// Lines of plain text. Banks and threads show as labels.
Result<std::string> drawTable(const SwizzledLayout &layout,
                              const DrawingOptions &options = {});
/// An `<svg>` element that is both a whole file and safe to put inside HTML.
Result<std::string> drawSvg(const SwizzledLayout &layout,
                            const DrawingOptions &options = {});

} // namespace weft

#endif // WEFT_LAYOUT_DRAWING_H
