// What a check allows where the order of work is unspecified, and what it
// doesn't.

#include "Harness.h"

namespace weft::reference {
namespace {

using enum ElementType;
using Values = std::vector<double>;

/// `body` makes `%r`, of type `!r`, from the tile `%t`.
TestKernel compute(const std::string &body, const Values &inputs,
                   int64_t outputs, ElementType result = F32) {
  std::string source = substitute(
      R"(
    !t = tensor<$Nxf32>
    !i = tensor<$Nxi32>
    !r = tensor<$Mx$T>
    !out = memref<$Mx$T>
    tile.kernel @f(%in: memref<$Nxf32>, %out: !out) {
      %c0 = arith.constant 0 : index
      %t = tile.load %in[%c0] : memref<$Nxf32> -> !t
      %i = tile.iota along 0 : !i
      $BODY
    })",
      {{"$BODY", body},
       {"$STORE", "tile.store %r, %out[%c0] : !r, !out"},
       {"$N", std::to_string(inputs.size())},
       {"$M", std::to_string(outputs)},
       {"$T", std::string(getName(result))}});
  return {source, {{F32, {std::ssize(inputs)}, inputs}, {result, {outputs}}}};
}

TestKernel reduce(const std::string &op, const Values &inputs) {
  return compute("%r = tile.reduce %t along 0 : !t -> !r {"
                 "^bb0(%a: f32, %b: f32): %c = " +
                     op + " %a, %b : f32 tile.yield %c : f32 } $STORE",
                 inputs, 1);
}

/// Combines random neighbours until one is left.
template <typename T, typename Combine>
T combineInAnyOrder(std::vector<T> all, std::mt19937 &random, Combine combine) {
  while (all.size() > 1) {
    size_t at = random() % (all.size() - 1);
    all[at] = combine(all[at], all[at + 1]);
    all.erase(all.begin() + at + 1);
  }
  return all.front();
}

TEST(Order, ASumMayLoseWhatAnotherOrderKeeps) {
  TestKernel kernel = reduce("arith.addf", {0x1p24, -0x1p24, 0.5, 0.5});
  EXPECT_EQ(kernel.run().get(0), 1);
  EXPECT_TRUE(kernel.accepts({0}));
  EXPECT_FALSE(kernel.accepts({8}));
}

TEST(Order, SmallIntegersAndExtremesAreExact) {
  EXPECT_FALSE(reduce("arith.addf", {1, 2, 3}).accepts({6 + 0x1p-21}));
  EXPECT_FALSE(reduce("arith.mulf", {4, 2, 3}).accepts({24 + 0x1p-19}));
  EXPECT_FALSE(reduce("arith.maximumf", {.1, .5, .2}).accepts({.5 + 0x1p-24}));
  EXPECT_TRUE(reduce("arith.addf", {1, -INFINITY, .1}).accepts({-INFINITY}));
  EXPECT_FALSE(reduce("arith.addf", {1, -INFINITY, .1}).accepts({0}));
}

TEST(Order, ALongReductionIsBoundedByTheLongestChainOfABlock) {
  Values halves(1 << 16, 0.5);
  std::fill(halves.begin() + (1 << 15), halves.end(), -0.5);
  TestKernel kernel = reduce("arith.addf", halves);
  EXPECT_TRUE(kernel.accepts({17}));
  EXPECT_FALSE(kernel.accepts({19}));
}

TEST(Order, AProductThatMayOverflowIsUnbounded) {
  TestKernel kernel = reduce("arith.mulf", {1e30, 1e-30, 1e30, 1e-30});
  EXPECT_TRUE(mentions(kernel.check({F32, {1}, {INFINITY}}), "any value"));
}

TEST(Order, EveryOrderOfASumPassesButNotALostTerm) {
  Values inputs = HostArray::random(F32, {200}, 1).values();
  TestKernel kernel = reduce("arith.addf", inputs);
  std::vector<float> terms(inputs.begin(), inputs.end());
  std::mt19937 random(2);
  for (int trial = 0; trial < 50; ++trial) {
    std::ranges::shuffle(terms, random);
    EXPECT_TRUE(
        kernel.accepts({combineInAnyOrder(terms, random, std::plus<>())}));
  }
  EXPECT_FALSE(kernel.accepts({kernel.run().get(0) - 0.002}));
}

TEST(Order, ALinearRecurrenceMayBeGroupedAnyWay) {
  Values inputs = HostArray::random(F32, {40}, 3).values();
  TestKernel kernel = compute(R"(
    %gain, %r = tile.scan %t, %t along 0 : !t, !t {
    ^bb0(%a0: f32, %b0: f32, %a1: f32, %b1: f32):
      %a = arith.mulf %a0, %a1 : f32
      %p = arith.mulf %b0, %a1 : f32
      %b = arith.addf %p, %b1 : f32
      tile.yield %a, %b : f32, f32
    }
    $STORE)",
                              inputs, 40);
  using Pair = std::pair<float, float>;
  auto compose = [](Pair x, Pair y) {
    return Pair(x.first * y.first, x.second * y.first + y.second);
  };
  std::mt19937 random(4);
  std::vector<Pair> prefix;
  Values found;
  for (double x : inputs) {
    prefix.emplace_back(x, x);
    found.push_back(combineInAnyOrder(prefix, random, compose).second);
  }
  EXPECT_TRUE(kernel.accepts(found));
  found.back() += 1e-4;
  EXPECT_FALSE(kernel.accepts(found));
}

