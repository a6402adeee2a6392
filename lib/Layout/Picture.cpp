#include "Layout/Picture.h"

#include "Layout/Checked.h"

#include <algorithm>
#include <array>

namespace weft {

using Color = DrawingOptions::Color;

/// Mixes `color` with white; a `strength` of 1 leaves it as it is.
static uint32_t tint(uint32_t color, double strength) {
  uint32_t mixed = 0;
  for (int shift : {0, 8, 16}) {
    uint32_t ink = 0xff - (color >> shift & 0xff);
    mixed |= (0xff - static_cast<uint32_t>(ink * strength)) << shift;
  }
  return mixed;
}

/// 32 colours. Four neighbours share a hue, because four banks hold one 16-byte
/// access and four threads share a row of a matrix fragment.
static uint32_t colorOfLane(int64_t lane) {
  static constexpr std::array<uint32_t, 8> hues = {0x5b9bf0, 0xf59a3c, 0x4fc26b,
                                                   0xf0686a, 0xa883ee, 0xe6d22e,
                                                   0x35c6d0, 0xa39a92};
  return tint(hues[static_cast<size_t>(lane / 4 % 8)],
              1.0 - 0.1875 * static_cast<double>(lane % 4));
}

static int64_t bankOf(int64_t offset, int elementBits) {
  // Shifting and masking round negative offsets down.
  return static_cast<int64_t>(WideInt{offset} * elementBits >> 5 & 31);
}

static std::vector<std::string> numberFromZero(const char *prefix,
                                               int64_t count) {
  std::vector<std::string> headings;
  headings.reserve(static_cast<size_t>(count));
  for (int64_t i = 0; i < count; ++i)
    headings.push_back(prefix + std::to_string(i));
  return headings;
}

static Picture showOffsets(const SwizzledLayout &layout,
                           const DrawingOptions &options) {
  bool byThread = options.color == Color::Thread;
  int64_t rows = byThread || layout.layout().rank() > 1
                     ? layout.layout().mode(0).size()
                     : 1;
  Picture picture{numberFromZero(byThread ? "T" : "", rows),
                  numberFromZero(byThread ? "V" : "", layout.size() / rows)};
  std::vector<int64_t> offsets;
  offsets.reserve(static_cast<size_t>(layout.size()));
  for (int64_t i = 0; i < layout.size(); ++i)
    offsets.push_back(layout(i));
  auto [smallest, largest] = std::ranges::minmax(offsets);
  auto span = static_cast<double>(WideInt{largest} - smallest + 1);

  for (int64_t index = 0; int64_t offset : offsets) {
    Picture::Cell cell{std::to_string(offset)};
    if (byThread) {
      cell.color = colorOfLane(index % rows);
    } else if (options.color == Color::Bank) {
      int64_t bank = bankOf(offset, options.elementBits);
      cell.detail = "b" + std::to_string(bank);
      cell.color = colorOfLane(bank);
    } else {
      auto distance = static_cast<double>(WideInt{offset} - smallest);
      cell.color = tint(colorOfLane(0), 0.0625 + 0.9375 * (distance / span));
    }
    picture.cells.push_back(std::move(cell));
    ++index;
  }
  return picture;
}

static Result<Picture> showOwners(const SwizzledLayout &layout,
                                  DrawingOptions::Tile tile) {
  if (tile.rows < 1 || tile.columns < 1 ||
      WideInt{tile.rows} * tile.columns > maxDrawnCells)
    return makeError("expected a tile of 1 to ", maxDrawnCells,
                     " elements, found ", tile.rows, "x", tile.columns);
  int64_t elements = tile.rows * tile.columns;
  Picture picture{numberFromZero("", tile.rows),
                  numberFromZero("", tile.columns)};
  picture.cells.resize(static_cast<size_t>(elements));
  int64_t threads = layout.layout().mode(0).size();
  for (int64_t thread = 0; thread < threads; ++thread) {
    for (int64_t value = 0; value < layout.size() / threads; ++value) {
      int64_t offset = layout(thread + threads * value);
      if (offset < 0 || offset >= elements)
        return makeError("value ", value, " of thread ", thread, " has offset ",
                         offset, ", outside a ", tile.rows, "x", tile.columns,
                         " tile");
      Picture::Cell &cell = picture.cells[static_cast<size_t>(offset)];
      if (cell.label.empty())
        cell = {"T" + std::to_string(thread), "V" + std::to_string(value),
                colorOfLane(thread)};
      else if (!cell.label.ends_with('+'))
        cell.label += '+';
    }
  }
  return picture;
}

Result<Picture> Picture::get(const SwizzledLayout &layout,
                             const DrawingOptions &options) {
  if (layout.size() > maxDrawnCells)
    return makeError("cannot draw ", layout.size(), " elements, only up to ",
                     maxDrawnCells, "; draw a slice or one tile");
  if (options.elementBits < 1)
    return makeError("an element needs at least 1 bit, found ",
                     options.elementBits);
  if (!options.tile)
    return showOffsets(layout, options);
  if (options.color != Color::Thread)
    return makeError("a tile can only be coloured by thread");
  return showOwners(layout, *options.tile);
}

} // namespace weft
