#include "weft/Layout/Algebra.h"

#include "Layout/Checked.h"
#include "Layout/Composition.h"

#include <algorithm>

namespace weft {

using Mode = Layout::Mode;

Result<Tiler> Tiler::byMode(std::vector<Tiler> modes) {
  if (modes.empty())
    return makeError("a by-mode tiler needs at least one mode");
  Tiler tiler;
  for (const Tiler &mode : modes)
    tiler.depth = std::max(tiler.depth, mode.depth + 1);
  if (tiler.depth > Layout::maxDepth)
    return makeError("a tiler may nest at most ", Layout::maxDepth, " deep");
  tiler.children = std::move(modes);
  return tiler;
}

Layout coalesce(const Layout &layout) {
  // The size and offsets don't change, so this can't fail.
  return *Layout::fromModes(mergeModes(layout.flatten()));
}

namespace {

/// A leaf, with the distance between the indices along it.
struct IndexedMode : Mode {
  int64_t indexStride;
};

/// Where copies of a layout fit between its own offsets.
struct Gaps {
  std::vector<Mode> modes;
  /// The distance to the next copy once the gaps are used.
  WideInt period = 1;
  /// The number of copies in a period.
  int64_t copies = 1;
  /// Whether those copies leave no offset out.
  bool fillPeriod = true;
};

enum class UnreachedModes { Keep, Drop };

using Operation = Result<Layout> (*)(const Layout &, const Layout &);

} // namespace

/// The coalesced leaves that move the offset, smallest stride first.
static std::vector<IndexedMode> sortByStride(const Layout &layout) {
  std::vector<IndexedMode> sorted;
  int64_t indexStride = 1;
  for (Mode mode : mergeModes(layout.flatten())) {
    if (mode.stride != 0)
      sorted.push_back({mode, indexStride});
    indexStride *= mode.size;
  }
  std::ranges::sort(sorted, {}, [](const IndexedMode &mode) {
    return std::pair(mode.stride, mode.indexStride);
  });
  return sorted;
}

/// Checks that each mode steps forwards, and over the whole of the one before.
static Status checkModesNest(const std::vector<IndexedMode> &sorted) {
  Mode below{1, 1};
  for (const IndexedMode &mode : sorted) {
    if (mode.stride < 0)
      return makeError("stride ", mode.stride, " is negative");
    if (mode.stride < WideInt{below.size} * below.stride)
      return makeError("modes ", below.size, ":", below.stride, " and ",
                       mode.size, ":", mode.stride, " overlap or interleave");
    below = {mode.size, mode.stride};
  }
  return {};
}

static Result<Gaps> findGaps(const Layout &layout) {
  std::vector<IndexedMode> sorted = sortByStride(layout);
  if (Status nested = checkModesNest(sorted); !nested)
    return makeError(layout.str(),
                     " has no complement: ", nested.error().message);
  Gaps gaps;
  for (const IndexedMode &mode : sorted) {
    // The modes nest, so the period is at most this stride.
    auto period = static_cast<int64_t>(gaps.period);
    gaps.modes.push_back({mode.stride / period, period});
    gaps.copies *= mode.stride / period;
    gaps.fillPeriod &= mode.stride % period == 0;
    gaps.period = WideInt{mode.size} * mode.stride;
  }
  return gaps;
}

/// The starts of the copies in enough periods to hold `needed` of something
/// that each period has `perPeriod` of.
static Result<Layout> repeatGaps(const Gaps &gaps, int64_t needed,
                                 WideInt perPeriod) {
  std::vector<Mode> modes = gaps.modes;
  auto repeats = static_cast<int64_t>(divideRoundingUp(needed, perPeriod));
  if (repeats > 1) {
    std::optional<int64_t> period = narrowTo64(gaps.period);
    if (!period)
      return makeError("the offsets of the copies overflow 64 bits");
    modes.push_back({repeats, *period});
  }
  Result<Layout> starts = Layout::fromModes(modes);
  return starts ? coalesce(*starts) : starts;
}

Result<Layout> complement(const Layout &layout, int64_t bound) {
  if (bound < 1)
    return makeError("a complement's bound must be at least 1, found ", bound);
  Result<Gaps> gaps = findGaps(layout);
  if (!gaps)
    return gaps.error();
  return repeatGaps(*gaps, bound, gaps->period);
}

static Result<Layout> applyTiler(Operation operation, const Layout &layout,
                                 const Tiler &tiler, UnreachedModes unreached) {
  if (const std::optional<Layout> &whole = tiler.layout())
    return operation(layout, *whole);
  size_t reached = tiler.modes().size();
  if (reached == 0)
    return layout;
  if (reached > layout.rank())
    return makeError("the tiler has ", reached, " modes, but ", layout.str(),
                     " has only ", layout.rank());
  std::vector<Layout> modes;
  for (size_t i = 0; i < reached; ++i) {
    Result<Layout> mode =
        applyTiler(operation, layout.mode(i), tiler.modes()[i], unreached);
    if (!mode)
      return mode;
    modes.push_back(std::move(*mode));
  }
  if (unreached == UnreachedModes::Keep)
    for (const Layout &mode : layout.modes().subspan(reached))
      modes.push_back(mode);
  return Layout::tuple(std::move(modes));
}

Result<Layout> composition(const Layout &outer, const Tiler &inner) {
  return applyTiler(composeLayouts, outer, inner, UnreachedModes::Drop);
}

static Result<Layout> divideByLayout(const Layout &layout, const Layout &tile) {
  Result<Gaps> gaps = findGaps(tile);
  if (!gaps)
    return gaps.error();
  if (!gaps->fillPeriod)
    return makeError("cannot divide by ", tile.str(),
                     ": its copies would skip elements; make each stride a "
                     "multiple of the size times the stride of the mode below");
  Result<Layout> rest = repeatGaps(*gaps, layout.size(), gaps->period);
  if (!rest)
    return rest;
  Result<Layout> tiles = Layout::tuple({tile, *rest});
  return tiles ? composeLayouts(layout, *tiles) : tiles;
}

Result<Layout> logicalDivide(const Layout &layout, const Tiler &tiler) {
  return applyTiler(divideByLayout, layout, tiler, UnreachedModes::Keep);
}

/// Turns `((a,x),(b,y),z)` into `((a,b),(x,y,z))`, as deep as `tiler` nests.
static Result<Layout> gatherTiles(const Layout &divided, const Tiler &tiler) {
  if (tiler.modes().empty()) {
    if (divided.rank() != 2)
      return makeError("'_' leaves ", divided.str(),
                       " with no tile and rest to gather; write 1 instead");
    return divided;
  }
  std::vector<Layout> tiles;
  std::vector<Layout> rests;
  for (size_t i = 0; i < tiler.modes().size(); ++i) {
    Result<Layout> pair = gatherTiles(divided.mode(i), tiler.modes()[i]);
    if (!pair)
      return pair;
    tiles.push_back(pair->mode(0));
    rests.push_back(pair->mode(1));
  }
  for (const Layout &mode : divided.modes().subspan(tiles.size()))
    rests.push_back(mode);
  Result<Layout> tile = Layout::tuple(std::move(tiles));
  Result<Layout> rest = Layout::tuple(std::move(rests));
  if (!tile || !rest)
    return tile ? rest : tile;
  return Layout::tuple({*tile, *rest});
}

Result<Layout> zippedDivide(const Layout &layout, const Tiler &tiler) {
  Result<Layout> divided = logicalDivide(layout, tiler);
  return divided ? gatherTiles(*divided, tiler) : divided;
}

Result<Layout> tiledDivide(const Layout &layout, const Tiler &tiler) {
  Result<Layout> zipped = zippedDivide(layout, tiler);
  if (!zipped || zipped->mode(1).rank() == 1)
    return zipped;
  std::vector<Layout> modes{zipped->mode(0)};
  for (const Layout &rest : zipped->mode(1).modes())
    modes.push_back(rest);
  return Layout::tuple(std::move(modes));
}

static Result<Layout> multiplyByLayout(const Layout &block,
                                       const Layout &tiler) {
  Result<Gaps> gaps = findGaps(block);
  if (!gaps)
    return gaps.error();
  // Count copies rather than offsets: where copies leave holes, a complement
  // that spans size times cosize holds too few, and they would overlap.
  Result<Layout> starts = repeatGaps(*gaps, tiler.cosize(), gaps->copies);
  if (!starts)
    return starts;
  Result<Layout> copies = composeLayouts(*starts, tiler);
  return copies ? Layout::tuple({block, *copies}) : copies;
}

Result<Layout> logicalProduct(const Layout &block, const Tiler &tiler) {
  return applyTiler(multiplyByLayout, block, tiler, UnreachedModes::Keep);
}

static Result<Layout> padToRank(const Layout &layout, size_t rank) {
  std::vector<Layout> modes(layout.modes().begin(), layout.modes().end());
  modes.resize(rank);
  return Layout::tuple(std::move(modes));
}

/// Pairs the modes of the two halves of a product, half `fast` first.
static Result<Layout> zipProduct(const Layout &block, const Layout &tiler,
                                 size_t fast) {
  size_t rank = std::max(block.rank(), tiler.rank());
  Result<Layout> paddedBlock = padToRank(block, rank);
  Result<Layout> paddedTiler = padToRank(tiler, rank);
  if (!paddedBlock || !paddedTiler)
    return paddedBlock ? paddedTiler : paddedBlock;
  Result<Layout> product = multiplyByLayout(*paddedBlock, *paddedTiler);
  if (!product)
    return product;
  std::vector<Layout> modes;
  for (size_t i = 0; i < rank; ++i) {
    Result<Layout> pair = Layout::tuple(
        {product->mode(fast).mode(i), product->mode(1 - fast).mode(i)});
    if (!pair)
      return pair;
    modes.push_back(std::move(*pair));
  }
  return Layout::tuple(std::move(modes));
}

Result<Layout> blockedProduct(const Layout &block, const Layout &tiler) {
  return zipProduct(block, tiler, /*fast=*/0);
}

Result<Layout> rakedProduct(const Layout &block, const Layout &tiler) {
  return zipProduct(block, tiler, /*fast=*/1);
}

Layout rightInverse(const Layout &layout) {
  std::vector<Mode> modes;
  int64_t covered = 1;
  for (const IndexedMode &mode : sortByStride(layout)) {
    if (mode.stride != covered)
      continue;
    modes.push_back({mode.size, mode.indexStride});
    covered *= mode.size;
  }
  // Its offsets are indices of `layout`, so this can't fail.
  return *Layout::fromModes(mergeModes(modes));
}

Result<Layout> leftInverse(const Layout &layout) {
  auto refuse = [&](const auto &...reason) {
    return makeError("cannot take the left inverse of ", layout.str(), ": ",
                     reason...);
  };
  std::vector<IndexedMode> sorted = sortByStride(layout);
  if (Status nested = checkModesNest(sorted); !nested)
    return refuse(nested.error().message);
  // Each mode widens to reach the next stride, so that it swallows the gap.
  std::vector<Mode> modes;
  IndexedMode below{{layout.size(), 1}, 0};
  for (const IndexedMode &mode : sorted) {
    if (mode.stride % below.stride != 0)
      return refuse("stride ", mode.stride, " is not a multiple of stride ",
                    below.stride);
    modes.push_back({mode.stride / below.stride, below.indexStride});
    below = mode;
  }
  modes.push_back({below.size, below.indexStride});
  Result<Layout> inverse = Layout::fromModes(modes);
  if (!inverse)
    return refuse(inverse.error().message);
  return coalesce(*inverse);
}

} // namespace weft
