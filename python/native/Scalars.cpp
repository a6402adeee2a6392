#include "Scalars.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace weft::python {

/// Rounds once, to nearest even, to a float of 8 or 16 bits.
static uint64_t encodeNarrow(double value, ElementType type, int fractionBits) {
  int width = static_cast<int>(getBitWidth(type));
  int bias = (1 << (width - 2 - fractionBits)) - 1;
  int64_t sign = int64_t{1} << (width - 1);
  int64_t nan = sign - 1;
  if (std::isnan(value))
    return nan;
  // f8E4M3 has no infinity, and finite values up to its NaN.
  int64_t overflow =
      type == ElementType::F8E4M3 ? nan : int64_t{2 * bias + 1} << fractionBits;
  int64_t bits = overflow;
  if (std::isfinite(value)) {
    int exponent = std::max(std::ilogb(value), 1 - bias);
    // The leading one of a normal number carries into the exponent's field.
    bits = (int64_t{exponent + bias - 1} << fractionBits) +
           std::llrint(std::ldexp(std::abs(value), fractionBits - exponent));
  }
  return std::min(bits, overflow) | (std::signbit(value) ? sign : 0);
}

/// Gives nothing for a type that is no float.
static std::optional<uint64_t> encodeFloat(double value, ElementType type) {
  switch (type) {
  case ElementType::F64:
    return std::bit_cast<uint64_t>(value);
  case ElementType::F32:
    return std::bit_cast<uint32_t>(static_cast<float>(value));
  case ElementType::F16:
    return encodeNarrow(value, type, 10);
  case ElementType::BF16:
    return encodeNarrow(value, type, 7);
  case ElementType::F8E4M3:
    return encodeNarrow(value, type, 3);
  case ElementType::F8E5M2:
    return encodeNarrow(value, type, 2);
  default:
    return std::nullopt;
  }
}

Result<Scalar> convertNumber(nb::handle number, ElementType type) {
  Scalar scalar{.type = type};
  bool fits = true;
  if (isFloat(type)) {
    std::optional<uint64_t> bits =
        encodeFloat(PyFloat_AsDouble(number.ptr()), type);
    fits = bits.has_value();
    scalar.bits = bits.value_or(0);
  } else if (PyFloat_Check(number.ptr())) {
    return makeError("must be an integer (", getName(type),
                     "), but is a float");
  } else if (type == ElementType::U64) {
    scalar.bits = PyLong_AsUnsignedLongLong(number.ptr());
  } else {
    int64_t value = PyLong_AsLongLong(number.ptr());
    scalar.bits = value;
    fits = scalar.getInteger() == value;
  }
  if (fits && !PyErr_Occurred())
    return scalar;
  PyErr_Clear();
  return makeError("is outside the range of ", getName(type));
}

} // namespace weft::python
