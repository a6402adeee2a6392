#include "Pack/Json.h"

#include <gtest/gtest.h>

namespace weft::pack {
namespace {

TEST(Json, ReadsWhatHeadersHold) {
  Result<Json> json = Json::parse(
      R"( {"a": [1, -2], "b": {"c": null}, "é\u00e9\u20ac\ud83d\ude00\n\/": 3} )");
  ASSERT_TRUE(json);
  EXPECT_EQ((*json)["a"].asIntegers(), (std::vector<int64_t>{1, -2}));
  EXPECT_TRUE((*json)["b"].isObject());
  EXPECT_FALSE((*json)["b"]["c"].asInteger());
  EXPECT_FALSE((*json)["absent"]["too"].asString());
  EXPECT_EQ((*json)["éé€😀\n/"].asInteger(), 3);
}

TEST(Json, QuotingRoundTrips) {
  std::string text;
  for (int byte = 0; byte < 128; ++byte)
    text += static_cast<char>(byte);
  EXPECT_EQ(*Json::parse(quoteJson(text))->asString(), text);
}

TEST(Json, RefusesBadText) {
  for (const char *text :
       {"", "{", "[1,]", "{1: 2}", R"({"a" 2})", R"("a)", R"("\)", R"("\x")",
        R"("\u12")", R"("\ud83d")", R"("\ude00")", "1 2", "01", "1.5",
        "9223372036854775808"})
    EXPECT_FALSE(Json::parse(text)) << text;
  EXPECT_FALSE(Json::parse(std::string(1 << 20, '[')));
}

} // namespace
} // namespace weft::pack
