// An integer some of whose bits are known at compile time.
//
// Thread t reads row 8 + t of a buffer with 16-byte rows, under a swizzle that
// XORs bit 7 into bit 4:
//
//   offset = 128 + 16 t      static 1000 0000    dynamic 0ddd 0000
//   bit    = offset >> 3 & 16       0001 0000            0000 0000
//   offset ^ bit                    1000 0000            0ddd 0000, flipped
//
// The static part becomes an instruction's immediate, and the dynamic part is
// the same for every access that flips the same bits.

#ifndef WEFT_LIB_DIALECT_TILE_ANALYSIS_MIXEDBITS_H
#define WEFT_LIB_DIALECT_TILE_ANALYSIS_MIXEDBITS_H

#include "llvm/Support/KnownBits.h"

#include <cstdint>
#include <optional>

namespace weft::tile {

/// The value is `staticBits() | dynamic()`, and `dynamic()` has no bit outside
/// `dynamicMask()`. `Dynamic` is an integer, or something that builds IR for
/// one.
template <typename Dynamic>
class MixedBits {
public:
  /// `constant + dynamic`, if what is known of `dynamic` rules out a carry.
  static std::optional<MixedBits> sum(int64_t constant, Dynamic dynamic,
                                      const llvm::KnownBits &dynamicBits) {
    llvm::APInt bits(dynamicBits.getBitWidth(), constant, /*isSigned=*/true,
                     /*implicitTrunc=*/true);
    if (!bits.isSubsetOf(dynamicBits.Zero))
      return std::nullopt;
    llvm::KnownBits known(bits.getBitWidth());
    known.One = bits;
    known.Zero = dynamicBits.Zero & ~bits;
    return MixedBits(known, dynamic);
  }

  int64_t staticBits() const { return known.One.getSExtValue(); }
  int64_t dynamicMask() const {
    return (~(known.Zero | known.One)).getSExtValue();
  }
  const Dynamic &dynamic() const { return rest; }

  friend MixedBits operator&(const MixedBits &a, const MixedBits &b) {
    return {a.known & b.known,
            (a.rest & b.rest) | (a.rest & (b.staticBits() & a.dynamicMask())) |
                (b.rest & (a.staticBits() & b.dynamicMask()))};
  }
  friend MixedBits operator|(const MixedBits &a, const MixedBits &b) {
    MixedBits result(a.known | b.known, a.rest | b.rest);
    if (result.staticBits() & (a.dynamicMask() | b.dynamicMask()))
      result.rest = result.rest & result.dynamicMask();
    return result;
  }
  friend MixedBits operator^(const MixedBits &a, const MixedBits &b) {
    MixedBits result(a.known ^ b.known, a.rest ^ b.rest);
    result.rest = result.rest ^
                  ((a.staticBits() ^ b.staticBits()) & result.dynamicMask());
    return result;
  }
  friend MixedBits operator<<(const MixedBits &a, unsigned count) {
    llvm::KnownBits known = a.known;
    known <<= count;
    known.Zero.setLowBits(count);
    return {known, a.rest << count};
  }
  /// Shifts zeros in.
  friend MixedBits operator>>(const MixedBits &a, unsigned count) {
    llvm::KnownBits known = a.known;
    known >>= count;
    known.Zero.setHighBits(count);
    return {known, a.rest >> count};
  }
  /// Nothing if some bit might carry.
  friend std::optional<MixedBits> add(const MixedBits &a, const MixedBits &b) {
    if (!llvm::KnownBits::haveNoCommonBitsSet(a.known, b.known))
      return std::nullopt;
    return a | b;
  }

private:
  MixedBits(llvm::KnownBits bits, Dynamic dynamic)
      : known(std::move(bits)), rest(dynamic) {
    if (dynamicMask() == 0)
      rest = Dynamic(0);
  }

  llvm::KnownBits known;
  Dynamic rest;
};

} // namespace weft::tile

#endif // WEFT_LIB_DIALECT_TILE_ANALYSIS_MIXEDBITS_H
