#include "Bundle/Overlap.h"

#include "TestSupport.h"

#include <numeric>
#include <random>
#include <set>

namespace weft::test {
namespace {

/// The position of every nibble, once for each index that names it.
std::vector<int64_t> listNibbles(const Array &array) {
  int64_t width = getBitWidth(array.type) / 4;
  std::vector<int64_t> nibbles(width);
  std::iota(nibbles.begin(), nibbles.end(), 2 * array.address);
  for (unsigned dim = 0; dim < array.rank; ++dim) {
    std::vector<int64_t> wider;
    for (int64_t index = 0; index < array.shape[dim]; ++index)
      for (int64_t nibble : nibbles)
        wider.push_back(nibble + index * array.strides[dim] * width);
    nibbles = wider;
  }
  return nibbles;
}

Array makeRandom(std::mt19937 &random) {
  constexpr std::array kTypes = {ElementType::I4, ElementType::I8,
                                 ElementType::F16, ElementType::F32};
  Array array{.address = 4096 + random() % 64,
              .type = kTypes[random() % 4],
              .rank = static_cast<unsigned>(random() % 4)};
  for (unsigned dim = 0; dim < array.rank; ++dim) {
    array.shape[dim] = static_cast<int64_t>(random() % 5);
    array.strides[dim] = static_cast<int64_t>(random() % 31) - 15;
  }
  return array;
}

TEST(Overlap, AgreesWithEnumeration) {
  std::mt19937 random(2);
  auto toOverlap = [](bool overlaps) {
    return overlaps ? Overlap::Yes : Overlap::No;
  };
  for (int trial = 0; trial < 20000; ++trial) {
    Array a = makeRandom(random);
    Array b = makeRandom(random);
    std::vector<int64_t> all = listNibbles(a);
    std::set<int64_t> distinct(all.begin(), all.end());
    bool shared = std::ranges::any_of(listNibbles(b), [&](int64_t nibble) {
      return distinct.contains(nibble);
    });
    ASSERT_EQ(findSelfOverlap(a), toOverlap(distinct.size() != all.size()))
        << trial;
    ASSERT_EQ(findOverlap(a, b), toOverlap(shared)) << trial;
  }
}

TEST(Overlap, SeparatesSlicesOfALargeMatrix) {
  constexpr int64_t kRows = 1 << 24, kPitch = 12288;
  Array left = makeArray(256, {kRows, 4096}, {kPitch, 1});
  EXPECT_EQ(
      findOverlap(left, makeArray(256 + 4 * 4096, {kRows, 4096}, {kPitch, 1})),
      Overlap::No);
  EXPECT_EQ(
      findOverlap(left, makeArray(256 + 4 * 4095, {kRows, 4096}, {kPitch, 1})),
      Overlap::Yes);
  EXPECT_EQ(findOverlap(makeArray(256, {kRows, 8}, {2 * kPitch, 1}),
                        makeArray(256 + 32, {kRows, 8}, {3 * kPitch, 1})),
            Overlap::No);
  EXPECT_EQ(
      findOverlap(makeArray(256, {kRows}, {2}), makeArray(260, {kRows}, {2})),
      Overlap::No);
}

TEST(Overlap, KeepsBuffersApart) {
  Array a = makeArray(0, {4});
  Array b = a;
  b.buffer = &b;
  EXPECT_EQ(findOverlap(a, b), Overlap::No);
}

TEST(Overlap, GivesUpOnAHardCase) {
  std::mt19937_64 random(3);
  std::vector<int64_t> strides(8);
  for (int64_t &stride : strides)
    stride = static_cast<int64_t>(random() >> 24);
  EXPECT_EQ(
      findSelfOverlap(makeArray(256, std::vector<int64_t>(8, 12), strides)),
      Overlap::Unknown);
}

} // namespace
} // namespace weft::test
