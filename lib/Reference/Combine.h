// `tile.reduce` and `tile.scan`, with bounds for any order of combining.

#ifndef WEFT_LIB_REFERENCE_COMBINE_H
#define WEFT_LIB_REFERENCE_COMBINE_H

#include "Reference/Frame.h"

namespace weft::reference {

void runCombiner(Frame &frame, const Instruction &op);

} // namespace weft::reference

#endif // WEFT_LIB_REFERENCE_COMBINE_H
