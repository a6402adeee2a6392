#include "TestSupport.h"

#include "weft/Layout/Algebra.h"

#include <algorithm>

namespace weft::test {
namespace {

constexpr int trials = 500;

Offsets sorted(Offsets offsets) {
  std::ranges::sort(offsets);
  return offsets;
}

bool isInjective(const Layout &layout) {
  Offsets offsets = sorted(tabulate(layout));
  return std::ranges::adjacent_find(offsets) == offsets.end();
}

Layout pair(const Layout &first, const Layout &second) {
  return must(Layout::tuple({first, second}));
}

/// Places copies of a layout whose strides divide each other, each at the first
/// free offset, until `enough(copies, nextFreeOffset)`.
template <typename Predicate>
Offsets placeCopies(const Layout &layout, Predicate enough) {
  Offsets offsets = tabulate(layout);
  Offsets starts;
  std::vector<bool> taken;
  for (int64_t start = 0; !enough(std::ssize(starts), start); ++start) {
    taken.resize(start + layout.cosize());
    if (taken[start])
      continue;
    starts.push_back(start);
    for (int64_t offset : offsets)
      taken[start + offset] = true;
  }
  return starts;
}

TEST(Coalesce, KeepsTheFunctionAndLeavesNothingToMerge) {
  Generator random;
  for (int trial = 0; trial < trials; ++trial) {
    Layout layout = trial % 2 ? random.any(4, -2, 4) : random.injective(5, 1);
    Layout merged = coalesce(layout);
    ASSERT_EQ(tabulate(merged), tabulate(layout)) << layout.str();
    std::vector<Layout::Mode> leaves = merged.flatten();
    ASSERT_EQ(leaves.size(), merged.rank());
    for (size_t i = 1; i < leaves.size(); ++i) {
      ASSERT_GT(std::min(leaves[i - 1].size, leaves[i].size), 1);
      ASSERT_NE(leaves[i - 1].size * leaves[i - 1].stride, leaves[i].stride);
    }
  }
}

TEST(Complement, FillsTheGapsUpToItsBound) {
  Generator random;
  for (int trial = 0; trial < trials; ++trial) {
    Layout layout = random.injective(3, 3);
    int64_t bound = random.between(1, 300);
    SCOPED_TRACE(layout.str() + " to " + std::to_string(bound));
    Layout rest = must(complement(layout, bound));
    ASSERT_EQ(tabulate(rest), placeCopies(layout, [&](int64_t copies, int64_t) {
                return copies == rest.size();
              }));
    Offsets all = sorted(tabulate(pair(layout, rest)));
    ASSERT_EQ(all.back() + 1, std::ssize(all));
    ASSERT_GE(std::ssize(all), bound);
    int64_t period = layout.size() * must(complement(layout)).size();
    ASSERT_LT(std::ssize(all) - period, bound);
  }
}

TEST(Complement, OfAPaddedLayoutIsIncreasingAndDisjoint) {
  Generator random;
  for (int trial = 0; trial < trials; ++trial) {
    Layout layout = random.injective(3, 2, 3);
    Layout rest = must(complement(layout, random.between(1, 300)));
    ASSERT_TRUE(std::ranges::is_sorted(tabulate(rest))) << layout.str();
    ASSERT_TRUE(isInjective(pair(layout, rest))) << layout.str();
  }
}

TEST(Divide, ListsEachTileInTurn) {
  Generator random;
  int divided = 0;
  for (int trial = 0; trial < 2 * trials; ++trial) {
    Layout layout = random.any(3, -5, 30);
    Layout tile = random.injective(2, 2);
    SCOPED_TRACE(layout.str() + " by " + tile.str());
    Result<Layout> result = logicalDivide(layout, tile);
    if (!result) {
      Layout rest = must(complement(tile, layout.size()));
      ASSERT_FALSE(composition(layout, pair(tile, rest)));
      continue;
    }
    ++divided;
    ASSERT_EQ(result->mode(0).size(), tile.size());
    Offsets starts = placeCopies(tile, [&](int64_t copies, int64_t next) {
      return copies >= result->mode(1).size() && next >= layout.size();
    });
    std::vector<Layout::Mode> leaves = layout.flatten();
    Offsets expected;
    for (int64_t start : starts)
      for (int64_t index : tabulate(tile))
        expected.push_back(offsetOf(leaves, start + index));
    ASSERT_EQ(tabulate(*result), expected);
  }
  EXPECT_GT(divided, trials / 2);
}

TEST(Divide, ByModeAddressesTheSameElementsInEachForm) {
  Generator random;
  for (int trial = 0; trial < trials; ++trial) {
    auto pick = [&] { return random.between(1, 3); };
    int64_t height = pick(), width = pick(), down = pick(), across = pick();
    Layout layout = must(Layout::fromModes(
        {{height * down, 7 * pick()}, {width * across, 100 * pick()}, {2, 1}}));
    Tiler tiler = must(Tiler::byMode(
        {must(Layout::leaf(height, 1)), must(Layout::leaf(width, 1))}));
    Layout logical = must(logicalDivide(layout, tiler));
    Layout zipped = must(zippedDivide(layout, tiler));
    Layout tiled = must(tiledDivide(layout, tiler));
    ASSERT_EQ(tabulate(logical), tabulate(layout));
    ASSERT_EQ(logical.mode(1).mode(0).size(), width);
    ASSERT_EQ(zipped.rank(), 2U);
    ASSERT_EQ(tiled.rank(), 4U);
    for (int64_t index = 0; index < layout.size(); ++index) {
      int64_t row = index % (height * down);
      int64_t column = index / (height * down) % (width * across);
      int64_t plane = index / (layout.size() / 2);
      int64_t within = row % height + height * (column % width);
      int64_t which = row / height + down * (column / width + across * plane);
      ASSERT_EQ(zipped.mode(0)(within) + zipped.mode(1)(which), layout(index));
      ASSERT_EQ(tiled.mode(0)(within) + tiled.mode(1)(row / height) +
                    tiled.mode(2)(column / width) + tiled.mode(3)(plane),
                layout(index));
    }
  }
}

TEST(Product, PlacesACopyWhereTheTilerSays) {
  Generator random;
  int multiplied = 0;
  for (int trial = 0; trial < trials; ++trial) {
    Layout block = random.injective(3, 2);
    Layout tiler = random.any(2, 0, 6);
    SCOPED_TRACE(block.str() + " by " + tiler.str());
    Result<Layout> product = logicalProduct(block, tiler);
    Layout rest = must(complement(block, block.size() * tiler.cosize()));
    ASSERT_EQ(bool(product), bool(composition(rest, tiler)));
    if (!product)
      continue;
    ++multiplied;
    Offsets starts = placeCopies(block, [&](int64_t copies, int64_t) {
      return copies == tiler.cosize();
    });
    Offsets expected;
    for (int64_t copy : tabulate(tiler))
      for (int64_t offset : tabulate(block))
        expected.push_back(starts[copy] + offset);
    ASSERT_EQ(product->mode(0), block);
    ASSERT_EQ(tabulate(*product), expected);
  }
  EXPECT_GT(multiplied, trials / 4);
}

TEST(Product, NeverOverlapsCopiesOfAPaddedBlock) {
  // A complement bounded by size times cosize would give 4:1, and so 2:4.
  EXPECT_EQ(answer("logical_product((2,2):(4,15), 2:4)"),
            "((2,2),2):((4,15),30)");
  Generator random;
  for (int trial = 0; trial < trials; ++trial) {
    Layout block = random.injective(2, 3, 5);
    Layout tiler = random.injective(2, 2);
    if (Result<Layout> product = logicalProduct(block, tiler))
      ASSERT_TRUE(isInjective(*product)) << block.str() << ' ' << tiler.str();
  }
}

TEST(Product, BlockedAndRakedOrderTheSameCopiesDifferently) {
  Generator random;
  auto modeOrUnit = [](const Layout &layout, size_t i) {
    return i < layout.rank() ? layout.mode(i) : Layout();
  };
  for (int trial = 0; trial < trials; ++trial) {
    Layout block = random.injective(3, 1);
    Layout tiler = random.any(3, 0, 9);
    SCOPED_TRACE(block.str() + " by " + tiler.str());
    Layout blocked = must(blockedProduct(block, tiler));
    Layout raked = must(rakedProduct(block, tiler));
    ASSERT_EQ(blocked.rank(), std::max(block.rank(), tiler.rank()));
    ASSERT_EQ(raked.rank(), blocked.rank());
    for (size_t i = 0; i < blocked.rank(); ++i) {
      Layout within = modeOrUnit(block, i);
      Layout copies = modeOrUnit(tiler, i);
      ASSERT_EQ(blocked.mode(i).size(), within.size() * copies.size());
      ASSERT_EQ(raked.mode(i).size(), blocked.mode(i).size());
      for (int64_t at = 0; at < blocked.mode(i).size(); ++at) {
        int64_t element = at % within.size();
        int64_t copy = at / within.size();
        int64_t expected = within(element) + block.size() * copies(copy);
        ASSERT_EQ(blocked.mode(i)(at), expected);
        ASSERT_EQ(raked.mode(i)(copy + copies.size() * element), expected);
      }
    }
  }
}

TEST(Inverse, RightFindsAnIndexForEachOffset) {
  Generator random;
  for (int trial = 0; trial < 2 * trials; ++trial) {
    bool oneToOne = trial % 2;
    Layout layout = oneToOne ? random.injective(4, 2) : random.any(4, -1, 4);
    SCOPED_TRACE(layout.str());
    Layout inverse = rightInverse(layout);
    for (int64_t offset = 0; offset < inverse.size(); ++offset) {
      ASSERT_LT(inverse(offset), layout.size());
      ASSERT_EQ(layout(inverse(offset)), offset);
    }
    if (oneToOne)
      ASSERT_EQ(std::ranges::count(tabulate(layout), inverse.size()), 0);
  }
}

TEST(Inverse, LeftRecoversEachIndex) {
  Generator random;
  for (int trial = 0; trial < trials; ++trial) {
    Layout layout = random.injective(4, 3);
    Layout inverse = must(leftInverse(layout));
    ASSERT_GE(inverse.size(), layout.cosize());
    for (int64_t index = 0; index < layout.size(); ++index)
      ASSERT_EQ(inverse(layout(index)), index) << layout.str();
  }
}

TEST(Inverse, LeftOfAnyLayoutIsRefusedOrFindsTheFirstIndex) {
  Generator random;
  for (int trial = 0; trial < 2 * trials; ++trial) {
    Layout layout = random.any(3, -1, 8);
    Result<Layout> inverse = leftInverse(layout);
    Offsets offsets = tabulate(layout);
    for (size_t i = 0; inverse && i < offsets.size(); ++i)
      ASSERT_EQ((*inverse)(offsets[i]),
                std::ranges::find(offsets, offsets[i]) - offsets.begin())
          << layout.str();
  }
}

} // namespace
} // namespace weft::test
