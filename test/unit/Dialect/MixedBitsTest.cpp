// Every operation, on every pair of three-bit values.

#include "Dialect/Tile/Analysis/MixedBits.h"

#include <gtest/gtest.h>

#include <vector>

namespace weft::tile {
namespace {

using Bits = MixedBits<int64_t>;

struct Sample {
  int64_t constant;
  int64_t mask;
  int64_t dynamic;

  int64_t value() const { return constant + dynamic; }
  std::optional<Bits> tryBits() const {
    llvm::KnownBits known(32);
    known.Zero = ~llvm::APInt(32, mask);
    return Bits::sum(constant, dynamic, known);
  }
  Bits bits() const {
    std::optional<Bits> result = tryBits();
    if (!result)
      throw std::runtime_error("the sum was refused");
    return *result;
  }
};

/// Each bit is a static 0 or 1, or a dynamic 0 or 1.
std::vector<Sample> listSamples() {
  std::vector<Sample> samples;
  for (int64_t mask = 0; mask < 8; ++mask)
    for (int64_t value = 0; value < 8; ++value)
      samples.push_back({value & ~mask, mask, value & mask});
  return samples;
}

/// Static bits must be exactly those on which all run-time values agree.
template <typename Operation>
void expectExact(const Bits &result, const Sample &a, const Sample &b,
                 Operation operation) {
  int64_t value = operation(a.value(), b.value());
  int64_t varying = 0;
  for (int64_t x = 0; x < 8; ++x)
    for (int64_t y = 0; y < 8; ++y)
      varying |= value ^ operation(a.constant | (x & a.mask),
                                   b.constant | (y & b.mask));
  EXPECT_EQ(
      std::tuple(result.staticBits(), result.dynamicMask(), result.dynamic()),
      std::tuple(value & ~varying, varying, value & varying))
      << a.value() << " under mask " << a.mask << ", and " << b.value()
      << " under mask " << b.mask;
}

template <typename Operation>
void checkAllPairs(Operation operation) {
  for (const Sample &a : listSamples())
    for (const Sample &b : listSamples())
      expectExact(operation(a.bits(), b.bits()), a, b, operation);
}

TEST(MixedBits, And) { checkAllPairs(std::bit_and<>()); }
TEST(MixedBits, Or) { checkAllPairs(std::bit_or<>()); }
TEST(MixedBits, Xor) { checkAllPairs(std::bit_xor<>()); }

TEST(MixedBits, Shifts) {
  for (const Sample &a : listSamples())
    for (unsigned count = 0; count <= 4; ++count) {
      Sample b{count, 0, 0};
      expectExact(a.bits() << count, a, b,
                  [](int64_t x, int64_t y) { return x << y; });
      expectExact(a.bits() >> count, a, b,
                  [](int64_t x, int64_t y) { return x >> y; });
    }
}

TEST(MixedBits, AddsUnlessABitMightCarry) {
  for (const Sample &a : listSamples())
    for (const Sample &b : listSamples()) {
      std::optional<Bits> sum = add(a.bits(), b.bits());
      ASSERT_EQ(sum.has_value(),
                ((a.constant | a.mask) & (b.constant | b.mask)) == 0);
      if (sum)
        expectExact(*sum, a, b, std::plus<>());
    }
}

TEST(MixedBits, SplitsASumUnlessABitMightCarry) {
  for (int64_t constant = 0; constant < 8; ++constant)
    for (int64_t mask = 0; mask < 8; ++mask)
      EXPECT_EQ((Sample{constant, mask, mask}.tryBits().has_value()),
                (constant & mask) == 0);
}

} // namespace
} // namespace weft::tile
