// What a drawing of a layout shows, whether as text or as SVG.

#ifndef WEFT_LAYOUT_PICTURE_H
#define WEFT_LAYOUT_PICTURE_H

#include "weft/Layout/Drawing.h"

namespace weft {

struct Picture {
  struct Cell {
    std::string label;
    /// A bank or a value; may be empty.
    std::string detail;
    /// As 0xRRGGBB.
    uint32_t color = 0xffffff;
  };

  static Result<Picture> get(const SwizzledLayout &layout,
                             const DrawingOptions &options);

  const Cell &at(size_t row, size_t column) const {
    return cells[row + rowHeadings.size() * column];
  }

  std::vector<std::string> rowHeadings;
  std::vector<std::string> columnHeadings;
  /// Column by column, which is the order of a layout's indices.
  std::vector<Cell> cells;
};

} // namespace weft

#endif // WEFT_LAYOUT_PICTURE_H
