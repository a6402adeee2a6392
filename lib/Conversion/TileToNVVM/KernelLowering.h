// Replaces the tile ops in one kernel's body by NVVM, LLVM and `arith` ops.

#ifndef WEFT_LIB_CONVERSION_TILETONVVM_KERNELLOWERING_H
#define WEFT_LIB_CONVERSION_TILETONVVM_KERNELLOWERING_H

#include "Dialect/Tile/Analysis/Host/Launch.h"
#include "Dialect/Tile/Utils/Int.h"
#include "weft/Dialect/Tile/IR/ThreadOps.h"

#include "mlir/Dialect/LLVMIR/NVVMDialect.h"

namespace weft::tile {

inline constexpr llvm::StringLiteral kSharedSymbol = "shared_memory";
inline constexpr unsigned kGlobalSpace = 1;
inline constexpr unsigned kSharedSpace = 3;

struct KernelLowering {
  KernelLowering(KernelLaunch launch, mlir::LLVM::LLVMFuncOp function,
                 int64_t tileThreads)
      : launch(std::move(launch)), function(function), tileThreads(tileThreads),
        builder(function.getLoc(), function.getContext()) {}

  mlir::Value getI32(int64_t number) { return Int(number).asI32(builder); }
  Int getInt(mlir::Value value) { return {builder, value}; }
  Int getThreadId();
  /// The parameter that `op` needs.
  mlir::Value getParameter(mlir::Operation *op) {
    return function.getArgument(launch.opSlots.at(op));
  }

  /// `pointer` plus `index` values of type `unit`, or bytes.
  mlir::Value advance(mlir::Value pointer, const Int &index,
                      mlir::Type unit = {});
  mlir::Value getSharedPointer(int64_t offset);
  /// The address that `tile.read` means, for values of type `bits`.
  mlir::Value getPointer(mlir::Value memory, mlir::Value address,
                         mlir::Type bits);

  /// Builds `body` under a condition.
  void when(const Int &condition, llvm::function_ref<void()> body);
  /// Emits PTX that NVVM has no op for, and returns its outputs.
  llvm::SmallVector<mlir::Value> emitAsm(llvm::StringRef text,
                                         llvm::StringRef constraints,
                                         mlir::TypeRange outputs,
                                         mlir::ValueRange inputs);

  /// An `i32` that starts as 0. It must be made in the entry block to become a
  /// register.
  mlir::Value makeVariable();
  void awaitPhase(mlir::Value barrier, const Int &parity);
  /// Orders this thread's accesses to shared memory with those of wgmma and
  /// TMA.
  void fenceAsyncProxy();

  /// The blocks in this one's cluster.
  Int getClusterBlocks();
  /// Where `pointer`, into this block's shared memory, is in another's.
  mlir::Value mapToBlock(mlir::Value pointer, const Int &block);

  /// One thread's place in a pipe's ring; each is an `i32` variable.
  struct PipeCursor {
    mlir::Value stage;
    mlir::Value parity;
    mlir::Value oldest;
    mlir::Value held;
  };

  KernelLaunch launch;
  mlir::LLVM::LLVMFuncOp function;
  int64_t tileThreads;
  mlir::ImplicitLocOpBuilder builder;
  llvm::DenseMap<mlir::Value, mlir::Value> pointers;
  llvm::DenseMap<mlir::Value, PipeCursor> cursors;
  /// Shared memory's address, for the descriptors in and under each block.
  llvm::DenseMap<mlir::Block *, mlir::Value> descriptorBases;
  /// Those that wait for the last of their chain, to be lowered with it.
  llvm::SmallVector<ThreadGroupMmaOp> chainedIssues;
  /// For an op that one thread issues in a producer of many: whether this
  /// thread is in the producer's first warp.
  llvm::DenseMap<mlir::Operation *, mlir::Value> leadWarps;
  /// Of the barrier in each buffer that a cluster writes.
  llvm::DenseMap<mlir::Value, mlir::Value> parities;
};

/// Sets up the barriers of the buffers that a cluster writes, after those of
/// any pipes, and waits until the whole cluster has.
mlir::LogicalResult openCluster(KernelLowering &state);

// Each builds the replacement just before `op`, and redirects its uses, other
// than those of a memref or pipe.

mlir::LogicalResult lower(KernelLowering &state, AllocOp op);
mlir::LogicalResult lower(KernelLowering &state, ViewOp op);
mlir::LogicalResult lower(KernelLowering &state, ReadOp op);

mlir::LogicalResult lower(KernelLowering &state, WriteOp op);
mlir::LogicalResult lower(KernelLowering &state, ThreadAtomicOp op);
mlir::LogicalResult lower(KernelLowering &state, CompareSwapOp op);
mlir::LogicalResult lower(KernelLowering &state, ThreadCopyOp op);
mlir::LogicalResult lower(KernelLowering &state, ReadMatrixOp op);
mlir::LogicalResult lower(KernelLowering &state, WriteMatrixOp op);

mlir::LogicalResult lower(KernelLowering &state, ThreadMmaOp op);
mlir::LogicalResult lower(KernelLowering &state, DescriptorOp op);
mlir::LogicalResult lower(KernelLowering &state, ThreadGroupMmaOp op);
mlir::LogicalResult lower(KernelLowering &state, MmaWaitOp op);

mlir::LogicalResult lower(KernelLowering &state, ClusterWriteOp op);
mlir::LogicalResult lower(KernelLowering &state, ClusterWaitOp op);
mlir::LogicalResult lower(KernelLowering &state, RolesOp op);
mlir::LogicalResult lower(KernelLowering &state, AwaitTurnOp op);
mlir::LogicalResult lower(KernelLowering &state, PassTurnOp op);
mlir::LogicalResult lower(KernelLowering &state, PipeOp op);
mlir::LogicalResult lower(KernelLowering &state, PipeAcquireOp op);
mlir::LogicalResult lower(KernelLowering &state, PipeCommitOp op);
mlir::LogicalResult lower(KernelLowering &state, PipeWaitOp op);
mlir::LogicalResult lower(KernelLowering &state, PipeReleaseOp op);
mlir::LogicalResult lower(KernelLowering &state, BulkLoadOp op);
mlir::LogicalResult lower(KernelLowering &state, BulkStoreOp op);

} // namespace weft::tile

#endif // WEFT_LIB_CONVERSION_TILETONVVM_KERNELLOWERING_H
