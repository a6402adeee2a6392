#include "Scalars.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace weft::python {

/// Rounds once, to nearest even, to a 16-bit float with `fractionBits`.
static uint64_t encodeHalf(double value, int fractionBits) {
  int bias = (1 << (14 - fractionBits)) - 1;
  int64_t infinity = int64_t{2 * bias + 1} << fractionBits;
  if (std::isnan(value))
    return INT16_MAX;
  int64_t bits = infinity;
  if (std::isfinite(value)) {
    int exponent = std::max(std::ilogb(value), 1 - bias);
    // The leading one of a normal number carries into the exponent's field.
    bits = (int64_t{exponent + bias - 1} << fractionBits) +
           std::llrint(std::ldexp(std::abs(value), fractionBits - exponent));
  }
  return std::min(bits, infinity) | (std::signbit(value) ? 0x8000 : 0);
}

static uint64_t encodeFloat(double value, ElementType type) {
  if (type == ElementType::F64)
    return std::bit_cast<uint64_t>(value);
  if (type == ElementType::F32)
    return std::bit_cast<uint32_t>(static_cast<float>(value));
  return encodeHalf(value, type == ElementType::F16 ? 10 : 7);
}

Result<Scalar> convertNumber(nb::handle number, ElementType type) {
  Scalar scalar{.type = type};
  bool fits = true;
  if (isFloat(type)) {
    scalar.bits = encodeFloat(PyFloat_AsDouble(number.ptr()), type);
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
