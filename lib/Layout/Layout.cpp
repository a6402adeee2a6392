#include "weft/Layout/Layout.h"

#include "Layout/Checked.h"
#include "Layout/Scanner.h"

#include <algorithm>
#include <cstdlib>

namespace weft {

Result<Layout> Layout::leaf(int64_t size, int64_t stride) {
  if (size < 1)
    return makeError("a mode's size must be at least 1, found ", size);
  std::optional<int64_t> span;
  if (narrowTo64(stride))
    span = narrowTo64(WideInt{size - 1} * std::abs(stride) + 1);
  if (!span)
    return makeError("the offsets of ", size, ":", stride, " overflow 64 bits");
  Layout layout;
  layout.indexCount = size;
  layout.offsetSpan = *span;
  layout.leafStride = stride;
  return layout;
}

Result<Layout> Layout::tuple(std::vector<Layout> modes) {
  if (modes.empty())
    return makeError("a tuple needs at least one mode");
  Layout layout;
  layout.children = std::move(modes);
  for (const Layout &mode : layout.children) {
    auto size = narrowTo64(WideInt{layout.indexCount} * mode.indexCount);
    if (!size)
      return makeError("the size of ", layout.str(), " overflows 64 bits");
    auto span = narrowTo64(WideInt{layout.offsetSpan} + mode.offsetSpan - 1);
    if (!span)
      return makeError("the offsets of ", layout.str(), " overflow 64 bits");
    layout.indexCount = *size;
    layout.offsetSpan = *span;
    layout.depth = std::max(layout.depth, mode.depth + 1);
  }
  if (layout.depth > maxDepth)
    return makeError("a layout may nest at most ", maxDepth, " deep");
  return layout;
}

Result<Layout> Layout::fromModes(const std::vector<Mode> &modes) {
  if (modes.empty())
    return Layout();
  std::vector<Layout> leaves;
  for (Mode mode : modes) {
    Result<Layout> next = leaf(mode.size, mode.stride);
    if (!next || modes.size() == 1)
      return next;
    leaves.push_back(std::move(*next));
  }
  return tuple(std::move(leaves));
}

Result<Layout> Layout::parse(std::string_view text) {
  Scanner scanner(text);
  Result<IntTree> shape = scanner.readTree();
  if (!shape)
    return shape.error();
  Result<Layout> layout = scanner.readStrideFor(*shape);
  if (layout && !scanner.atEnd())
    return scanner.expected("the end of the layout");
  return layout;
}

std::vector<Layout::Mode> Layout::flatten() const {
  if (isLeaf())
    return {{indexCount, leafStride}};
  std::vector<Mode> leaves;
  for (const Layout &child : children) {
    std::vector<Mode> inner = child.flatten();
    leaves.insert(leaves.end(), inner.begin(), inner.end());
  }
  return leaves;
}

int64_t Layout::operator()(int64_t index) const {
  if (isLeaf())
    return index % indexCount * leafStride;
  int64_t offset = 0;
  for (const Layout &child : children) {
    offset += child(index);
    index /= child.indexCount;
  }
  return offset;
}

static void printHalf(const Layout &layout, int64_t Layout::Mode::*half,
                      std::string &text) {
  if (layout.isLeaf()) {
    text += std::to_string(layout.flatten().front().*half);
    return;
  }
  char separator = '(';
  for (const Layout &mode : layout.modes()) {
    text += std::exchange(separator, ',');
    printHalf(mode, half, text);
  }
  text += ')';
}

std::string Layout::str() const {
  std::string text;
  printHalf(*this, &Mode::size, text);
  text += ':';
  printHalf(*this, &Mode::stride, text);
  return text;
}

bool Layout::operator==(const Layout &other) const {
  return indexCount == other.indexCount && leafStride == other.leafStride &&
         children == other.children;
}

} // namespace weft
