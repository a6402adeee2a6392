// A swizzle: a permutation of offsets that XORs one field of bits into another.
//
// `swizzle(3,4,3)` keeps 4 low bits, and XORs bits 7-9 into bits 4-6:
//
//   offset   ... yyy zzz xxxx
//   result   ... yyy www xxxx    where www = zzz ^ yyy
//
// A negative shift XORs the lower field into the upper one.

#ifndef WEFT_LAYOUT_SWIZZLE_H
#define WEFT_LAYOUT_SWIZZLE_H

#include "weft/Support/Result.h"

#include <cstdint>
#include <string>

namespace weft {

/// A plain value, and its own inverse. It has no unit: it acts on whatever the
/// offsets count.
class Swizzle {
public:
  /// The identity, `swizzle(0,0,0)`.
  Swizzle() = default;

  /// Two fields of `bits` bits, the lower starting at bit `base`, `|shift|`
  /// apart. They may not overlap or reach the sign bit. Every swizzle of no
  /// bits is `swizzle(0,0,0)`.
  static Result<Swizzle> get(int bits, int base, int shift);

  int bits() const { return fieldBits; }
  int base() const { return baseBits; }
  int shift() const { return distance; }
  bool isIdentity() const { return fieldBits == 0; }

  /// The bits that are read, and the bits that they flip.
  int64_t sourceMask() const { return fieldAt(distance > 0 ? distance : 0); }
  int64_t targetMask() const { return fieldAt(distance < 0 ? -distance : 0); }

  int64_t operator()(int64_t offset) const {
    int64_t source = offset & sourceMask();
    return offset ^ (distance > 0 ? source >> distance : source << -distance);
  }

  std::string str() const;
  bool operator==(const Swizzle &) const = default;

private:
  int64_t fieldAt(int aboveBase) const {
    return ((int64_t{1} << fieldBits) - 1) << (baseBits + aboveBase);
  }

  int fieldBits = 0;
  int baseBits = 0;
  int distance = 0;
};

} // namespace weft

#endif // WEFT_LAYOUT_SWIZZLE_H
