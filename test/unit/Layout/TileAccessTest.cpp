// Accesses to shared memory, simulated lane by lane, and their bank conflicts.

#include "Layout/TileAccess.h"
#include "Distributions.h"
#include "Layout/BankConflicts.h"
#include "Layout/Fragments.h"

#include <gtest/gtest.h>

#include <set>

namespace weft::test {
namespace {

using Kind = TileAccess::Kind;

/// A read of a whole buffer, as widely as possible.
SharedUse readAll(const Distribution &tile, int64_t elementBytes,
                  bool matrices = false) {
  return {.distribution = tile,
          .shape = tile.shape(),
          .origin = Coord(tile.rank(), 0),
          .originDivisors = Coord(tile.rank(), 1024),
          .matrices = matrices,
          .maxWidth = 16 / elementBytes};
}

/// Where the hardware takes element `i` of a thread's registers from.
int64_t getSourceByte(const TileAccess &access, const TileAccess::Step &step,
                      const SharedLayout &layout, int64_t thread, int64_t i) {
  auto addressOf = [&](int64_t addresser) {
    int64_t address = layout.byteOffset(
        plus(access.addresses.threadCoord(addresser), step.coord));
    EXPECT_EQ(address % (access.width * layout.elementBytes), 0);
    return address;
  };
  int64_t byte = i * layout.elementBytes;
  if (access.kind == Kind::Vector)
    return addressOf(thread) + byte;
  // In ldmatrix, eight lanes address the rows of each register's matrix.
  int64_t lane = thread % 32;
  int64_t firstRow = thread - lane + 8 * (byte / 4);
  if (access.kind == Kind::Matrix)
    return addressOf(firstRow + lane / 4) + lane % 4 * 4 + byte % 4;
  return addressOf(firstRow + lane % 4 * 2 + i % 2) + lane / 4 * 2;
}

void simulate(const TileAccess &access, const Distribution &tile,
              const SharedLayout &layout) {
  std::multiset<int64_t> filled;
  for (const TileAccess::Step &step : access.steps) {
    filled.insert(step.values.begin(), step.values.end());
    for (int64_t thread = 0; thread < tile.threadCount(); ++thread)
      for (int64_t i = 0; i < std::ssize(step.values); ++i)
        ASSERT_EQ(getSourceByte(access, step, layout, thread, i),
                  layout.byteOffset(elementAt(tile, thread, step.values[i])));
  }
  for (int64_t value = 0; value < tile.valueCount(); ++value)
    ASSERT_EQ(filled.count(value), 1U);
}

/// Two warps across, each with `repeats` fragments down.
Distribution spread(const Distribution &fragment, int64_t repeats) {
  Distribution::Digits threads = fragment.threads();
  Distribution::Digits values = fragment.values();
  threads.push_back({2, 1, fragment.shape()[1]});
  values.push_back({repeats, 0, fragment.shape()[0]});
  return {2, threads, values};
}

TEST(TileAccess, VectorsReadWhatEachThreadHolds) {
  Generator random;
  for (int trial = 0; trial < 300; ++trial) {
    Distribution tile = anyDistribution(random, 2);
    auto dim = static_cast<int>(random.between(0, 1));
    int64_t bytes = int64_t{1} << random.between(0, 3);
    SharedLayout layout =
        SharedLayout::rows(tile.shape(), dim, tile.shape()[dim], bytes);
    layout.swizzle = random.swizzle();
    SCOPED_TRACE(tile.toLayout().str() + " under " + layout.swizzle.str());
    simulate(planSharedAccess(readAll(tile, bytes), layout), tile, layout);
  }
}

TEST(TileAccess, MatricesReadWhatEachLaneHolds) {
  for (auto [name, bytes] :
       {std::pair("mma.sync.f32.f16", 2), std::pair("mma.sync.s32.s8", 1),
        std::pair("mma.sync.f32.tf32", 4)}) {
    const MatrixInstruction *row = findMatrixInstruction(name);
    for (const auto &[fragment, kDim] :
         {std::pair(row->fragmentA(), 1), std::pair(row->fragmentB(), 0)})
      for (int64_t repeats : {1, 2, 3, 4})
        for (int dim : {0, 1}) {
          Distribution tile = spread(fragment, repeats);
          SCOPED_TRACE(tile.toLayout().str() + " along " + std::to_string(dim));
          int64_t width = tile.shape()[dim] * bytes % 32 == 0 ? 32 : 16;
          SharedLayout layout =
              must(SharedLayout::panels(tile.shape(), {dim, width}, bytes));
          TileAccess access =
              planSharedAccess(readAll(tile, bytes, true), layout);
          // Only 16-bit elements can be transposed on the way.
          EXPECT_EQ(access.kind, dim == kDim  ? Kind::Matrix
                                 : bytes == 2 ? Kind::TransposedMatrix
                                              : Kind::Vector);
          simulate(access, tile, layout);
        }
  }
}

TEST(TileAccess, MatricesNeedAKnownAlignedPlaceInside) {
  SharedLayout layout = SharedLayout::rows(Coord{32, 32}, 1, 32, 2);
  const SharedUse whole =
      readAll(findMatrixInstruction("mma.sync.f32.f16")->fragmentA(), 2, true);
  EXPECT_EQ(planSharedAccess(whole, layout).kind, Kind::Matrix);
  SharedUse straddling = whole;
  straddling.origin[0] = 20;
  SharedUse misaligned = whole;
  misaligned.origin[1] = misaligned.originDivisors[1] = 4;
  SharedUse dynamic = whole;
  dynamic.isStatic = false;
  for (const SharedUse &use : {straddling, misaligned, dynamic})
    EXPECT_EQ(planSharedAccess(use, layout).kind, Kind::Vector);
}

/// Instructions, wavefronts and conflicts.
Coord getCost(const SharedUse &use, const SharedLayout &layout) {
  BankCost cost = getBankCost(use, layout, 32);
  return {cost.instructions, cost.wavefronts, cost.conflicts};
}

TEST(BankConflicts, AStrideOfWordsConflictsByItsCommonFactorWith32) {
  SharedUse column = readAll(Distribution(2, {{32, 0, 1}}, {}), 4);
  for (auto [pitch, ways] :
       {std::pair(1, 1), {2, 2}, {24, 8}, {32, 32}, {33, 1}})
    EXPECT_EQ(
        getCost(column, SharedLayout::rows(Coord{32, pitch}, 1, pitch, 4)),
        (Coord{1, ways, ways - 1}));
}

TEST(BankConflicts, LanesShareAWord) {
  SharedLayout bytes = SharedLayout::rows(Coord{32}, 0, 32, 1);
  EXPECT_EQ(getCost(readAll(Distribution(1, {{32, 0, 1}}, {}), 1), bytes),
            (Coord{1, 1, 0}));
  EXPECT_EQ(getCost(readAll(Distribution(1, {{32}}, {}), 1), bytes),
            (Coord{1, 1, 0}));
}

TEST(BankConflicts, WideAccessesTakeSeveralWavefrontsWithoutConflict) {
  Coord shape{256};
  EXPECT_EQ(getCost(readAll(Distribution::blocked(shape, 0, 4, 64), 4),
                    SharedLayout::rows(shape, 0, 256, 4)),
            (Coord{2, 8, 0}));
}

TEST(BankConflicts, ASwizzleSpreadsTheRowsOfAMatrix) {
  Coord shape{16, 64};
  SharedUse use =
      readAll(findMatrixInstruction("mma.sync.f32.f16")->fragmentA(), 2, true);
  EXPECT_EQ(getCost(use, SharedLayout::rows(shape, 1, 64, 2)),
            (Coord{1, 32, 28}));
  EXPECT_EQ(getCost(use, must(SharedLayout::panels(shape, {1, 128}, 2))),
            (Coord{1, 4, 0}));
}

TEST(BankConflicts, TheChosenLayoutHasNoneUnlessPinned) {
  Coord shape{16, 64};
  SharedUse fill = readAll(Distribution::blocked(shape, 1, 8, 32), 2);
  fill.writes = true;
  std::vector uses{
      fill,
      readAll(findMatrixInstruction("mma.sync.f32.f16")->fragmentA(), 2, true)};
  SharedLayout chosen = must(chooseSharedLayout(shape, 2, uses, {}));
  EXPECT_EQ(getCost(uses[0], chosen), (Coord{4, 16, 0}));
  EXPECT_EQ(getCost(uses[1], chosen), (Coord{1, 4, 0}));

  SharedLayout pinned =
      must(chooseSharedLayout(shape, 2, uses, {.swizzle = Swizzle()}));
  EXPECT_EQ(getCost(uses[1], pinned), (Coord{1, 32, 28}));
  EXPECT_TRUE(must(chooseSharedLayout(shape, 2, uses, {.banked = false}))
                  .swizzle.isIdentity());
}

TEST(BankConflicts, EnginesTakeOnlyPanels) {
  Coord shape{16, 64};
  SharedConstraints engine{.contiguousDim = 1, .panelDivisors = Coord{16, 32}};
  EXPECT_EQ(must(must(chooseSharedLayout(shape, 2, {}, engine)).asPanels())
                .widthBytes,
            64);
  engine.swizzle = must(Swizzle::get(1, 1, 1));
  EXPECT_FALSE(chooseSharedLayout(shape, 2, {}, engine));
}

} // namespace
} // namespace weft::test
