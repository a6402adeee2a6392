// Moves a weight's integer codes into and out of an interleave.

#ifndef WEFT_LIB_PACK_CODES_H
#define WEFT_LIB_PACK_CODES_H

#include "Bundle/Array.h"

namespace weft::pack {

// Both arrays are on the host, and have one shape: [K, N] or [E, K, N].
// `packed` holds i4 or i8 and has a packing. `codes` has any strides.

/// `codes` holds i8, or u8 from which half the range is taken off. Fails on one
/// that doesn't fit. The elements that round storage up become logical zeros.
Status packCodes(const Array &codes, const Array &packed);

/// `codes` holds i8.
Status unpackCodes(const Array &packed, const Array &codes);

} // namespace weft::pack

#endif // WEFT_LIB_PACK_CODES_H
