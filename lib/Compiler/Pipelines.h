// The order of the passes.

#ifndef WEFT_LIB_COMPILER_PIPELINES_H
#define WEFT_LIB_COMPILER_PIPELINES_H

#include "mlir/Pass/PassManager.h"

namespace weft {

/// From portable kernels to their guarded variants.
void addVariantPasses(mlir::OpPassManager &passes, llvm::StringRef target);

/// From those to tile IR with every choice written in.
void addSchedulePasses(mlir::OpPassManager &passes);

/// From that to per-thread code that either back end takes.
void addThreadPasses(mlir::OpPassManager &passes);

} // namespace weft

#endif // WEFT_LIB_COMPILER_PIPELINES_H
