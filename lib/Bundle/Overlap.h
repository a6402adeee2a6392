// Decides whether strided views share memory.

#ifndef WEFT_LIB_BUNDLE_OVERLAP_H
#define WEFT_LIB_BUNDLE_OVERLAP_H

#include "Bundle/Array.h"

namespace weft {

/// The question is NP-hard in general, so the search gives up with `Unknown`
/// after a fixed amount of work.
enum class Overlap : uint8_t { No, Yes, Unknown };

/// Whether an element of `a` shares a bit with one of `b`. Both have spans.
Overlap findOverlap(const Array &a, const Array &b);

/// Whether two indices of `array` name one element. It has a span.
Overlap findSelfOverlap(const Array &array);

} // namespace weft

#endif // WEFT_LIB_BUNDLE_OVERLAP_H
