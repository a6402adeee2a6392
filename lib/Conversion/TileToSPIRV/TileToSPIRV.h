// The Vulkan back end: per-thread kernels to SPIR-V.

#ifndef WEFT_LIB_CONVERSION_TILETOSPIRV_TILETOSPIRV_H
#define WEFT_LIB_CONVERSION_TILETOSPIRV_TILETOSPIRV_H

#include "Bundle/Bundle.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace weft::tile {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "Conversion/TileToSPIRV/Passes.h.inc"

/// Fills in the entry, code and features of `launch` from `lowered`, which
/// holds one shader that `--convert-tile-to-spirv` made.
mlir::LogicalResult emitSpirv(mlir::ModuleOp lowered, Launch &launch);

} // namespace weft::tile

#endif // WEFT_LIB_CONVERSION_TILETOSPIRV_TILETOSPIRV_H
