#include "weft/Layout/Drawing.h"

#include "Layout/Picture.h"

#include <algorithm>

namespace weft {

namespace {

/// The lengths of the longest texts in a picture.
struct TextWidths {
  explicit TextWidths(const Picture &picture)
      : rowHeading(picture.rowHeadings.back().size()),
        columnHeading(picture.columnHeadings.back().size()) {
    for (const Picture::Cell &cell : picture.cells) {
      label = std::max(label, cell.label.size());
      detail = std::max(detail, cell.detail.size());
    }
  }

  size_t rowHeading;
  size_t columnHeading;
  size_t label = 0;
  size_t detail = 0;
};

} // namespace

static std::string alignRight(const std::string &text, size_t width) {
  return std::string(width - text.size(), ' ') + text;
}

Result<std::string> drawTable(const SwizzledLayout &layout,
                              const DrawingOptions &options) {
  Result<Picture> picture = Picture::get(layout, options);
  if (!picture)
    return picture.error();
  TextWidths widths(*picture);
  size_t content = widths.label + (widths.detail > 0 ? widths.detail + 1 : 0);
  size_t pitch = std::max(content, widths.columnHeading) + 2;
  size_t columns = picture->columnHeadings.size();

  std::string table = alignRight("|", widths.rowHeading + 2);
  for (const std::string &heading : picture->columnHeadings)
    table += alignRight(heading, pitch);
  table += '\n' + std::string(widths.rowHeading + 1, '-') + '+' +
           std::string(columns * pitch, '-') + '\n';
  for (size_t row = 0; row < picture->rowHeadings.size(); ++row) {
    table += alignRight(picture->rowHeadings[row], widths.rowHeading) + " |";
    for (size_t column = 0; column < columns; ++column) {
      const Picture::Cell &cell = picture->at(row, column);
      std::string text = cell.label.empty() ? "." : cell.label;
      if (!cell.detail.empty())
        text += '/' + cell.detail;
      table += alignRight(text, pitch);
    }
    table += '\n';
  }
  return table;
}

static std::string escapeXml(std::string_view text) {
  std::string escaped;
  for (char c : text) {
    if (c == '&')
      escaped += "&amp;";
    else if (c == '<')
      escaped += "&lt;";
    else if (c == '>')
      escaped += "&gt;";
    else // XML has no way to write most control characters.
      escaped += static_cast<unsigned char>(c) < ' ' ? ' ' : c;
  }
  return escaped;
}

static std::string attribute(const char *name, size_t value) {
  return std::string(" ") + name + "=\"" + std::to_string(value) + '"';
}

static std::string svgText(size_t x, size_t y, std::string_view text,
                           const char *style = "") {
  if (text.empty())
    return "";
  return "<text" + attribute("x", x) + attribute("y", y) + style + ">" +
         escapeXml(text) + "</text>";
}

static std::string svgRect(size_t x, size_t y, size_t width, size_t height,
                           uint32_t color) {
  std::string fill;
  for (int shift = 20; shift >= 0; shift -= 4)
    fill += "0123456789abcdef"[color >> shift & 0xf];
  return "<rect" + attribute("x", x) + attribute("y", y) +
         attribute("width", width) + attribute("height", height) + " fill=\"#" +
         fill + "\"/>";
}

// Styles are attributes, since a style sheet would leak into a notebook's page.
Result<std::string> drawSvg(const SwizzledLayout &layout,
                            const DrawingOptions &options) {
  Result<Picture> picture = Picture::get(layout, options);
  if (!picture)
    return picture.error();
  std::string caption =
      options.caption.empty() ? layout.str() : options.caption;
  size_t rows = picture->rowHeadings.size();
  size_t columns = picture->columnHeadings.size();

  // In pixels, for 12-pixel monospace text.
  constexpr size_t glyph = 8;
  constexpr size_t margin = 8;
  constexpr size_t top = 48;
  TextWidths widths(*picture);
  size_t glyphs =
      std::max({size_t{2}, widths.label, widths.detail, widths.columnHeading});
  size_t cellWidth = glyphs * glyph + 10;
  size_t cellHeight = widths.detail > 0 ? 32 : 26;
  size_t left = widths.rowHeading * glyph + 2 * margin;
  size_t width =
      std::max(left + columns * cellWidth, margin + caption.size() * glyph) +
      margin;
  size_t height = top + rows * cellHeight + margin;

  std::string svg = R"(<svg xmlns="http://www.w3.org/2000/svg")" +
                    attribute("width", width) + attribute("height", height) +
                    R"( viewBox="0 0 )" + std::to_string(width) + " " +
                    std::to_string(height) +
                    R"(" font-family="monospace" font-size="12")" +
                    " text-anchor=\"middle\" fill=\"#000\">\n";
  svg += svgRect(0, 0, width, height, 0xffffff) + '\n';
  svg += svgText(margin, 18, caption, R"( text-anchor="start")") + '\n';
  svg += "<g fill=\"#666\">\n";
  for (size_t column = 0; column < columns; ++column)
    svg += svgText(left + column * cellWidth + cellWidth / 2, top - 6,
                   picture->columnHeadings[column]);
  svg += '\n';
  for (size_t row = 0; row < rows; ++row)
    svg += svgText(left / 2, top + row * cellHeight + cellHeight / 2 + 4,
                   picture->rowHeadings[row]);
  svg += "\n</g>\n";
  for (size_t row = 0; row < rows; ++row) {
    for (size_t column = 0; column < columns; ++column) {
      const Picture::Cell &cell = picture->at(row, column);
      size_t x = left + column * cellWidth;
      size_t y = top + row * cellHeight;
      size_t center = x + cellWidth / 2;
      svg += svgRect(x, y, cellWidth - 1, cellHeight - 1, cell.color);
      svg += svgText(center, y + (widths.detail > 0 ? 14 : 17), cell.label);
      svg += svgText(center, y + 26, cell.detail, R"( font-size="10")") + '\n';
    }
  }
  return svg + "</svg>\n";
}

} // namespace weft
