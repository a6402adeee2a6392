// Interleaves as layouts, and the packer that must agree with them.

#include "../Layout/TestSupport.h"
#include "Pack/Codes.h"
#include "Pack/Format.h"
#include "Pack/Json.h"

#include <fstream>

namespace weft::test {
namespace {

using Codes = std::vector<int8_t>;
using Bytes = std::vector<uint8_t>;
using Shape = std::array<int64_t, 3>;

uint64_t addressOf(const void *data) {
  return reinterpret_cast<uintptr_t>(data);
}

/// Also checks that unpacking gives the codes back.
Bytes packed(const Codes &codes, const Shape &shape, int64_t bits,
             const Interleave &interleave) {
  Array storage =
      Array::dense(bits == 4 ? ElementType::I4 : ElementType::I8, shape);
  storage.packing = &interleave;
  Bytes bytes(storage.getSpan()->size(), 0x5A);
  storage.address = addressOf(bytes.data());
  EXPECT_TRUE(pack::packCodes(
      Array::dense(ElementType::I8, shape, addressOf(codes.data())), storage));
  Codes again(codes.size());
  EXPECT_TRUE(pack::unpackCodes(
      storage, Array::dense(ElementType::I8, shape, addressOf(again.data()))));
  EXPECT_EQ(again, codes);
  return bytes;
}

Bytes fromHex(const std::string &text) {
  Bytes bytes;
  for (size_t place = 0; place < text.size(); place += 2)
    bytes.push_back(std::stoi(text.substr(place, 2), nullptr, 16));
  return bytes;
}

/// Its order shuffles the digits of the row and the column.
Interleave anyInterleave(Generator &random, int64_t bias) {
  std::array<std::vector<Layout::Mode>, 2> dims;
  int64_t size = 1;
  while (size % 8 != 0 || random.between(0, 3) == 0) {
    auto &modes = dims[random.between(0, 1)];
    Layout::Mode digit{random.between(2, 4), size};
    modes.insert(modes.begin() + random.between(0, std::ssize(modes)), digit);
    if ((size *= digit.size) > 512)
      return anyInterleave(random, bias);
  }
  Layout rows = must(Layout::fromModes(dims[0]));
  Layout columns = must(Layout::fromModes(dims[1]));
  return must(Interleave::get(rows.size(), columns.size(),
                              must(Layout::tuple({rows, columns})), bias));
}

TEST(Interleave, GivesTheOffsetsInItsHeader) {
  EXPECT_EQ(tabulate(must(must(Interleave::get(2, 2)).expand(4, 4))),
            (Offsets{0, 1, 4, 5, 2, 3, 6, 7, 8, 9, 12, 13, 10, 11, 14, 15}));
}

TEST(Interleave, SpellingDoesNotMatter) {
  Interleave plain = must(Interleave::get(8, 2));
  EXPECT_EQ(must(Interleave::get(8, 2, parse("((2,1,4),2):((1,7,2),8)"))),
            plain);
  EXPECT_EQ(plain.str(), "rows_per_tile = 8, columns = 2");
  EXPECT_EQ(must(Interleave::get(8, 2, parse("(8,2):(2,1)"), 3)).str(),
            "rows_per_tile = 8, columns = 2, order = (8,2):(2,1), bias = 3");
  EXPECT_NE(must(Interleave::get(8, 2, {}, 3)), plain);
}

TEST(Interleave, RefusesWhatIsNone) {
  EXPECT_FALSE(Interleave::get(0, 4));
  EXPECT_FALSE(Interleave::get(INT64_MAX, 2));
  EXPECT_FALSE(Interleave::get(4, 2, {}, -1));
  for (const char *order : {"8:1", "(2,4):(1,2)", "(4,2):(1,2)", "(4,2):(1,8)",
                            "(4,2):(-1,4)", "(4,2):(0,1)"})
    EXPECT_FALSE(Interleave::get(4, 2, parse(order))) << order;

  Interleave biased = must(Interleave::get(4, 1, {}, 16));
  EXPECT_TRUE(biased.checkElements(8, true));
  EXPECT_FALSE(biased.checkElements(8, false));
  EXPECT_FALSE(biased.checkElements(32, true));
  EXPECT_FALSE(must(Interleave::get(4, 1)).checkElements(4, true));
  EXPECT_FALSE(must(Interleave::get(8, 1, {}, 16)).checkElements(4, true));
  EXPECT_FALSE(biased.expand(0, 1));
  EXPECT_FALSE(biased.expand(INT64_MAX, 8));
  EXPECT_FALSE(biased.expand(1 << 30, 1 << 30, 1 << 30));

  for (const char *layout :
       {"64:1", "(8,8):(1,16)", "(8,8):(0,1)", "(4,4,2):(2,8,1)"})
    EXPECT_FALSE(Interleave::match(parse(layout))) << layout;
}

TEST(Interleave, MatchUndoesExpand) {
  Generator random;
  for (int trial = 0; trial < 60; ++trial) {
    Interleave given = anyInterleave(random, 0);
    int64_t k = given.rowsPerTile() * random.between(1, 3);
    int64_t n = given.columns() * random.between(1, 3);
    Layout layout = must(given.expand(k, n, 2));
    std::optional<Interleave> found = Interleave::match(layout);
    ASSERT_TRUE(found) << layout.str();
    EXPECT_EQ(must(found->expand(k, n, 2)), layout);
    EXPECT_LE(found->order().size(), given.order().size());
  }
}

TEST(Codes, GoWhereTheLayoutSaysAndPaddingIsZero) {
  Generator random;
  for (int trial = 0; trial < 60; ++trial) {
    int64_t bits = 4 << trial % 2;
    int64_t range = 1 << bits;
    Interleave interleave = anyInterleave(random, random.between(0, range - 1));
    auto [experts, k, n] =
        Shape{2, random.between(1, 20), random.between(1, 20)};
    Codes codes(experts * k * n);
    for (int8_t &code : codes)
      code = random.between(-range / 2, range / 2 - 1);
    Bytes bytes = packed(codes, {experts, k, n}, bits, interleave);

    Layout layout = must(interleave.expand(k, n, experts));
    ASSERT_EQ(std::ssize(bytes), layout.size() * bits / 8);
    int64_t rows = layout.mode(0).size();
    int64_t columns = layout.mode(1).size();
    for (int64_t index = 0; index < layout.size(); ++index) {
      int64_t row = index % rows;
      int64_t column = index / rows % columns;
      int64_t first = index / rows / columns * k * n;
      int64_t code =
          row < k && column < n ? codes[first + row * n + column] : 0;
      int64_t bit = layout(index) * bits;
      ASSERT_EQ(bytes[bit / 8] >> bit % 8 & (range - 1),
                (code + interleave.bias()) & (range - 1))
          << interleave.str();
    }
  }
}

TEST(Codes, EqualFasterTransformers) {
  const char *folder = std::getenv("WEFT_REFERENCE_DATA");
  std::ifstream file(std::string(folder ? folder : "") + "/interleave.jsonl");
  if (!file)
    GTEST_SKIP() << "WEFT_REFERENCE_DATA has no interleave.jsonl";
  int cases = 0;
  for (std::string line; std::getline(file, line); ++cases) {
    pack::Json json = must(pack::Json::parse(line));
    auto number = [&](const char *key) { return *json[key].asInteger(); };
    auto [experts, k, n] = Shape{number("experts"), number("k"), number("n")};
    std::vector<int64_t> values = *json["values"].asIntegers();
    for (auto [name, key] : {std::pair{"tile_interleave", "tile_interleaved"},
                             {"fastertransformer", "full"}}) {
      Interleave interleave =
          must(pack::Format::get(name, number("bits"), -1, {k, n})).interleave;
      EXPECT_EQ(packed({values.begin(), values.end()}, {experts, k, n},
                       number("bits"), interleave),
                fromHex(*json[key + std::string("_hex")].asString()));
      Layout layout = parse(*json[key + std::string("_layout")].asString());
      EXPECT_EQ(tabulate(must(interleave.expand(k, n, experts))),
                tabulate(layout));
      std::optional<Interleave> found = Interleave::match(layout);
      ASSERT_TRUE(found);
      // With one tile down the rows, a smaller tile has the same offsets.
      if (k > interleave.rowsPerTile()) {
        EXPECT_EQ(found->order(), interleave.order());
      }
    }
  }
  EXPECT_GT(cases, 0);
}

} // namespace
} // namespace weft::test
