#include "Layout/Reshaping.h"

#include "Distributions.h"
#include "Layout/Combining.h"
#include "Layout/Move.h"

#include <map>
#include <numeric>
#include <set>

namespace weft::test {
namespace {

constexpr int kTrials = 1000;

int64_t indexOf(const Coord &coord, const Coord &shape) {
  int64_t index = 0;
  for (size_t dim = 0; dim < shape.size(); ++dim)
    index = index * shape[dim] + coord[dim];
  return index;
}

int64_t sizeOf(const Coord &shape) {
  return std::reduce(shape.begin(), shape.end(), int64_t{1},
                     std::multiplies<>());
}

/// The row-major indices of each thread's live elements.
using Holdings = std::vector<std::set<int64_t>>;

Holdings getHoldings(const Distribution &tile, const Coord &shape) {
  Holdings holdings(tile.threadCount());
  forEachSlot(tile, [&](int64_t thread, int64_t, const Coord &element) {
    if (isInside(element, shape))
      holdings[thread].insert(indexOf(element, shape));
  });
  return holdings;
}

void expectCovers(const Distribution &tile, const Coord &shape) {
  EXPECT_EQ(must(Distribution::fromLayout(tile.toLayout(), tile.shape())),
            tile);
  EXPECT_TRUE(std::ranges::equal(shape, tile.shape(), std::less_equal<>()));
}

/// The padded shape, with some of its extents cut short.
Coord anyShapeIn(Generator &random, const Distribution &tile) {
  Coord shape = tile.shape();
  for (int64_t &extent : shape)
    if (random.between(0, 2) == 0)
      extent = random.between(1, extent);
  return shape;
}

Coord anyShapeOfSize(Generator &random, int64_t size) {
  Coord shape(random.between(1, 4), 1);
  for (int64_t factor = 2; size > 1; ++factor)
    for (; size % factor == 0; size /= factor)
      shape[random.between(0, std::ssize(shape) - 1)] *= factor;
  return shape;
}

TEST(Reshaping, KeepsEveryElementInItsThread) {
  Generator random;
  int passed = 0;
  for (int trial = 0; trial < kTrials; ++trial) {
    Distribution tile = anyDistribution(random, random.between(1, 3));
    Coord from = anyShapeIn(random, tile);
    Coord to = anyShapeOfSize(random, sizeOf(from));
    std::optional<Distribution> result = reshaped(tile, from, to);
    if (!result)
      continue;
    ++passed;
    expectCovers(*result, to);
    ASSERT_EQ(getHoldings(*result, to), getHoldings(tile, from));
    // All threads find a value of the result in the same value of the source.
    forEachSlot(*result, [&](int64_t thread, int64_t value, const Coord &at) {
      int64_t source =
          tile.valueOf(reshapeCoord(result->valueCoord(value), to, from));
      ASSERT_TRUE(!isInside(at, to) || elementAt(tile, thread, source) ==
                                           reshapeCoord(at, to, from));
    });
  }
  EXPECT_GT(passed, kTrials / 2);
}

TEST(Reshaping, AlwaysPassesPowersOfTwoThereAndBack) {
  Generator random;
  for (int trial = 0; trial < kTrials; ++trial) {
    Distribution::Digits threads;
    Distribution::Digits values;
    for (int bit = 0; bit < 8; ++bit)
      (random.between(0, 1) ? threads : values).push_back({2, 0, 1 << bit});
    shuffle(random, threads);
    shuffle(random, values);
    Distribution flat(1, threads, values);
    Coord size{256};
    Coord first = anyShapeOfSize(random, 256);
    Coord second = anyShapeOfSize(random, 256);
    Distribution there =
        must(reshaped(must(reshaped(flat, size, first)), first, second));
    ASSERT_EQ(must(reshaped(there, second, size)), flat);
  }
}

TEST(Reshaping, IgnoresTheOrderOfValues) {
  // Values of 2 and 3 in this order can't be cut into rows of 3.
  Distribution tile(1, {{4, 0, 6}}, {{3, 0, 2}, {2, 0, 1}});
  EXPECT_EQ(must(reshaped(tile, Coord{24}, Coord{8, 3})),
            Distribution(2, {{4, 0, 2}}, {{3, 1, 1}, {2, 0, 1}}));
}

TEST(Reshaping, RecutsIfAndOnlyIfEachWordIsInOneThread) {
  Generator random;
  for (int trial = 0; trial < kTrials; ++trial) {
    Distribution tile = anyDistribution(random, 2);
    int64_t ratio = 1 << random.between(1, 2);
    Coord narrow = tile.shape();
    if (narrow.back() % ratio != 0)
      continue;
    Coord wide{narrow.front(), narrow.back() / ratio};
    Holdings words;
    bool areWhole = true;
    for (const std::set<int64_t> &held : getHoldings(tile, narrow)) {
      std::set<int64_t> &own = words.emplace_back();
      for (int64_t index : held)
        own.insert(index / ratio);
      areWhole &= std::ssize(own) * ratio == std::ssize(held);
    }
    std::optional<Distribution> result = recut(tile, narrow, wide);
    ASSERT_EQ(result.has_value(), areWhole);
    if (!result)
      continue;
    expectCovers(*result, wide);
    ASSERT_EQ(getHoldings(*result, wide), words);
    ASSERT_TRUE(holdAlike(must(recut(*result, wide, narrow)), tile));
  }
}

TEST(Move, TakesTheStartOfATileIntoFoldedThreadsAndBack) {
  Generator random;
  for (int trial = 0; trial < kTrials; ++trial) {
    Distribution whole = anyDistribution(random, 2);
    Coord shape = whole.shape();
    shape[1] = random.between(1, shape[1]);
    Distribution part =
        withThreads(shape, foldThreads(whole.threads(), 1, shape[1]), 0);
    expectCovers(part, shape);
    ASSERT_EQ(part.threadCount(), whole.threadCount());
    ASSERT_EQ(
        planExchange({part, shape, whole, whole.shape(), {0, 0}}, 1, 1).kind,
        Exchange::Kind::Moves);
  }
}

TEST(Move, StaysInThreadsIfAndOnlyIfTheyHoldWhatTheyNeed) {
  Generator random;
  int moves = 0;
  for (int trial = 0; trial < kTrials; ++trial) {
    Distribution tile = anyDistribution(random, 2);
    Coord from = anyShapeIn(random, tile);
    Coord to = anyShapeIn(random, tile);
    Coord origin{0, random.between(-from[1], from[1])};
    Holdings holdings = getHoldings(tile, from);
    bool isLocal = true;
    forEachSlot(tile, [&](int64_t thread, int64_t, const Coord &element) {
      Coord source = plus(element, origin);
      if (isInside(element, to) && source[1] >= 0 && isInside(source, from))
        isLocal &= holdings[thread].contains(indexOf(source, from));
    });
    moves += isLocal ? 1 : 0;
    ASSERT_EQ(planExchange({tile, from, tile, to, origin}, 1, 1).kind ==
                  Exchange::Kind::Moves,
              isLocal);
  }
  EXPECT_GT(moves, kTrials / 10);
  EXPECT_LT(moves, kTrials * 9 / 10);
}

TEST(Combining, PartialsTakeEachElementOnce) {
  Generator random;
  for (int trial = 0; trial < kTrials; ++trial) {
    Distribution tile = anyDistribution(random, 1);
    Coord shape = anyShapeIn(random, tile);
    int64_t lanes = 1 << random.between(0, 3);
    Holdings holdings = getHoldings(tile, shape);
    for (const LaneBit &bit : getLaneBits(tile, 0, lanes)) {
      ASSERT_LT(bit.mask, lanes);
      Holdings before = holdings;
      for (size_t thread = 0; thread < before.size(); ++thread)
        holdings[thread].insert(before.at(thread ^ bit.mask).begin(),
                                before.at(thread ^ bit.mask).end());
    }
    auto [count, partials] = getPartials(tile, 0, shape[0], lanes);
    expectCovers(partials, {count});
    std::map<int64_t, std::set<int64_t>> contents;
    forEachSlot(partials, [&](int64_t thread, int64_t, const Coord &partial) {
      ASSERT_EQ(partial[0] < count, !holdings[thread].empty());
      ASSERT_EQ(
          contents.try_emplace(partial[0], holdings[thread]).first->second,
          holdings[thread]);
    });
    int64_t total = 0;
    for (const auto &[partial, elements] : contents)
      total += std::ssize(elements);
    ASSERT_EQ(total, shape[0]);
  }
}

TEST(Combining, GatheringEndsWhereABroadcastStarts) {
  Generator random;
  for (int trial = 0; trial < kTrials; ++trial) {
    const Distribution tile = anyDistribution(random, random.between(1, 2));
    int64_t lanes = 1 << random.between(0, 3);
    Coord shape = tile.shape();
    Distribution left = tile;
    for (int round = 0; getFarStride(left, 0, lanes); ++round) {
      ASSERT_LT(round, 4);
      shape[0] = getPartials(left, 0, shape[0], lanes).count;
      left = gatherPartials(tile, 0, shape, lanes);
      expectCovers(left, shape);
    }
    Distribution result = getPartials(left, 0, shape[0], lanes).distribution;
    shape[0] = 1;
    ASSERT_TRUE(
        holdAlike(result, must(tile.beforeBroadcast(shape, tile.shape()))));
  }
}

TEST(Combining, LongRunsCoverAnyShape) {
  Generator random;
  for (int trial = 0; trial < kTrials; ++trial) {
    Coord shape{random.between(1, 200), random.between(1, 20)};
    int64_t threads = 16 * random.between(1, 8);
    Distribution tile = inLongRuns(shape, 0, threads);
    expectCovers(tile, shape);
    ASSERT_EQ(tile.threadCount(), threads);
    ASSERT_GE(tile.runLength(0), std::min<int64_t>(shape[0], 8));
  }
}

} // namespace
} // namespace weft::test
