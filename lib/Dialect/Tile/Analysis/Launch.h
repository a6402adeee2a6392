// What passes record on a kernel about its launch, and the parameters that
// per-thread code needs.

#ifndef WEFT_LIB_DIALECT_TILE_ANALYSIS_LAUNCH_H
#define WEFT_LIB_DIALECT_TILE_ANALYSIS_LAUNCH_H

#include "Bundle/Bundle.h"
#include "weft/Dialect/Tile/IR/ScheduledOps.h"

namespace weft::tile {

/// Of a variant: the expression that selects it, that in words, and the name of
/// the kernel that it is a variant of.
inline constexpr llvm::StringLiteral kGuardAttr = "tile.guard";
inline constexpr llvm::StringLiteral kDescriptionAttr = "tile.description";
inline constexpr llvm::StringLiteral kVariantOfAttr = "tile.variant_of";
/// The number of threads that hold tiles.
inline constexpr llvm::StringLiteral kThreadsAttr = "tile.threads";
/// Three expressions.
inline constexpr llvm::StringLiteral kGridAttr = "tile.grid";
inline constexpr llvm::StringLiteral kSharedBytesAttr = "tile.shared_bytes";
/// On the loop in which a persistent block takes its tiles.
inline constexpr llvm::StringLiteral kWalkAttr = "tile.walk";

/// Reads `kThreadsAttr`, or reports that the kernel has not been planned.
mlir::FailureOr<int64_t> getTileThreads(KernelOp kernel);

struct KernelLaunch {
  /// All but the entry, code and features.
  Launch launch;
  /// The position in `launch.parameters` of each argument that is used, and of
  /// what each `tile.host_value` and bulk copy needs.
  llvm::DenseMap<mlir::Value, unsigned> argumentSlots;
  llvm::DenseMap<mlir::Operation *, unsigned> opSlots;
};

/// For a kernel in per-thread form; reports any other.
mlir::FailureOr<KernelLaunch> getKernelLaunch(KernelOp kernel);

} // namespace weft::tile

#endif // WEFT_LIB_DIALECT_TILE_ANALYSIS_LAUNCH_H
