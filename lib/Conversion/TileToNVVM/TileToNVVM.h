// The NVIDIA back end: per-thread kernels to NVVM, LLVM IR and PTX.

#ifndef WEFT_LIB_CONVERSION_TILETONVVM_TILETONVVM_H
#define WEFT_LIB_CONVERSION_TILETONVVM_TILETONVVM_H

#include "Bundle/Bundle.h"
#include "Target/Target.h"

#include "mlir/Pass/Pass.h"

namespace weft::tile {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "Conversion/TileToNVVM/Passes.h.inc"

/// Registers what the conversion and `emitNvidia` need.
void registerNVVMBackEnd(mlir::DialectRegistry &registry);

enum class NvidiaCode : uint8_t { Ptx, LlvmIr };

/// Fills in the entry and code of `launch` from `lowered`, which holds one
/// kernel that `--convert-tile-to-nvvm` made.
mlir::LogicalResult emitNvidia(mlir::ModuleOp lowered, const Target &target,
                               NvidiaCode code, Launch &launch);

} // namespace weft::tile

#endif // WEFT_LIB_CONVERSION_TILETONVVM_TILETONVVM_H
