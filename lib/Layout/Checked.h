// 64-bit arithmetic that reports overflow.

#ifndef WEFT_LAYOUT_CHECKED_H
#define WEFT_LAYOUT_CHECKED_H

#include <cstdint>
#include <optional>

namespace weft {

/// Wide enough for any product of two 64-bit values.
using WideInt = __int128;

/// `value`, unless it or its negation overflows 64 bits.
inline std::optional<int64_t> narrowTo64(WideInt value) {
  if (value > INT64_MAX || value < -INT64_MAX)
    return std::nullopt;
  return static_cast<int64_t>(value);
}

/// `divisor` must be positive.
inline WideInt divideRoundingUp(WideInt dividend, WideInt divisor) {
  return dividend / divisor + (dividend % divisor > 0 ? 1 : 0);
}

} // namespace weft

#endif // WEFT_LAYOUT_CHECKED_H
