#include "Bundle/CallForm.h"
#include "TestSupport.h"

#include <random>

namespace weft::test {
namespace {

const std::vector<CallArgument> kArguments = {
    makeArray(1000, {5, 1, 7}, {-7, 999, 1}),
    Scalar{ElementType::I8, 0xf9},
    Scalar{ElementType::U8, 0xf9},
    Scalar{ElementType::U64, UINT64_MAX},
};

std::optional<int64_t> evaluate(std::string_view text,
                                uint64_t bindingAlignment = 0) {
  Result<Expr> expr = Expr::parse(text);
  EXPECT_TRUE(succeeds(expr));
  return expr ? expr->evaluate({kArguments, 132, bindingAlignment})
              : std::nullopt;
}

TEST(Expr, ReadsTheCall) {
  EXPECT_EQ(evaluate("extent(0, 2)"), 7);
  EXPECT_EQ(evaluate("stride(0, 0)"), -7);
  EXPECT_EQ(evaluate("stride(0, 1)"), 0);
  EXPECT_EQ(evaluate("alignment(0)"), 8);
  EXPECT_EQ(evaluate("scalar(1)"), -7);
  EXPECT_EQ(evaluate("scalar(2)"), 249);
  EXPECT_EQ(evaluate("sm_count"), 132);
}

TEST(Expr, CountsTheOffsetFromBelowTheLowestElement) {
  EXPECT_EQ(evaluate("offset(0)"), (1000 - 992) / 4);
  // The lowest element is at 1000 - 4 * 7 * 4 = 888.
  EXPECT_EQ(evaluate("offset(0)", 16), (1000 - 880) / 4);
  EXPECT_EQ(evaluate("offset(0)", 256), (1000 - 768) / 4);
}

TEST(Expr, RoundsEachDivisionItsOwnWay) {
  EXPECT_EQ(evaluate("scalar(1) / 2"), -3);
  EXPECT_EQ(evaluate("scalar(1) % 2"), -1);
  EXPECT_EQ(evaluate("floordiv(scalar(1), 2)"), -4);
  EXPECT_EQ(evaluate("ceildiv(scalar(1), 2)"), -3);
  EXPECT_EQ(evaluate("floordiv(scalar(1), -2)"), 3);
  EXPECT_EQ(evaluate("ceildiv(scalar(1), -2)"), 4);
}

TEST(Expr, FailsOnOverflowUnlessItIsSkipped) {
  for (const char *text :
       {"9223372036854775807 + 1", "-9223372036854775808 / -1",
        "sm_count * 4611686018427387904", "1 / stride(0, 1)", "scalar(3)"})
    EXPECT_EQ(evaluate(text), std::nullopt) << text;
  EXPECT_EQ(evaluate("stride(0, 1) && 1 / stride(0, 1)"), 0);
  EXPECT_EQ(evaluate("sm_count || scalar(3)"), 1);
  EXPECT_EQ(evaluate("select(stride(0, 1), scalar(3), 5)"), 5);
}

TEST(Expr, Folds) {
  Expr x = Expr::extent(0, 0);
  EXPECT_EQ((x * 1 + 0).str(), "extent(0, 0)");
  EXPECT_EQ((1 && le(x, 4)).str(), "extent(0, 0) <= 4");
  EXPECT_EQ((1 && x).str(), "extent(0, 0) != 0");
  EXPECT_EQ(eq(x, Expr::extent(0, 0)).getConstant(), 1);
  EXPECT_EQ(ceilDiv(Expr(9), 4).getConstant(), 3);
}

TEST(Expr, RefusesBadText) {
  EXPECT_TRUE(failsWith(Expr::parse("1 +"), "at column 4, found the end"));
  EXPECT_TRUE(failsWith(Expr::parse("extent(0)"), "expected ','"));
  EXPECT_TRUE(failsWith(Expr::parse("1 2"), "expected an operator"));
  EXPECT_TRUE(failsWith(Expr::parse("99999999999999999999"), "64-bit"));
  EXPECT_TRUE(failsWith(Expr::parse(std::string(100000, '(')), "limit of 256"));
  std::string chain = "sm_count";
  for (int term = 0; term < 100000; ++term)
    chain += " + 1";
  EXPECT_TRUE(failsWith(Expr::parse(chain), "limit of 256"));
}

Expr makeRandom(std::mt19937 &random, int depth) {
  if (depth == 0)
    return random() % 2 == 0 ? Expr(static_cast<int64_t>(random() % 7) - 3)
                             : Expr::extent(0, random() % 3);
  Expr first = makeRandom(random, depth - 1);
  Expr second = makeRandom(random, depth - 1);
  unsigned op = random() % 16;
  return op == 15 ? Expr::select(first, second, makeRandom(random, depth - 1))
                  : Expr::binary(static_cast<Expr::Op>(op), first, second);
}

TEST(Expr, ParsesWhatItPrints) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 2000; ++trial) {
    Expr expr = makeRandom(random, 4);
    Result<Expr> parsed = Expr::parse(expr.str());
    ASSERT_TRUE(succeeds(parsed)) << expr.str();
    ASSERT_TRUE(*parsed == expr) << expr.str() << " became " << parsed->str();
  }
}

