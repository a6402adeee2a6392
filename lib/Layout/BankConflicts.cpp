#include "Layout/BankConflicts.h"

#include <algorithm>
#include <array>
#include <bit>

namespace weft {

constexpr int64_t kLanes = 32;
constexpr int64_t kBanks = 32;
constexpr int64_t kBankBytes = 4;
constexpr int64_t kLineBytes = kBanks * kBankBytes;

/// Lanes that name one word share it; each other word in a bank takes a turn.
static int64_t countWavefronts(std::vector<int64_t> &words) {
  std::ranges::sort(words);
  words.erase(std::unique(words.begin(), words.end()), words.end());
  std::array<int64_t, kBanks> turns{};
  for (int64_t word : words)
    ++turns[word % kBanks];
  return std::ranges::max(turns);
}

BankCost getBankCost(const SharedUse &use, const SharedLayout &layout,
                     int64_t subgroups) {
  TileAccess access = planSharedAccess(use, layout);
  Coord extents = layout.shape();
  int64_t bytes = access.width * layout.elementBytes;
  // Wide accesses are served a half or a quarter of the lanes at a time.
  int64_t lanesAtOnce = std::min(kLanes, kLineBytes / bytes);
  int64_t threads =
      std::min(subgroups * kLanes, access.addresses.threadCount());
  bool isVector = access.kind == TileAccess::Kind::Vector;

  std::vector<Coord> starts(threads);
  for (int64_t thread = 0; thread < threads; ++thread)
    starts[thread] = access.addresses.threadCoord(thread);
  Coord coord(extents.size());
  auto locate = [&](int64_t thread, const TileAccess::Step &step) {
    for (size_t dim = 0; dim < coord.size(); ++dim) {
      int64_t inTile = starts[thread][dim] + step.coord[dim];
      coord[dim] = inTile + use.origin[dim];
      if (inTile >= use.shape[dim] || coord[dim] < 0 ||
          coord[dim] >= extents[dim])
        return false;
    }
    return !isVector || !use.writes ||
           access.addresses.threadOf(starts[thread]) == thread;
  };

  BankCost cost;
  std::vector<int64_t> words;
  for (const TileAccess::Step &step : access.steps) {
    // A matrix takes its addresses from eight lanes, and a word from each.
    int64_t lanes = isVector ? kLanes
                             : 2 * static_cast<int64_t>(step.values.size()) *
                                   layout.elementBytes;
    for (int64_t base = 0; base < threads; base += kLanes) {
      int64_t before = cost.wavefronts;
      for (int64_t first = base; first < base + lanes; first += lanesAtOnce) {
        words.clear();
        for (int64_t thread = first;
             thread < std::min(first + lanesAtOnce, threads); ++thread)
          if (locate(thread, step))
            words.push_back(layout.byteOffset(coord) / kBankBytes);
        int64_t wavefronts = countWavefronts(words);
        cost.wavefronts += wavefronts;
        cost.conflicts += std::max<int64_t>(wavefronts - 1, 0);
      }
      cost.instructions += cost.wavefronts > before ? 1 : 0;
    }
  }
  return cost;
}

/// `plain` under each swizzle that moves whole words between banks.
static void addSwizzled(SharedLayout plain,
                        std::vector<SharedLayout> &candidates) {
  auto log2 = [](int64_t n) {
    return static_cast<int>(std::bit_width(static_cast<uint64_t>(n))) - 1;
  };
  int unit = log2(plain.elementBytes);
  int line = log2(kLineBytes) - unit;
  int top = log2(plain.layout.cosize() - 1) + 1;
  for (int base = 4 - unit; base >= std::max(2 - unit, 0); --base)
    for (int bits = 1; base + bits <= line; ++bits)
      for (int source = line; source < top; ++source) {
        plain.swizzle = *Swizzle::get(bits, base, source - base);
        candidates.push_back(plain);
      }
}

/// The simplest come first, so that they win ties.
static std::vector<SharedLayout>
listCandidates(std::span<const int64_t> shape, int64_t elementBytes,
               const SharedConstraints &constraints) {
  std::vector<SharedLayout> candidates;
  for (int dim = static_cast<int>(shape.size()) - 1; dim >= 0; --dim) {
    if (constraints.contiguousDim.value_or(dim) != dim)
      continue;
    if (constraints.panelDivisors) {
      for (int64_t width : {128, 64, 32, 16})
        if (std::optional<SharedLayout> layout =
                SharedLayout::panels(shape, {dim, width}, elementBytes);
            layout &&
            (*constraints.panelDivisors)[dim] * elementBytes % width == 0 &&
            constraints.swizzle.value_or(layout->swizzle) == layout->swizzle)
          candidates.push_back(*layout);
      continue;
    }
    SharedLayout plain =
        SharedLayout::rows(shape, dim, shape[dim], elementBytes);
    plain.swizzle = constraints.swizzle.value_or(Swizzle());
    candidates.push_back(plain);
    if (constraints.swizzle || !constraints.banked)
      continue;
    // A swizzle reads a row's number from the offset's bits, which takes rows
    // of a power of two; panels give those.
    int64_t row = shape[dim] & -shape[dim];
    addSwizzled(SharedLayout::rows(shape, dim, row, elementBytes), candidates);
  }
  return candidates;
}

std::optional<SharedLayout>
chooseSharedLayout(std::span<const int64_t> shape, int64_t elementBytes,
                   std::span<const SharedUse> uses,
                   const SharedConstraints &constraints) {
  std::optional<SharedLayout> best;
  std::pair<size_t, int64_t> bestCost;
  for (const SharedLayout &candidate :
       listCandidates(shape, elementBytes, constraints)) {
    std::pair<size_t, int64_t> cost;
    for (const SharedUse &use : uses)
      cost.first += planSharedAccess(use, candidate).steps.size();
    if (best && cost >= bestCost)
      continue;
    // Other subgroups repeat the first one's pattern.
    for (const SharedUse &use : uses)
      cost.second +=
          constraints.banked ? getBankCost(use, candidate, 1).conflicts : 0;
    if (!best || cost < bestCost) {
      best = candidate;
      bestCost = cost;
    }
  }
  return best;
}

} // namespace weft
