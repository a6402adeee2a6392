// Edits to a list of a distribution's digits.

#ifndef WEFT_LIB_LAYOUT_DIGITS_H
#define WEFT_LIB_LAYOUT_DIGITS_H

#include "weft/Layout/Distribution.h"

namespace weft {

/// Drops unit digits and merges neighbours, so that equal maps compare equal.
Distribution::Digits canonicalize(const Distribution::Digits &digits);

/// Splits the digit of `dim` that straddles the coordinate `at`, if any. False
/// if `at` is no place value of a radix that has those digits.
bool cutAt(Distribution::Digits &digits, int dim, int64_t at);

} // namespace weft

#endif // WEFT_LIB_LAYOUT_DIGITS_H
