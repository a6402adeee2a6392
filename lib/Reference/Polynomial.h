// Bounds a sum of products that a device may evaluate in any order.
//
// If each term is rounded at most d times on its way to the result, the error
// is within (1 + u)^d - 1 times the result of the same ops on magnitudes.

#ifndef WEFT_LIB_REFERENCE_POLYNOMIAL_H
#define WEFT_LIB_REFERENCE_POLYNOMIAL_H

#include "Reference/Element.h"

namespace weft::reference {

struct Polynomial {
  static Polynomial get(const Real &x);

  Polynomial operator+(const Polynomial &other) const;
  Polynomial operator*(const Polynomial &other) const;
  Polynomial operator-() const;

  /// What a device may give; `value` is the result of one order.
  Real bound(double value, int64_t roundings, const FloatFormat &format,
             bool mayFlush) const;

  /// With no rounding but a double's.
  double sum = 0;
  /// Of the finite terms.
  double magnitude = 0;
  /// How far inexact operands may move the sum.
  double drift = 0;
  /// The magnitude, had every operand at least 1: no partial result is larger,
  /// nor is any factor that multiplies one.
  double ceiling = 0;
  /// Every operand is an exact integer.
  bool integral = true;
  bool hasProducts = false;
};

} // namespace weft::reference

#endif // WEFT_LIB_REFERENCE_POLYNOMIAL_H
