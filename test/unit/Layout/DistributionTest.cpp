// Distributions and the exchanges between them, checked slot by slot.

#include "Distributions.h"
#include "Layout/Exchange.h"

#include <gtest/gtest.h>

#include <map>
#include <set>

namespace weft::test {
namespace {

constexpr int kTrials = 300;

int64_t product(const Coord &shape) {
  int64_t count = 1;
  for (int64_t extent : shape)
    count *= extent;
  return count;
}

std::set<Coord> heldBy(const Distribution &tile, int64_t thread) {
  std::set<Coord> held;
  for (int64_t value = 0; value < tile.valueCount(); ++value)
    held.insert(elementAt(tile, thread, value));
  return held;
}

/// Each element of the padded shape has one owner: the first slot to hold it.
void expectOneOwnerEach(const Distribution &tile) {
  std::set<Coord> seen;
  forEachSlot(tile, [&](int64_t thread, int64_t value, const Coord &element) {
    ASSERT_TRUE(isInside(element, tile.shape()));
    ASSERT_EQ(tile.valueOf(element), value);
    ASSERT_EQ(tile.threadOf(element) == thread, seen.insert(element).second);
  });
  EXPECT_EQ(std::ssize(seen), product(tile.shape()));
}

TEST(Distribution, BlockedCoversEachElementOnce) {
  Generator random;
  const Coord threadCounts{1, 8, 12, 32, 96};
  for (int trial = 0; trial < kTrials; ++trial) {
    Coord shape(random.between(1, 3));
    for (int64_t &extent : shape)
      extent = random.between(1, shape.size() == 3 ? 6 : 24);
    auto dim = static_cast<int>(random.between(0, std::ssize(shape) - 1));
    int64_t vector = int64_t{1} << random.between(0, 3);
    int64_t threads = threadCounts[random.between(0, 4)];
    Distribution tile = Distribution::blocked(shape, dim, vector, threads);
    SCOPED_TRACE(tile.toLayout().str());
    EXPECT_EQ(tile.threadCount(), threads);
    EXPECT_TRUE(std::ranges::equal(shape, tile.shape(), std::less_equal<>()));
    if (shape[dim] % vector == 0)
      EXPECT_EQ(tile.runLength(dim) % vector, 0);
    expectOneOwnerEach(tile);
  }
}

TEST(Distribution, IsItsLayout) {
  Generator random;
  for (int trial = 0; trial < kTrials; ++trial) {
    Distribution tile = anyDistribution(random, random.between(1, 3));
    Layout layout = tile.toLayout();
    SCOPED_TRACE(layout.str());
    expectOneOwnerEach(tile);
    EXPECT_EQ(must(Distribution::fromLayout(layout, tile.shape())), tile);
    forEachSlot(tile, [&](int64_t thread, int64_t value, const Coord &element) {
      int64_t index = 0;
      for (size_t dim = tile.rank(); dim-- > 0;)
        index = index * tile.shape()[dim] + element[dim];
      ASSERT_EQ(layout(thread + tile.threadCount() * value), index);
    });
  }
}

TEST(Distribution, AModeMaySpanDimensions) {
  EXPECT_EQ(parseDistribution("(8,2):(1,8)", {4, 4}),
            Distribution(2, {{4, 0, 1}, {2, 1, 1}}, {{2, 1, 2}}));
}

TEST(Distribution, RefusesWithTheCause) {
  auto refusal = [](std::string_view text, const Coord &shape) {
    Result<Distribution> tile = Distribution::fromLayout(parse(text), shape);
    return tile ? "accepted" : tile.error().message;
  };
  EXPECT_EQ(refusal("8:1", {8}),
            "a distribution has two modes, thread and value, but 8:1 has 1");
  EXPECT_EQ(refusal("(4,2):(1,2)", {8}),
            "(4,2):(1,2) repeats elements along dimension 0");
  EXPECT_EQ(refusal("(2,2):(1,4)", {8}),
            "(2,2):(1,4) skips elements along dimension 0");
  EXPECT_EQ(refusal("(2,2):(1,2)", {8}),
            "(2,2):(1,2) covers 4 of the 8 elements along dimension 0");
  EXPECT_EQ(refusal("(4,3):(1,4)", {3, 4}),
            "the mode 4:1 does not move evenly along the shape's dimensions");
  EXPECT_EQ(refusal("(2,2):(-1,2)", {4}),
            "the mode 2:-1 does not move evenly along the shape's dimensions");
  EXPECT_EQ(refusal("(1,1):(0,0)", {0}),
            "a distribution's extents must be positive");
}

TEST(Distribution, RunsLieInOneThread) {
  Generator random;
  for (int trial = 0; trial < kTrials; ++trial) {
    Distribution tile = anyDistribution(random, 2);
    int64_t run = tile.runLength(1);
    int64_t furthest = 0;
    forEachSlot(tile, [&](int64_t thread, int64_t, const Coord &element) {
      ASSERT_EQ(tile.threadOf(element),
                tile.threadOf(Coord{element[0], element[1] / run * run}));
      furthest = std::max(furthest, tile.threadCoord(thread)[1]);
    });
    EXPECT_TRUE(run == tile.shape()[1] || tile.threadOf(Coord{0, run}) != 0);
    EXPECT_EQ(tile.maxThreadCoord(1), furthest);
  }
}

TEST(Distribution, TransposingMovesNothing) {
  Generator random;
  for (int trial = 0; trial < kTrials; ++trial) {
    Distribution tile = anyDistribution(random, 3);
    Coord order{0, 1, 2};
    shuffle(random, order);
    Distribution turned = tile.transposed(order);
    forEachSlot(tile, [&](int64_t thread, int64_t value, const Coord &at) {
      ASSERT_EQ(elementAt(turned, thread, value),
                (Coord{at[order[0]], at[order[1]], at[order[2]]}));
    });
  }
}

/// Each thread holds exactly the elements that its part of the result reads.
void expectLocalBroadcast(const Distribution &source,
                          const Distribution &result) {
  ASSERT_EQ(source.threadCount(), result.threadCount());
  size_t added = result.rank() - source.rank();
  for (int64_t thread = 0; thread < result.threadCount(); ++thread) {
    std::set<Coord> needed;
    for (const Coord &element : heldBy(result, thread)) {
      Coord read(source.rank());
      for (size_t dim = 0; dim < read.size(); ++dim)
        read[dim] = element[added + dim] /
                    (result.shape()[added + dim] / source.shape()[dim]);
      needed.insert(read);
    }
    ASSERT_EQ(heldBy(source, thread), needed);
  }
}

int64_t anyDivisor(Generator &random, int64_t number) {
  int64_t divisor = random.between(1, number);
  while (number % divisor != 0)
    --divisor;
  return divisor;
}

TEST(Distribution, BeforeBroadcastStaysInEachThread) {
  Generator random;
  int found = 0;
  for (int trial = 0; trial < kTrials; ++trial) {
    Distribution result = anyDistribution(random, 2);
    Coord from(result.shape().begin() + random.between(0, 1),
               result.shape().end());
    for (int64_t &extent : from)
      extent = anyDivisor(random, extent);
    std::optional<Distribution> source =
        result.beforeBroadcast(from, result.shape());
    if (!source)
      continue;
    ++found;
    ASSERT_EQ(source->shape(), from);
    expectOneOwnerEach(*source);
    expectLocalBroadcast(*source, result);
  }
  EXPECT_GT(found, kTrials / 2);
}

TEST(Distribution, AfterBroadcastStaysInEachThread) {
  Generator random;
  for (int trial = 0; trial < kTrials / 3; ++trial) {
    Distribution source = anyDistribution(random, random.between(1, 2));
    Coord to = source.shape();
    to.insert(to.begin(), random.between(0, 1), 1);
    for (int64_t &extent : to)
      extent *= random.between(1, 3);
    Distribution result = source.afterBroadcast(source.shape(), to);
    ASSERT_EQ(result.shape(), to);
    expectLocalBroadcast(source, result);
  }
}

TEST(Distribution, SlicesExistWhenEveryThreadHasTheSameShare) {
  Generator random;
  int found = 0;
  for (int trial = 0; trial < kTrials; ++trial) {
    Distribution tile = anyDistribution(random, 2);
    int64_t extent = anyDivisor(random, tile.shape()[1]);
    std::optional<Distribution> slice = tile.sliced(1, extent);
    if (!slice)
      continue;
    ++found;
    ASSERT_EQ(slice->shape(), (Coord{tile.shape()[0], extent}));
    for (int64_t thread = 0; thread < tile.threadCount(); ++thread) {
      std::set<Coord> repeated;
      for (const Coord &element : heldBy(*slice, thread))
        for (int64_t start = 0; start < tile.shape()[1]; start += extent)
          repeated.insert(plus(element, {0, start}));
      ASSERT_EQ(repeated, heldBy(tile, thread));
    }
  }
  EXPECT_GT(found, kTrials / 3);
  EXPECT_FALSE(parseDistribution("(4,2):(2,1)", {8}).sliced(0, 4));
}

/// Deals the bits of a 16x16 tile's coordinates out to 32 threads.
Distribution dealBits(Generator &random) {
  Distribution::Digits digits;
  for (int dim : {0, 1})
    for (int64_t stride : {1, 2, 4, 8})
      digits.push_back({2, dim, stride});
  shuffle(random, digits);
  int64_t used = random.between(3, 5);
  Distribution::Digits threads(digits.begin(), digits.begin() + used);
  threads.insert(threads.end(), 5 - used, {2});
  shuffle(random, threads);
  return {2, threads, {digits.begin() + used, digits.end()}};
}

/// Whether a thread of `first` to `last` has the step's run in a candidate.
bool canFetch(const Exchange::Step &step, const Distribution &from,
              const std::vector<Coord> &wanted, int64_t first, int64_t last) {
  for (int64_t holder = first; holder <= last; ++holder)
    for (const std::vector<int64_t> &values : step.candidates)
      if (std::ranges::equal(values, wanted, {}, [&](int64_t value) {
            return elementAt(from, holder, value);
          }))
        return true;
  return false;
}

void simulate(const Exchange &exchange, const Distribution &from,
              const Distribution &to, const Coord &shape, int64_t lanes) {
  int64_t reach = exchange.kind == Exchange::Kind::Moves ? 1 : lanes;
  std::set<int64_t> filled;
  for (const Exchange::Step &step : exchange.steps) {
    filled.insert(step.run.values.begin(), step.run.values.end());
    for (int64_t thread = 0; thread < to.threadCount(); ++thread) {
      std::vector<Coord> wanted(step.run.values.size());
      std::ranges::transform(
          step.run.values, wanted.begin(),
          [&](int64_t value) { return elementAt(to, thread, value); });
      int64_t first = thread / reach * reach;
      ASSERT_TRUE(!isInside(wanted.front(), shape) ||
                  canFetch(step, from, wanted, first, first + reach - 1));
    }
  }
  EXPECT_EQ(std::ssize(filled), to.valueCount());
}

TEST(Exchange, DeliversEveryElement) {
  Generator random;
  std::map<Exchange::Kind, int> kinds;
  for (int trial = 0; trial < kTrials; ++trial) {
    Distribution from = dealBits(random);
    Distribution::Digits values = from.values();
    shuffle(random, values);
    Distribution to = trial % 5 == 0 ? Distribution(2, from.threads(), values)
                                     : dealBits(random);
    Coord shape{random.between(13, 16), 16};
    int64_t lanes = trial % 3 == 0 ? 8 : 32;
    SCOPED_TRACE(from.toLayout().str() + " to " + to.toLayout().str());
    Exchange exchange =
        planExchange(from, to, shape, lanes, 1 << random.between(0, 2));
    ++kinds[exchange.kind];
    if (exchange.kind != Exchange::Kind::SharedMemory)
      simulate(exchange, from, to, shape, lanes);
  }
  ASSERT_EQ(kinds.size(), 3U);
  for (auto [kind, count] : kinds)
    EXPECT_GT(count, kTrials / 10);
}

TEST(Exchange, TakesTheCheapestWay) {
  auto way = [](std::string_view from, std::string_view to, int64_t lanes) {
    Coord shape{8, 8};
    return planExchange(parseDistribution(from, shape),
                        parseDistribution(to, shape), shape, lanes, 1)
        .kind;
  };
  using enum Exchange::Kind;
  // Every thread has a copy of everything.
  EXPECT_EQ(way("(8,64):(0,1)", "(8,8):(1,8)", 1), Moves);
  EXPECT_EQ(way("((4,8),2):((1,8),4)", "((8,4),2):((8,1),4)", 32), Shuffles);
  EXPECT_EQ(way("((4,8),2):((1,8),4)", "((8,4),2):((8,1),4)", 16),
            SharedMemory);
  // A full transpose would take 64 shuffles.
  EXPECT_EQ(way("(8,8):(8,1)", "(8,8):(1,8)", 32), SharedMemory);
}

} // namespace
} // namespace weft::test
