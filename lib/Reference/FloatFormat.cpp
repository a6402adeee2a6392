#include "Reference/FloatFormat.h"

#include <algorithm>
#include <bit>
#include <cassert>
#include <cmath>

namespace weft::reference {
namespace {

constexpr unsigned kDoublePrecision = 53;
constexpr unsigned kDoubleFractionBits = 52;
constexpr int kDoubleBias = 1023;
constexpr uint64_t kDoubleInfinity = uint64_t{0x7FF} << kDoubleFractionBits;

constexpr uint64_t lowBits(unsigned count) {
  return (uint64_t{1} << count) - 1;
}

double roundToInteger(double value, Rounding mode) {
  switch (mode) {
  case Rounding::Down:
    return std::floor(value);
  case Rounding::Up:
    return std::ceil(value);
  case Rounding::TowardZero:
    return std::trunc(value);
  case Rounding::NearestAway:
    return std::round(value);
  case Rounding::NearestEven:
    break;
  }
  return std::nearbyint(value);
}

} // namespace

// A format without infinities uses its last exponent for numbers too, and keeps
// only the pattern of all ones for NaN.
FloatFormat::FloatFormat(unsigned exponentBits, unsigned precision,
                         bool hasInfinity)
    : exponentBits(exponentBits), precision(precision),
      hasInfinity(hasInfinity), bias((1 << (exponentBits - 1)) - 1),
      unitRoundoff(std::ldexp(1.0, -static_cast<int>(precision))),
      minNormal(std::ldexp(1.0, 1 - bias)),
      minSubnormal(minNormal * (2 * unitRoundoff)),
      maxFinite(hasInfinity ? std::ldexp(2 - 2 * unitRoundoff, bias)
                            : std::ldexp(2 - 4 * unitRoundoff, bias + 1)) {}

const FloatFormat &FloatFormat::get(ElementType type) {
  static const FloatFormat formats[] = {{4, 4, false}, {5, 3, true},
                                        {5, 11, true}, {8, 8, true},
                                        {8, 24, true}, {11, 53, true}};
  assert(type >= ElementType::F8E4M3 && type <= ElementType::F64);
  return formats[static_cast<int>(type) -
                 static_cast<int>(ElementType::F8E4M3)];
}

double FloatFormat::decode(uint64_t bits) const {
  if (precision == kDoublePrecision)
    return std::bit_cast<double>(bits);
  unsigned fractionBits = precision - 1;
  uint64_t fraction = bits & lowBits(fractionBits);
  uint64_t exponent = (bits >> fractionBits) & lowBits(exponentBits);
  uint64_t sign = (bits >> (getWidth() - 1)) << 63;

  uint64_t magnitude = fraction << (kDoublePrecision - precision);
  if (exponent == 0)
    magnitude = std::bit_cast<uint64_t>(fraction * minSubnormal);
  else if (exponent == lowBits(exponentBits) &&
           (hasInfinity || fraction == lowBits(fractionBits)))
    magnitude |= kDoubleInfinity;
  else
    magnitude |= (exponent + kDoubleBias - bias) << kDoubleFractionBits;
  return std::bit_cast<double>(sign | magnitude);
}

uint64_t FloatFormat::encode(double value) const {
  auto bits = std::bit_cast<uint64_t>(value);
  if (precision == kDoublePrecision)
    return bits;
  unsigned fractionBits = precision - 1;
  uint64_t sign = (bits >> 63) << (getWidth() - 1);
  if (std::abs(value) < minNormal)
    return sign | static_cast<uint64_t>(std::abs(value) / minSubnormal);

  uint64_t fraction =
      (bits & lowBits(kDoubleFractionBits)) >> (kDoublePrecision - precision);
  uint64_t exponent = lowBits(exponentBits);
  if (std::isfinite(value))
    exponent = std::ilogb(value) + bias;
  else if (!hasInfinity)
    fraction = lowBits(fractionBits);
  else if (std::isnan(value) && fraction == 0)
    fraction = uint64_t{1} << (fractionBits - 1);
  return sign | exponent << fractionBits | fraction;
}

double FloatFormat::roundIgnoringOverflow(double value, Rounding mode) const {
  if (mode == Rounding::NearestEven && std::abs(value) >= minNormal) {
    // A carry out of the fraction rightly moves on to the next exponent.
    unsigned dropped = kDoublePrecision - precision;
    auto bits = std::bit_cast<uint64_t>(value);
    bits += lowBits(dropped - 1) + ((bits >> dropped) & 1);
    return std::bit_cast<double>(bits & ~lowBits(dropped));
  }
  double spacing =
      std::max(std::ldexp(2 * unitRoundoff, std::ilogb(value)), minSubnormal);
  return roundToInteger(value / spacing, mode) * spacing;
}

double FloatFormat::round(double value, Rounding mode) const {
  if (precision == kDoublePrecision || value == 0 || std::isnan(value))
    return value;
  double rounded =
      std::isinf(value) ? value : roundIgnoringOverflow(value, mode);
  if (std::abs(rounded) <= maxFinite)
    return rounded;
  bool inwards = mode == Rounding::TowardZero ||
                 mode == (value > 0 ? Rounding::Down : Rounding::Up);
  if (inwards && std::isfinite(value))
    return std::copysign(maxFinite, value);
  return std::copysign(hasInfinity ? INFINITY : NAN, value);
}

} // namespace weft::reference
