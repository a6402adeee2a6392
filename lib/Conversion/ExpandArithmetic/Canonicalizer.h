// Upstream's canonicalization, less the patterns that change results.

#ifndef WEFT_LIB_CONVERSION_EXPANDARITHMETIC_CANONICALIZER_H
#define WEFT_LIB_CONVERSION_EXPANDARITHMETIC_CANONICALIZER_H

#include "mlir/Pass/Pass.h"

namespace weft::tile {

/// The patterns' debug names, as `FrozenRewritePatternSet` takes them.
llvm::ArrayRef<std::string> getUnsoundPatterns();

std::unique_ptr<mlir::Pass> createSoundCanonicalizer();

} // namespace weft::tile

#endif // WEFT_LIB_CONVERSION_EXPANDARITHMETIC_CANONICALIZER_H
