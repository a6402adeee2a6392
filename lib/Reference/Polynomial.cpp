#include "Reference/Polynomial.h"

namespace weft::reference {

Polynomial Polynomial::get(const Real &x) {
  double magnitude = std::isfinite(x.getReach()) ? x.getReach() : 0;
  return {x.value, magnitude, x.getRadius(), std::max(magnitude, 1.0),
          x.isExactInteger()};
}

Polynomial Polynomial::operator+(const Polynomial &other) const {
  return {sum + other.sum,
          magnitude + other.magnitude,
          drift + other.drift,
          ceiling + other.ceiling,
          integral && other.integral,
          hasProducts || other.hasProducts};
}

Polynomial Polynomial::operator*(const Polynomial &other) const {
  return {sum * other.sum,
          magnitude * other.magnitude,
          drift * other.magnitude + magnitude * other.drift,
          ceiling * other.ceiling,
          integral && other.integral,
          true};
}

Polynomial Polynomial::operator-() const {
  Polynomial negated = *this;
  negated.sum = -sum;
  return negated;
}

Real Polynomial::bound(double value, int64_t roundings,
                       const FloatFormat &format, bool mayFlush) const {
  double peak = hasProducts ? ceiling : magnitude;
  if (integral && peak * format.unitRoundoff <= 1)
    return Real::exact(value);
  // The second unit is for this file's own arithmetic.
  double growth = std::expm1(roundings * (format.unitRoundoff + 0x1p-52));
  if (!std::isfinite(drift) || !(peak * (1 + growth) <= format.maxFinite))
    return Real::unbounded(value);
  // An infinity may meet a product that has underflowed, or not.
  if (!std::isfinite(sum))
    return hasProducts ? Real::unbounded(value) : Real::exact(sum);

  // A sum that underflows is exact, unless it or an operand is flushed.
  double underflow = mayFlush      ? 3 * format.minNormal
                     : hasProducts ? format.minSubnormal
                                   : 0;
  if (magnitude == 0)
    underflow = 0;
  double error =
      drift + growth * magnitude +
      roundings * underflow * (1 + growth) * (hasProducts ? peak : 1);
  Real result{value, sum - error, sum + error};
  // Terms of one sign can't round to the other.
  if (sum == magnitude && drift == 0)
    result.low = std::max(result.low, 0.0);
  return cover(result, Real::exact(value));
}

} // namespace weft::reference
