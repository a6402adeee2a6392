#include "weft/Layout/Interleave.h"

#include <algorithm>

namespace weft {

using Modes = std::vector<Layout::Mode>;

/// Drops unit modes and merges neighbours, so that equal maps compare equal.
static Modes merge(const Modes &modes) {
  Modes merged;
  for (const Layout::Mode &mode : modes) {
    if (mode.size == 1)
      continue;
    if (!merged.empty() && mode.stride % merged.back().size == 0 &&
        mode.stride / merged.back().size == merged.back().stride)
      merged.back().size *= mode.size;
    else
      merged.push_back(mode);
  }
  return merged;
}

static Result<Layout> join(const std::vector<Modes> &dims) {
  std::vector<Layout> layouts;
  for (const Modes &modes : dims) {
    Result<Layout> layout = Layout::fromModes(merge(modes));
    if (!layout)
      return layout;
    layouts.push_back(*layout);
  }
  return Layout::tuple(layouts);
}

static bool isPermutation(const Layout &layout) {
  Modes modes = merge(layout.flatten());
  std::ranges::sort(modes, {}, &Layout::Mode::stride);
  int64_t covered = 1;
  for (const Layout::Mode &mode : modes) {
    if (mode.stride != covered)
      return false;
    covered *= mode.size;
  }
  return true;
}

Result<Interleave> Interleave::get(int64_t rowsPerTile, int64_t columns,
                                   const std::optional<Layout> &order,
                                   int64_t bias) {
  if (rowsPerTile < 1 || columns < 1 || rowsPerTile > maxTileElements / columns)
    return makeError("an interleave's tile has from 1 to ", maxTileElements,
                     " elements, but this is ", rowsPerTile, " by ", columns);
  if (bias < 0)
    return makeError("an interleave's bias is not negative, but this is ",
                     bias);
  if (!order)
    return Interleave(*join({{{rowsPerTile, 1}}, {{columns, rowsPerTile}}}),
                      bias);
  if (order->rank() != 2 || order->mode(0).size() != rowsPerTile ||
      order->mode(1).size() != columns)
    return makeError("the order ", order->str(), " needs two modes, of sizes ",
                     rowsPerTile, " and ", columns);
  if (!isPermutation(*order))
    return makeError("the order ", order->str(),
                     " must give each offset from 0 to ", order->size() - 1,
                     " once");
  return Interleave(*join({order->mode(0).flatten(), order->mode(1).flatten()}),
                    bias);
}

/// The modes of the first `count` indices, unless that cuts one unevenly.
static std::optional<Modes> takeFront(const Layout &layout, int64_t count) {
  Modes front;
  for (const Layout::Mode &mode : merge(layout.flatten())) {
    int64_t size = std::min(count, mode.size);
    if (count % size != 0 || mode.size % size != 0)
      return std::nullopt;
    front.push_back({size, mode.stride});
    count /= size;
  }
  return front;
}

std::optional<Interleave> Interleave::match(const Layout &layout) {
  if (layout.rank() != 2 && layout.rank() != 3)
    return std::nullopt;
  std::vector<Modes> dims;
  for (const Layout &mode : layout.modes())
    dims.push_back(mode.flatten());
  Layout wanted = *join(dims);
  int64_t k = layout.mode(0).size();
  int64_t n = layout.mode(1).size();
  auto experts =
      layout.rank() == 3 ? std::optional(layout.mode(2).size()) : std::nullopt;
  for (int64_t columns = 1; columns <= std::min(n, maxTileElements); ++columns)
    for (int64_t rows = 1;
         n % columns == 0 && rows <= std::min(k, maxTileElements / columns);
         ++rows) {
      std::optional<Modes> down =
          k % rows == 0 ? takeFront(layout.mode(0), rows) : std::nullopt;
      std::optional<Modes> across =
          down ? takeFront(layout.mode(1), columns) : std::nullopt;
      if (!down || !across)
        continue;
      Result<Interleave> found = get(rows, columns, *join({*down, *across}));
      Result<Layout> expanded =
          found ? found->expand(k, n, experts) : found.error();
      if (expanded && *expanded == wanted)
        return *found;
    }
  return std::nullopt;
}

bool Interleave::hasPlainOrder() const {
  return tileOrder == get(rowsPerTile(), columns())->tileOrder;
}

Status Interleave::checkElements(unsigned bits, bool areIntegers) const {
  if (bits != 4 && bits != 8 && bits != 16)
    return makeError(
        "is interleaved, so its elements have 4, 8 or 16 bits, not ", bits);
  if (tileOrder.size() * bits % 32 != 0)
    return makeError("has tiles of ", tileOrder.size() * bits,
                     " bits, but they must be whole 32-bit words");
  if (storedBias != 0 && !areIntegers)
    return makeError("has a bias, which only integers may have");
  if (storedBias >> bits != 0)
    return makeError("has a bias of ", storedBias, ", which does not fit ",
                     bits, " bits");
  return {};
}

Result<Layout> Interleave::expand(int64_t k, int64_t n,
                                  std::optional<int64_t> experts) const {
  if (k < 1 || n < 1 || experts.value_or(1) < 1)
    return makeError("a layout's extents must be positive");
  Layout::Mode down{(k - 1) / rowsPerTile() + 1, tileOrder.size()};
  Layout::Mode across{(n - 1) / columns() + 1, 0};
  Layout::Mode through{experts.value_or(1), 0};
  if (__builtin_mul_overflow(down.size, down.stride, &across.stride) ||
      __builtin_mul_overflow(across.size, across.stride, &through.stride))
    return makeError("a weight of ", k, " by ", n, " has offsets past 64 bits");
  std::vector<Modes> dims{tileOrder.mode(0).flatten(),
                          tileOrder.mode(1).flatten()};
  dims[0].push_back(down);
  dims[1].push_back(across);
  if (experts)
    dims.push_back({through});
  return join(dims);
}

std::string Interleave::str() const {
  std::string text = "rows_per_tile = " + std::to_string(rowsPerTile()) +
                     ", columns = " + std::to_string(columns());
  if (!hasPlainOrder())
    text += ", order = " + tileOrder.str();
  if (storedBias != 0)
    text += ", bias = " + std::to_string(storedBias);
  return text;
}

} // namespace weft