TEST(Order, AnOnlineSoftmaxPassesInEveryOrder) {
  Values inputs = HostArray::random(F32, {100}, 5).values();
  TestKernel kernel = compute(R"(
    %ones = arith.constant dense<1.0> : !t
    %top, %r = tile.reduce %t, %ones along 0 : !t, !t -> !r, !r {
    ^bb0(%m0: f32, %s0: f32, %m1: f32, %s1: f32):
      %m = arith.maximumf %m0, %m1 : f32
      %d0 = arith.subf %m0, %m : f32
      %d1 = arith.subf %m1, %m : f32
      %e0 = math.exp %d0 : f32
      %e1 = math.exp %d1 : f32
      %p = arith.mulf %s0, %e0 : f32
      %s = math.fma %s1, %e1, %p : f32
      tile.yield %m, %s : f32, f32
    }
    $STORE)",
                              inputs, 1);
  using Pair = std::pair<float, float>;
  auto merge = [](Pair x, Pair y) {
    float top = std::max(x.first, y.first);
    return Pair(top, x.second * std::exp(x.first - top) +
                         y.second * std::exp(y.first - top));
  };
  std::vector<Pair> all;
  for (double x : inputs)
    all.emplace_back(x, 1);
  std::mt19937 random(6);
  for (int trial = 0; trial < 20; ++trial) {
    std::ranges::shuffle(all, random);
    EXPECT_TRUE(kernel.accepts({combineInAnyOrder(all, random, merge).second}));
  }
  EXPECT_FALSE(kernel.accepts({kernel.run().get(0) * 1.001}));
}

TEST(Order, EitherSideOfATieMayWin) {
  TestKernel kernel = compute(R"(
    %top, %r = tile.reduce %t, %i along 0 : !t, !i -> tensor<1xf32>, !r {
    ^bb0(%a: f32, %j: i32, %b: f32, %k: i32):
      %wins = arith.cmpf ogt, %a, %b : f32
      %c = arith.select %wins, %a, %b : f32
      %l = arith.select %wins, %j, %k : i32
      tile.yield %c, %l : f32, i32
    }
    $STORE)",
                              {1, 7, 7, 2, 3}, 1, I32);
  for (int index = 0; index < 5; ++index)
    EXPECT_EQ(kernel.accepts({1.0 * index}), index == 1 || index == 2);
}

TEST(Order, AScatterLeavesOneOfItsValues) {
  TestKernel kernel = compute(R"(
    %at = arith.constant dense<[0, 1, 0, 2]> : !i
    tile.scatter %t, %out[%at] : !t, !out[!i])",
                              {1, 2, 5, 9}, 2);
  EXPECT_TRUE(kernel.accepts({1, 2}));
  EXPECT_TRUE(kernel.accepts({5, 2}));
  EXPECT_FALSE(kernel.accepts({3, 2}));
}

TEST(Order, AtomicsOfAllTilesAddUp) {
  TestKernel kernel = compute(R"(
    scf.forall (%tile) in (30) {
      tile.atomic addf %t, %out[%c0] : !t, !out[index]
    })",
                              {1, 0.1}, 2);
  EXPECT_TRUE(kernel.accepts({30, 3}));
  EXPECT_FALSE(kernel.accepts({29, 3}));
  EXPECT_FALSE(kernel.accepts({30, 3.001}));
  EXPECT_TRUE(mentions(kernel.check(kernel.run(), {.workBudget = 1}),
                       "2 of them may have any value"));
}

TEST(Order, ATicketIsAnyCountOfTheOthers) {
  std::string body = R"(
    %one = arith.constant 1 : i32
    %c1 = arith.constant 1 : index
    scf.forall (%tile) in (3) {
      %ticket = tile.atomic addi %one, %out[%c0] : i32, !out[index] -> i32
      %own = arith.addi %tile, %c1 : index
      %given = arith.index_cast %ticket : i32 to index
      tile.store %ticket, %out[PLACE] : i32, !out
    })";
  TestKernel kernel =
      compute(substitute(body, {{"PLACE", "%own"}}), {0}, 4, I32);
  EXPECT_EQ(kernel.run().values(), (Values{3, 0, 1, 2}));
  EXPECT_TRUE(kernel.accepts({3, 2, 0, 1}));
  EXPECT_FALSE(kernel.accepts({3, 1, 2, 3}));
  EXPECT_FALSE(kernel.accepts({2, 0, 1, 2}));
}

TEST(Order, AnAtomicThatIsAloneHasOneOldValue) {
  TestKernel kernel = compute(R"(
    %c2 = arith.constant 2 : index
    tile.store %t, %out[%c0] : !t, !out
    tile.atomic addf %t, %out[%c0] : !t, !out[index]
    %zero = arith.constant dense<0.0> : !t
    %old = tile.atomic minimumf %zero, %out[%c0] : !t, !out[index] -> !t
    tile.store %old, %out[%c2] : !t, !out)",
                              {1, -2}, 4);
  EXPECT_TRUE(kernel.accepts({0, -4, 2, -4}));
  EXPECT_FALSE(kernel.accepts({0, -4, 1, -4}));
}

} // namespace
} // namespace weft::reference
