// Rewrites right PTX that ptxas is known to compile wrongly.

#ifndef WEFT_LIB_CONVERSION_TILETONVVM_PTXREPAIRS_H
#define WEFT_LIB_CONVERSION_TILETONVVM_PTXREPAIRS_H

#include "llvm/ADT/StringRef.h"

namespace weft::tile {

std::string repairPtx(llvm::StringRef ptx);

} // namespace weft::tile

#endif // WEFT_LIB_CONVERSION_TILETONVVM_PTXREPAIRS_H
