// The steps that turn a per-thread kernel into a shader, in their order.

#ifndef WEFT_LIB_CONVERSION_TILETOSPIRV_STEPS_H
#define WEFT_LIB_CONVERSION_TILETOSPIRV_STEPS_H

#include "Dialect/Tile/Analysis/Launch.h"
#include "Target/Target.h"

#include "mlir/Dialect/SPIRV/IR/SPIRVOps.h"

namespace weft::tile::shader {

inline constexpr llvm::StringLiteral kEntryName = "main";

/// Of the type that a `tile.read` or `tile.write` moves.
inline int64_t getAccessBytes(mlir::Type type) {
  auto words = mlir::dyn_cast<mlir::VectorType>(type);
  return words ? 4 * words.getNumElements() : type.getIntOrFloatBitWidth() / 8;
}

/// Reports the first op that the later steps can't lower.
mlir::LogicalResult checkKernel(KernelOp kernel, const Target &target);

/// Takes arithmetic out of the addresses in loops.
void simplifyAddresses(KernelOp kernel);

/// Puts back into loops what is cheaper to compute again than to keep.
void recomputeInvariants(KernelOp kernel);

/// Replaces tile ops and the uses of arguments by accesses to variables, which
/// it declares in `shader`.
void lowerThreadOps(KernelOp kernel, const KernelLaunch &launch,
                    mlir::spirv::ModuleOp shader);

/// Leaves only `spirv` and `scf` ops, on SPIR-V's types.
mlir::LogicalResult lowerArithmetic(mlir::spirv::FuncOp function);

void lowerControlFlow(mlir::spirv::FuncOp function);

/// Keeps the meaning that a finished shader has under the older memory model.
void adoptVulkanMemoryModel(mlir::spirv::ModuleOp shader);

/// Declares the version, and the capabilities and extensions in use.
void declareRequirements(mlir::spirv::ModuleOp shader, const Target &target);

/// All that `declareRequirements` can declare.
mlir::spirv::VerCapExtAttr getWidestRequirements(mlir::MLIRContext *context);

} // namespace weft::tile::shader

#endif // WEFT_LIB_CONVERSION_TILETOSPIRV_STEPS_H
