// What a caller of raw code needs to know, as JSON.

#ifndef WEFT_LIB_COMPILER_REFLECTION_H
#define WEFT_LIB_COMPILER_REFLECTION_H

#include "Bundle/Bundle.h"

namespace weft {

/// For a bundle of one kernel with one variant of one launch.
std::string getReflection(const Bundle &bundle);

} // namespace weft

#endif // WEFT_LIB_COMPILER_REFLECTION_H
