#include "TestSupport.h"

#include <algorithm>

namespace weft::test {
namespace {

TEST(Layout, FollowsItsDefinition) {
  Generator random;
  for (int trial = 0; trial < 500; ++trial) {
    Layout layout = random.any(4, -20, 20);
    SCOPED_TRACE(layout.str());
    std::vector<Layout::Mode> leaves = layout.flatten();
    Offsets expected{0};
    for (Layout::Mode leaf : leaves) {
      size_t faster = expected.size();
      for (int64_t step = 1; step < leaf.size; ++step)
        for (size_t i = 0; i < faster; ++i)
          expected.push_back(expected[i] + step * leaf.stride);
    }
    ASSERT_EQ(tabulate(layout), expected);
    auto [smallest, largest] = std::ranges::minmax(expected);
    ASSERT_EQ(layout.cosize(), largest - smallest + 1);
    ASSERT_EQ(parse(layout.str()), layout);
  }
}

TEST(Layout, KeepsItsNesting) {
  EXPECT_EQ(Layout().str(), "1:0");
  EXPECT_NE(parse("4:1"), parse("(4):(1)"));
  EXPECT_EQ(parse("4:1").mode(0), parse("4:1"));
  EXPECT_EQ(parse(" ((2, 3), 4) : ((1, 2), 6) ").mode(0).str(), "(2,3):(1,2)");
  EXPECT_EQ(must(Layout::fromModes({})).str(), "1:0");
  EXPECT_EQ(must(Layout::fromModes({{4, 2}})).str(), "4:2");
  EXPECT_EQ(must(Layout::fromModes({{4, 2}, {2, 1}})).str(), "(4,2):(2,1)");
}

TEST(Layout, UsesAll64BitsAndNoMore) {
  EXPECT_EQ(parse("3:1073741824")(2), int64_t{1} << 31);
  EXPECT_EQ(must(Layout::leaf(INT64_MAX, 1)).cosize(), INT64_MAX);
  EXPECT_EQ(parse("4:1")(INT64_MAX), 3);
  EXPECT_FALSE(Layout::leaf(2, INT64_MAX));
  EXPECT_FALSE(Layout::leaf(1, INT64_MIN));
  EXPECT_FALSE(Layout::fromModes({{INT64_MAX, 0}, {2, 0}}));
  EXPECT_FALSE(Layout::fromModes({{2, INT64_MAX - 1}, {2, -1}}));
}

TEST(Layout, RefusesBadStructure) {
  EXPECT_FALSE(Layout::leaf(0, 1));
  EXPECT_FALSE(Layout::tuple({}));
  EXPECT_FALSE(Layout::parse("4:1 2"));
  Layout deep;
  for (int depth = 0; depth < Layout::maxDepth; ++depth)
    deep = must(Layout::tuple({deep}));
  EXPECT_EQ(parse(deep.str()), deep);
  EXPECT_FALSE(Layout::tuple({deep}));
}

TEST(Swizzle, XorsOneFieldIntoTheOther) {
  Generator random;
  for (int trial = 0; trial < 2000; ++trial) {
    Swizzle swizzle = random.swizzle();
    int64_t offset = random.between(-5000, 5000);
    int64_t expected = offset;
    for (int bit = 0; bit < swizzle.bits(); ++bit) {
      int to = swizzle.base() + bit + std::max(0, -swizzle.shift());
      expected ^= (offset >> (to + swizzle.shift()) & 1) << to;
    }
    ASSERT_EQ(swizzle(offset), expected) << swizzle.str() << ' ' << offset;
    ASSERT_EQ(swizzle(expected), offset);
  }
}

TEST(Swizzle, ChecksItsFields) {
  EXPECT_EQ(must(Swizzle::get(0, 4, 3)), Swizzle());
  EXPECT_EQ(must(Swizzle::get(1, 0, -62))(1), (int64_t{1} << 62) + 1);
  EXPECT_FALSE(Swizzle::get(1, 0, -63));
  EXPECT_FALSE(Swizzle::get(3, 0, 2));
  EXPECT_FALSE(Swizzle::get(-1, 0, 2));
  EXPECT_FALSE(Swizzle::get(1, -1, 2));
  EXPECT_FALSE(Swizzle::get(INT32_MAX, INT32_MAX, INT32_MIN));
}

TEST(SwizzledLayout, CosizeSpansTheSwizzledOffsets) {
  Generator random;
  for (int trial = 0; trial < 1000; ++trial) {
    Layout layout = random.any(3, -10, 60);
    Swizzle swizzle = random.swizzle();
    SwizzledLayout swizzled =
        must(SwizzledLayout::get(layout, swizzle, random.between(-20, 200)));
    auto [smallest, largest] = std::ranges::minmax(tabulate(swizzled));
    ASSERT_EQ(must(swizzled.cosize()), largest - smallest + 1)
        << swizzled.str();
    ASSERT_EQ(must(evaluateLayout(swizzled.str())), swizzled);
  }
  EXPECT_EQ(answer("cosize(composition(swizzle(3,4,3), 1099511627776:1))"),
            "1099511627776");
  EXPECT_FALSE(evaluate("cosize(composition(swizzle(1,40,1), 99999999999:1))"));
}

/// Also appends, for each leaf, the coordinate that it is fixed to, if any.
Coordinate pickCoordinate(Generator &random, const Layout &layout,
                          std::vector<std::optional<int64_t>> &fixed) {
  Coordinate coordinate;
  if (!layout.isLeaf() && random.between(0, 3) > 0) {
    for (const Layout &mode : layout.modes())
      coordinate.modes.push_back(pickCoordinate(random, mode, fixed));
    return coordinate;
  }
  if (random.between(0, 1) > 0)
    coordinate.index = random.between(0, layout.size() - 1);
  int64_t rest = coordinate.index.value_or(0);
  for (Layout::Mode leaf : layout.flatten()) {
    fixed.emplace_back();
    if (coordinate.index)
      fixed.back() = rest % leaf.size;
    rest /= leaf.size;
  }
  return coordinate;
}

TEST(Slice, KeepsTheOffsetsOfMatchingCoordinates) {
  Generator random;
  for (int trial = 0; trial < 1000; ++trial) {
    Layout layout = random.any(4, -5, 60);
    Swizzle swizzle = random.swizzle();
    int64_t origin = random.between(0, 50);
    std::vector<std::optional<int64_t>> fixed;
    Coordinate coordinate = pickCoordinate(random, layout, fixed);
    std::vector<Layout::Mode> leaves = layout.flatten();
    Offsets expected;
    for (int64_t index = 0; index < layout.size(); ++index) {
      bool matches = true;
      int64_t rest = index;
      for (size_t i = 0; i < leaves.size(); rest /= leaves[i++].size)
        matches &= !fixed[i] || fixed[i] == rest % leaves[i].size;
      if (matches)
        expected.push_back(swizzle(origin + layout(index)));
    }
    SwizzledLayout whole = must(SwizzledLayout::get(layout, swizzle, origin));
    ASSERT_EQ(tabulate(must(slice(whole, coordinate))), expected)
        << whole.str();
  }
}

TEST(Slice, OfASwizzledLayoutWhoseExtentIsNoPowerOfTwo) {
  EXPECT_EQ(tabulate(must(evaluateLayout(
                "slice(composition(swizzle(3,4,3), (10,2):(2,1)), (_,0))"))),
            (Offsets{0, 2, 4, 6, 8, 10, 12, 14, 16, 18}));
}

} // namespace
} // namespace weft::test
