// Reads the pieces of the layout notation, and words errors by column.

#ifndef WEFT_LAYOUT_SCANNER_H
#define WEFT_LAYOUT_SCANNER_H

#include "weft/Layout/Layout.h"

#include <optional>

namespace weft {

/// A shape, stride or coordinate as written: a tuple, an integer or `_`.
struct IntTree {
  std::vector<IntTree> children;
  /// Empty for a tuple and for `_`.
  std::optional<int64_t> value;
  size_t column = 0;
};

template <typename... Parts>
Error errorAtColumn(size_t column, const Parts &...parts) {
  return makeError("column ", column, ": ", parts...);
}

/// The layout of `shape` with `stride`, which must nest alike.
Result<Layout> layoutFromTrees(const IntTree &shape, const IntTree &stride);

/// White space may separate any two pieces. Columns count from 1.
class Scanner {
public:
  explicit Scanner(std::string_view text) : text(text) { advance(0); }

  size_t column() const { return position + 1; }
  bool atEnd() const { return position == text.size(); }
  bool at(char wanted) const { return !atEnd() && text[position] == wanted; }
  bool atTree() const;
  bool consume(char wanted);

  /// A function's name, or nothing if none starts here.
  std::string_view readName();
  Result<IntTree> readTree(int depth = 0);
  /// Reads the `:stride` that follows `shape`.
  Result<Layout> readStrideFor(const IntTree &shape);

  /// An error that says what stands here instead of `wanted`.
  Error expected(std::string_view wanted) const;

private:
  void advance(size_t count);
  Result<int64_t> readInteger();

  std::string_view text;
  size_t position = 0;
};

} // namespace weft

#endif // WEFT_LAYOUT_SCANNER_H
