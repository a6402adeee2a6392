// Right results of a matmul must pass a check, and planted errors must not.

#include "Harness.h"

#include "Reference/Sampler.h"

#include <set>

namespace weft::reference {
namespace {

using enum ElementType;

/// Tiles are 16x16x8.
std::string getMatmul(const std::string &in, const std::string &sum) {
  return substitute(R"(
    tile.kernel @matmul(%a: memref<?x?xIN>, %b: memref<?x?xIN>, %c: memref<?x?xSUM>) {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c8 = arith.constant 8 : index
      %M = memref.dim %a, %c0 : memref<?x?xIN>
      %K = memref.dim %a, %c1 : memref<?x?xIN>
      %N = memref.dim %b, %c1 : memref<?x?xIN>
      scf.forall (%m, %n) = (0, 0) to (%M, %N) step (16, 16) {
        %start = tile.load %c[%m, %n] : memref<?x?xSUM> -> tensor<16x16xSUM>
        %sum = scf.for %k = %c0 to %K step %c8 iter_args(%acc = %start) -> tensor<16x16xSUM> {
          %x = tile.load %a[%m, %k] : memref<?x?xIN> -> tensor<16x8xIN>
          %y = tile.load %b[%k, %n] : memref<?x?xIN> -> tensor<8x16xIN>
          %next = tile.mma %x, %y, %acc : tensor<16x8xIN>, tensor<8x16xIN>, tensor<16x16xSUM>
          scf.yield %next : tensor<16x16xSUM>
        }
        tile.store %sum, %c[%m, %n] : tensor<16x16xSUM>, memref<?x?xSUM>
      }
    })",
                    {{"IN", in}, {"SUM", sum}});
}

/// As a device might: sums the first `depth` products backwards, rounding all.
HostArray multiplyBackwards(const HostArray &a, const HostArray &b, HostArray c,
                            int64_t depth) {
  const FloatFormat &format = FloatFormat::get(c.type);
  std::vector<double> x = a.values(), y = b.values();
  int64_t k = a.shape[1], n = c.shape[1];
  for (size_t i = 0; i < c.size(); ++i) {
    double sum = c.get(i);
    for (int64_t step = depth; step-- > 0;)
      sum = format.round(
          sum + format.round(x[i / n * k + step] * y[step * n + i % n]));
    c.set(i, sum);
  }
  return c;
}

class Matmul : public testing::Test {
protected:
  HostArray a = HostArray::random(F16, {20, 100}, 1);
  HostArray b = HostArray::random(F16, {100, 33}, 2);
  HostArray c{F32, {20, 33}};
  TestKernel kernel{getMatmul("f16", "f32"), {a, b, c}};
};

TEST_F(Matmul, AcceptsAnyOrderOfSummation) {
  HostArray other = multiplyBackwards(a, b, c, 100);
  EXPECT_NE(other.values(), kernel.run().values());
  EXPECT_EQ(kernel.check(other),
            "660 elements match the CPU reference (6 of 6 tiles)");
  EXPECT_TRUE(kernel.accepts(kernel.run().values(), Api::Vulkan));

  HostArray half = HostArray::random(F16, {20, 33}, 3);
  TestKernel inHalf(getMatmul("f16", "f16"), {a, b, half});
  EXPECT_TRUE(inHalf.accepts(multiplyBackwards(a, b, half, 100).values()));
}

TEST_F(Matmul, CatchesOneWrongElement) {
  for (double error : {1e-3, double{NAN}, double{INFINITY}}) {
    HostArray output = kernel.run();
    output.set(17 * 33 + 32, output.get(17 * 33 + 32) + error);
    std::string outcome = kernel.check(output);
    EXPECT_TRUE(mentions(outcome, "argument 2 ('c') differs from the CPU "
                                  "reference at [17, 32]: expected"));
    EXPECT_TRUE(mentions(outcome, "1 of 660 checked elements is wrong"));
  }
}

TEST_F(Matmul, CatchesADroppedKTile) {
  EXPECT_FALSE(kernel.accepts(multiplyBackwards(a, b, c, 96).values()));
  EXPECT_FALSE(
      kernel.accepts(multiplyBackwards(a, b, c, 99).values(), Api::Vulkan));
}

TEST_F(Matmul, CatchesANarrowAccumulator) {
  EXPECT_FALSE(
      kernel.accepts(multiplyBackwards(a, b, {F16, c.shape}, 100).values()));
}

TEST_F(Matmul, NanMustMatchNan) {
  HostArray clean = kernel.run();
  a.set(5, NAN);
  TestKernel poisoned(getMatmul("f16", "f32"), {a, b, c});
  EXPECT_TRUE(poisoned.accepts(poisoned.run().values()));
  EXPECT_TRUE(mentions(poisoned.check(clean), "33 of 660"));
}

TestKernel makeDot(ElementType type, const std::vector<double> &x,
                   const std::vector<double> &y) {
  std::string name(getName(type));
  return {getMatmul(name, name),
          {{type, {1, std::ssize(x)}, x},
           {type, {std::ssize(y), 1}, y},
           {type, {1, 1}}}};
}

TEST(Dot, BoundCountsKAlongTheLoopWithoutPadding) {
  TestKernel dot = makeDot(F32, std::vector(20, 0.5), std::vector(20, 1.0));
  double bound = 2 * 20 * 0x1p-24 * 10;
  EXPECT_TRUE(dot.accepts({10 + bound * 0.95}));
  EXPECT_FALSE(dot.accepts({10 + bound * 1.1}));
}

TEST(Dot, SmallIntegersCompareExactly) {
  TestKernel dot = makeDot(F32, {2048, 1, 1}, {1, 1, 1});
  EXPECT_TRUE(dot.accepts({2050}, Api::Vulkan));
  EXPECT_TRUE(mentions(dot.check({F32, {1, 1}, {2050 + 0x1p-12}}),
                       "expected 2050, found 2050.00024, bound 0;"));
  // In f16 these are not small.
  EXPECT_TRUE(makeDot(F16, {2048, 1, 1}, {1, 1, 1}).accepts({2048}));
}

TEST(Dot, NothingToSumIsZero) {
  EXPECT_TRUE(makeDot(F32, {}, {}).accepts({0}));
  EXPECT_FALSE(makeDot(F32, {}, {}).accepts({1e-44}));
}

TEST(Dot, SaysWhenAnOverflowAllowsAnything) {
  TestKernel dot = makeDot(F16, {6e4, 6e4, -6e4}, {1, 1, 1});
  EXPECT_TRUE(mentions(dot.check({F16, {1, 1}, {INFINITY}}),
                       "but 1 of them may have any value"));
}

TEST(Dot, IntegersAreSignedUnlessMarked) {
  std::vector<HostArray> arrays = {
      {I8, {1, 2}, {-1, 2}}, {I8, {2, 1}, {-3, 4}}, {I32, {1, 1}}};
  std::string source = getMatmul("i8", "i32");
  EXPECT_EQ(TestKernel(source, arrays).run().get(0), 11);
  TestKernel marked(substitute(source, {{"mma %x", "mma unsigned %x"}}),
                    arrays);
  EXPECT_TRUE(marked.accepts({255 * -3 + 8}));
  EXPECT_FALSE(marked.accepts({255 * -3 + 9}));
}

TEST(Dot, CarriesTheErrorOfItsOperands) {
  std::string source = substitute(
      getMatmul("f32", "f32"),
      {{"%next = tile.mma %x",
        "%e = math.sin %x : tensor<16x8xf32>\n%next = tile.mma %e"}});
  TestKernel dot(source,
                 {{F32, {1, 1}, {1}}, {F32, {1, 1}, {100}}, {F32, {1, 1}}});
  EXPECT_TRUE(dot.accepts({100 * (std::sin(1) + 0x1p-11)}));
  EXPECT_FALSE(dot.accepts({100 * (std::sin(1) + 0x1p-10)}));
}

TEST(Sampling, ChecksTheCornersOnAnyBudget) {
  TestKernel kernel(getMatmul("f16", "f32"),
                    {HostArray::random(F16, {100, 8}, 1),
                     HostArray::random(F16, {8, 100}, 2),
                     {F32, {100, 100}}});
  HostArray right = kernel.run();
  EXPECT_TRUE(
      mentions(kernel.check(right, {.workBudget = 0}), "(6 of 49 tiles)"));
  for (size_t corner : {0, 99, 9900, 9999}) {
    HostArray wrong = right;
    wrong.set(corner, 100);
    EXPECT_TRUE(mentions(kernel.check(wrong, {.workBudget = 0}), "found 100"));
  }
}

TEST(Sampling, GivesEveryTileOnce) {
  for (const Shape &counts :
       {Shape{}, {0, 5}, {1}, {2, 2}, {1, 300}, {30, 20}, {7, 1, 9, 4}}) {
    Sampler sampler(counts, 7);
    std::set<int64_t> seen;
    while (std::optional<int64_t> tile = sampler.next()) {
      ASSERT_TRUE(*tile >= 0 && *tile < countElements(counts));
      ASSERT_TRUE(seen.insert(*tile).second);
    }
    EXPECT_EQ(std::ssize(seen), countElements(counts));
  }
}

} // namespace
} // namespace weft::reference
