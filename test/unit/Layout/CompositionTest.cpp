#include "TestSupport.h"

#include "weft/Layout/Algebra.h"

namespace weft::test {
namespace {

/// Tries every way of factoring each of `sizes` into the leaves of a layout
/// that gives `table`, whose first `done` entries are already accounted for.
bool someLayoutGives(const Offsets &table, std::vector<int64_t> sizes,
                     int64_t done = 1) {
  std::erase(sizes, 1);
  if (sizes.empty())
    return true;
  for (int64_t factor = 2; factor <= sizes[0]; ++factor) {
    bool fits = sizes[0] % factor == 0;
    for (int64_t i = done; fits && i < done * factor; ++i)
      fits = table[i] == table[i % done] + i / done * table[done];
    std::vector<int64_t> rest = sizes;
    rest[0] /= factor;
    if (fits && someLayoutGives(table, rest, done * factor))
      return true;
  }
  return false;
}

bool refinesShape(const Layout &fine, const Layout &coarse) {
  if (coarse.isLeaf())
    return fine.size() == coarse.size();
  bool refines = !fine.isLeaf() && fine.rank() == coarse.rank();
  for (size_t i = 0; refines && i < coarse.rank(); ++i)
    refines = refinesShape(fine.mode(i), coarse.mode(i));
  return refines;
}

/// Returns whether the composition exists.
bool checkAgainstEnumeration(const Layout &outer, const Layout &inner) {
  std::vector<Layout::Mode> leaves = outer.flatten();
  Offsets table;
  for (int64_t index : tabulate(inner))
    table.push_back(offsetOf(leaves, index));
  std::vector<int64_t> sizes;
  for (Layout::Mode leaf : inner.flatten())
    sizes.push_back(leaf.size);

  bool exists = someLayoutGives(table, sizes);
  Result<Layout> result = composition(outer, inner);
  bool right = result
                   ? tabulate(*result) == table && refinesShape(*result, inner)
                   : !exists;
  EXPECT_TRUE(right) << outer.str() << " with " << inner.str() << " gives "
                     << (result ? result->str() : result.error().message);
  return exists;
}

TEST(Composition, SucceedsExactlyWhenALayoutExists) {
  Generator random;
  int existing = 0;
  constexpr int trials = 6000;
  for (int trial = 0; trial < trials && !HasFailure(); ++trial) {
    Layout outer = random.any(4, -3, 12);
    Layout inner = trial % 2 ? random.any(3, 0, 24) : random.injective(3, 3);
    existing += checkAgainstEnumeration(outer, inner);
  }
  EXPECT_GT(existing, trials / 4);
  EXPECT_LT(existing, trials * 3 / 4);
}

TEST(Composition, SeesThroughCarriesThatCancel) {
  EXPECT_EQ(answer("composition((2,2,8):(1,3,5), 3:3)"), "3:4");
  Generator random;
  for (int trial = 0; trial < 6000 && !HasFailure(); ++trial) {
    // Each carry moves the offset by one, up or down.
    std::vector<Layout::Mode> leaves;
    for (int64_t stride = 1; leaves.size() < 4;) {
      leaves.push_back({random.between(2, 4), stride});
      stride = stride * leaves.back().size + (leaves.size() % 2 ? 1 : -1);
    }
    checkAgainstEnumeration(random.nest(leaves), random.any(2, 1, 40));
  }
}

TEST(Composition, DoesNotEnumerateHugeLayouts) {
  EXPECT_EQ(answer("composition((1000000000,1000000000):(1000000000,1), "
                   "(1000000000,1000000000):(1000000000,1))"),
            "(1000000000,1000000000):(1,1000000000)");
  // Both digits carry together at every third step, for ever.
  EXPECT_EQ(answer("composition((3,4,5):(1,4,15), 999999999999999:4)"),
            "999999999999999:5");
  EXPECT_TRUE(answer("composition((1000000007,1000000007):(1,0), "
                     "(1000000000,1000000000):(1,1))")
                  .find("fit alone but not together") != std::string::npos);
}

TEST(Composition, GivesUpRatherThanGuess) {
  // Carries at 2 and 2^41 cancel for the first 2^40 steps.
  std::string refusal =
      answer("composition((2,1099511627776,2):(0,1,1099511627775), "
             "4000000:1099511627777)");
  EXPECT_TRUE(
      refusal.ends_with("too many ways to check; compose smaller tiles"))
      << refusal;
}

TEST(Composition, AppliesTilersByMode) {
  Generator random;
  for (int trial = 0; trial < 500; ++trial) {
    Layout rows = random.any(2, 0, 30);
    Layout columns = random.any(2, 0, 30);
    Layout pick = random.injective(2, 2);
    Result<Layout> picked = composition(rows, pick);
    Result<Layout> result = composition(must(Layout::tuple({rows, columns})),
                                        must(Tiler::byMode({pick, Tiler()})));
    ASSERT_EQ(bool(result), bool(picked));
    if (result)
      ASSERT_EQ(*result, must(Layout::tuple({*picked, columns})));
  }
}

TEST(Composition, TakesNegativeIndicesOnlyInOneMode) {
  EXPECT_EQ(answer("composition((2,4):(3,6), 4:-1)"), "4:-3");
  EXPECT_FALSE(evaluate("composition((2,4):(4,1), 4:-1)"));
}

} // namespace
} // namespace weft::test
