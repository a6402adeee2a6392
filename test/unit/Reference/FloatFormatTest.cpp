// Compares the reference's floats with LLVM's, which it doesn't use.

#include "Reference/FloatFormat.h"

#include "llvm/ADT/APFloat.h"

#include <gtest/gtest.h>

#include <cmath>

namespace weft::reference {
namespace {

using llvm::APFloat;

const std::pair<ElementType, const llvm::fltSemantics *> kNarrowFormats[] = {
    {ElementType::F8E4M3, &APFloat::Float8E4M3FN()},
    {ElementType::F8E5M2, &APFloat::Float8E5M2()},
    {ElementType::F16, &APFloat::IEEEhalf()},
    {ElementType::BF16, &APFloat::BFloat()}};

bool isSame(double a, double b) {
  return std::isnan(a) ? std::isnan(b)
                       : a == b && std::signbit(a) == std::signbit(b);
}

TEST(FloatFormat, DecodesAndEncodesEveryCode) {
  for (auto [type, semantics] : kNarrowFormats) {
    const FloatFormat &format = FloatFormat::get(type);
    for (uint64_t bits = 0; bits >> format.getWidth() == 0; ++bits) {
      APFloat expected(*semantics, llvm::APInt(format.getWidth(), bits));
      ASSERT_TRUE(isSame(format.decode(bits), expected.convertToDouble()))
          << getName(type) << " " << bits;
      ASSERT_EQ(format.encode(format.decode(bits)), bits) << getName(type);
    }
  }
}

TEST(FloatFormat, RoundsAtAndAroundTies) {
  const std::pair<Rounding, llvm::RoundingMode> modes[] = {
      {Rounding::NearestEven, APFloat::rmNearestTiesToEven},
      {Rounding::Down, APFloat::rmTowardNegative},
      {Rounding::Up, APFloat::rmTowardPositive},
      {Rounding::TowardZero, APFloat::rmTowardZero},
      {Rounding::NearestAway, APFloat::rmNearestTiesToAway}};
  for (auto [type, semantics] : kNarrowFormats) {
    const FloatFormat &format = FloatFormat::get(type);
    std::vector<double> ties = {
        format.minSubnormal / 2, format.maxFinite * 4,
        format.maxFinite +
            std::ldexp(format.unitRoundoff, std::ilogb(format.maxFinite))};
    for (uint64_t bits = 0; bits < format.encode(format.maxFinite);
         bits += format.getWidth() == 8 ? 1 : 13)
      ties.push_back((format.decode(bits) + format.decode(bits + 1)) / 2);
    for (double tie : ties) {
      for (double value :
           {tie, -tie, std::nextafter(tie, 0), std::nextafter(tie, 1e300)}) {
        for (auto [mode, llvmMode] : modes) {
          APFloat expected(value);
          bool inexact = false;
          expected.convert(*semantics, llvmMode, &inexact);
          ASSERT_TRUE(
              isSame(format.round(value, mode), expected.convertToDouble()))
              << getName(type) << " " << value << " " << static_cast<int>(mode);
        }
      }
    }
  }
}

} // namespace
} // namespace weft::reference
