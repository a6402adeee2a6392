#include "weft/Layout/Swizzle.h"

#include <cstdlib>

namespace weft {

static std::string spell(int bits, int base, int shift) {
  return "swizzle(" + std::to_string(bits) + "," + std::to_string(base) + "," +
         std::to_string(shift) + ")";
}

Result<Swizzle> Swizzle::get(int bits, int base, int shift) {
  constexpr int64_t offsetBits = 63;
  int64_t gap = std::abs(int64_t{shift});
  if (bits < 0 || base < 0)
    return makeError(spell(bits, base, shift),
                     " needs bits and a base of at least 0");
  if (gap < bits)
    return makeError(spell(bits, base, shift), " has fields that overlap; ",
                     "shift by at least ", bits, " either way");
  if (int64_t top = gap + bits + base; top > offsetBits)
    return makeError(spell(bits, base, shift), " spans ", top,
                     " bits, but an offset has ", offsetBits);
  Swizzle swizzle;
  if (bits > 0) {
    swizzle.fieldBits = bits;
    swizzle.baseBits = base;
    swizzle.distance = shift;
  }
  return swizzle;
}

std::string Swizzle::str() const { return spell(bits(), base(), shift()); }

} // namespace weft
