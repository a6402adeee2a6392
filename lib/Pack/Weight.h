// A quantized weight, as plain values that own no memory.
//
// Stored row `r` of column `n` is worth `(code - zeros[g][n]) * scales[g][n]`,
// where `g = r / groupSize`. It is the weight's row `permutation[r]`, or none
// if that is -1. Without a permutation it is row `r`.

#ifndef WEFT_LIB_PACK_WEIGHT_H
#define WEFT_LIB_PACK_WEIGHT_H

#include "Bundle/Array.h"
#include "Pack/Format.h"

namespace weft::pack {

struct Weight {
  /// In the order in which kernels take them.
  enum Part : uint8_t { Codes, Scales, Zeros, Permutation };
  static constexpr auto kPartNames = std::to_array<std::string_view>(
      {"codes", "scales", "zeros", "permutation"});

  /// Whether the parts have the types and shapes that the format needs.
  Status check() const;
  /// The codes as a kernel takes them. It points into `format`.
  Array getPackedCodes() const;

  Format format;
  /// The codes are a vector of bytes. The last two may be absent.
  std::array<std::optional<Array>, kPartNames.size()> parts;
};

} // namespace weft::pack

#endif // WEFT_LIB_PACK_WEIGHT_H
