// Makes the bits of scalars and of random arrays.

#ifndef WEFT_TOOLS_RUN_VALUES_H
#define WEFT_TOOLS_RUN_VALUES_H

#include "Bundle/Array.h"
#include "weft/Support/Result.h"

namespace weft::run {

/// A float is rounded to nearest; a number that doesn't fit is an error.
Result<Scalar> parseScalar(std::string_view text, ElementType type);

/// Floats are uniform in [-1, 1]. Integers cover their type's range, up to that
/// of 8 bits. The values are the same on every host.
void fillRandom(std::span<char> bytes, ElementType type, uint64_t seed);

} // namespace weft::run

#endif // WEFT_TOOLS_RUN_VALUES_H