TEST(Expr, ALongOneFollowsEachOfItsLeaves) {
  std::vector<Expr> leaves = {Expr::extent(0, 0), Expr::extent(0, 1),
                              Expr::stride(0, 0), Expr::alignment(0),
                              Expr::offset(0),    Expr::scalar(1),
                              Expr::smCount(),    Expr::bindingBytes(0)};
  std::mt19937 random(1);
  auto draw = [&] { return static_cast<int64_t>(random() % 3 + 2); };
  for (int round = 0; round < 200; ++round) {
    std::ranges::shuffle(leaves, random);
    auto used = std::span(leaves).first(round % leaves.size() + 1);
    Expr sum;
    for (int term = 0; term < 32; ++term)
      sum = sum + used[term % used.size()] * (term + 2);
    for (int call = 0; call < 20; ++call) {
      std::vector<CallArgument> arguments = {
          makeArray(1024 + 4 * draw(), {draw(), draw()}, {draw() * 8, 1}),
          Scalar{ElementType::I64, static_cast<uint64_t>(draw())}};
      ExprInputs inputs{arguments, draw()};
      int64_t expected = 0;
      for (int term = 0; term < 32; ++term)
        expected += *used[term % used.size()].evaluate(inputs) * (term + 2);
      ASSERT_EQ(sum.evaluate(inputs), expected) << sum.str();
    }
  }
}

TEST(Expr, AFormHoldsAllThatCanBeRead) {
  Result<Expr> expr = Expr::parse(
      "extent(0, 0) + 3 * stride(0, 0) + 7 * alignment(0) + 11 * offset(0) + "
      "13 * scalar(1) + 17 * sm_count + 19 * max_binding_bytes");
  ASSERT_TRUE(succeeds(expr));
  std::mt19937 random(1);
  auto draw = [&](int count) { return static_cast<int64_t>(random() % count); };
  // There are several times as many forms as a thread remembers.
  for (int call = 0; call < 20000; ++call) {
    std::vector<CallArgument> arguments = {
        makeArray(4096 + (4 << draw(8)), {2 + draw(2)}, {1 + draw(2)}),
        Scalar{draw(2) != 0 ? ElementType::I8 : ElementType::U8,
               static_cast<uint64_t>(0xf8 + draw(2))}};
    ExprInputs inputs{arguments, 1 + draw(2), uint64_t{64} << draw(2), draw(2)};
    ASSERT_EQ(expr->evaluate(withForm(inputs)), expr->evaluate(inputs));
  }
}

TEST(Expr, CallsThatDifferInAFloatShareAForm) {
  auto findForm = [](ElementType type, uint64_t bits) {
    std::vector<CallArgument> arguments = {Scalar{type, bits}};
    return withForm({arguments}).form;
  };
  EXPECT_EQ(findForm(ElementType::F32, 1), findForm(ElementType::F32, 2));
  EXPECT_NE(findForm(ElementType::I32, 1), findForm(ElementType::I32, 2));
}

TEST(Expr, FoldingKeepsTheValue) {
  for (unsigned op = 0; op <= static_cast<unsigned>(Expr::Op::Or); ++op) {
    for (int pair = 0; pair < 25; ++pair) {
      int64_t a = pair / 5 - 2, b = pair % 5 - 2;
      std::array<CallArgument, 2> call = {
          Scalar{ElementType::I64, static_cast<uint64_t>(a)},
          Scalar{ElementType::I64, static_cast<uint64_t>(b)}};
      auto apply = [&](const Expr &lhs, const Expr &rhs) {
        return Expr::binary(static_cast<Expr::Op>(op), lhs, rhs)
            .evaluate({call});
      };
      std::optional<int64_t> unfolded = apply(Expr::scalar(0), Expr::scalar(1));
      EXPECT_EQ(apply(a, Expr::scalar(1)), unfolded);
      EXPECT_EQ(apply(Expr::scalar(0), b), unfolded);
      EXPECT_EQ(apply(Expr::scalar(0), Expr::scalar(0)), apply(a, a));
    }
  }
}

} // namespace
} // namespace weft::test
