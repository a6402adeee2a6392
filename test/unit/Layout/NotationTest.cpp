#include "TestSupport.h"

#include "weft/Layout/Drawing.h"

#include <array>

namespace weft::test {
namespace {

std::string repeat(std::string_view text, int count) {
  std::string result;
  while (count-- > 0)
    result += text;
  return result;
}

TEST(Notation, RefusesAbsurdNestingAtTheLimit) {
  constexpr int depth = 1000000;
  EXPECT_EQ(answer(repeat("(", depth)),
            "error: column 33: a tuple may nest at most 32 deep");
  EXPECT_EQ(answer(repeat("[", depth)),
            "error: column 66: an expression may nest at most 64 deep");
  EXPECT_EQ(answer(repeat("size(", depth)),
            "error: column 326: an expression may nest at most 64 deep");
  EXPECT_EQ(answer(repeat("1+", depth)),
            "error: column 131: an expression may nest at most 64 deep");
  EXPECT_EQ(answer(repeat("[", 40) + "4" + repeat("]", 40)),
            "error: column 8: a tiler may nest at most 32 deep");
  EXPECT_TRUE(
      answer(repeat("logical_product(", 40) + "8:1" + repeat(", 1)", 40))
          .ends_with("a layout may nest at most 32 deep"));
}

/// Whatever the text, there is a value that reads back, or a column within it.
void checkValueOrColumn(const std::string &text) {
  Result<LayoutValue> value = evaluate(text);
  if (value) {
    if (!std::holds_alternative<int64_t>(*value))
      ASSERT_EQ(must(evaluate(toString(*value))), *value) << text;
    return;
  }
  const std::string &message = value.error().message;
  ASSERT_TRUE(message.starts_with("column ")) << text << ": " << message;
  size_t column = std::stoul(message.substr(7));
  ASSERT_TRUE(column >= 1 && column <= text.size() + 1) << text;
}

TEST(Notation, GivesAColumnForAnyTypo) {
  const std::string good = "slice(zipped_divide(composition(swizzle(2,0,-3), "
                           "4 + (8,(2,4)):(8,(1,2))), [2:1, 4]), (_,1))";
  ASSERT_TRUE(evaluate(good));
  for (size_t at = 0; at < good.size(); ++at) {
    checkValueOrColumn(good.substr(0, at));
    checkValueOrColumn(std::string(good).erase(at, 1));
    for (char typo : std::string("()[],:+-_09x \xff") + '\0')
      checkValueOrColumn(std::string(good).replace(at, 1, 1, typo));
  }
}

TEST(Notation, SurvivesNumbersNearTheLimit) {
  constexpr auto numbers = std::to_array<int64_t>(
      {1, 2, 3, 4, 1LL << 31, 3037000499, 1LL << 61, 1LL << 62, INT64_MAX});
  Generator random;
  auto number = [&] { return numbers[random.between(0, numbers.size() - 1)]; };
  auto layout = [&] {
    for (;;) {
      std::vector<Layout::Mode> leaves(random.between(1, 3));
      for (Layout::Mode &leaf : leaves)
        leaf = {number(),
                number() * std::min<int64_t>(random.between(-1, 6), 1)};
      if (Result<Layout> result = Layout::fromModes(leaves))
        return result->str();
    }
  };
  for (int trial = 0; trial < 300; ++trial) {
    for (std::string name : {"composition(", "tiled_divide(", "raked_product("})
      checkValueOrColumn(name.append(layout()).append(",") += layout() + ")");
    for (std::string name : {"coalesce(", "left_inverse(", "right_inverse("})
      checkValueOrColumn(name.append(layout()) + ")");
    std::string big = std::to_string(number());
    checkValueOrColumn("complement(" + layout() + "," + big + ")");
    checkValueOrColumn("slice(" + big + "+" + layout() + ",1)");
  }
}

TEST(Drawing, EscapesTheCaption) {
  std::string svg = must(drawSvg(parse("2:1"), {.caption = "<b>&\x01</b>"}));
  EXPECT_NE(svg.find(">&lt;b&gt;&amp; &lt;/b&gt;</text>"), std::string::npos);
}

TEST(Drawing, RefusesBadOptions) {
  using enum DrawingOptions::Color;
  EXPECT_FALSE(drawSvg(parse("2:1"), {.color = Bank, .elementBits = 0}));
  EXPECT_FALSE(drawSvg(parse("2:1"), {.color = Thread, .tile = {{-2, -1}}}));
  EXPECT_FALSE(
      drawSvg(parse("2:1"), {.color = Thread, .tile = {{INT64_MAX, 4}}}));
}

} // namespace
} // namespace weft::test
