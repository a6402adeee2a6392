// Writes one thread's code for a scheduled kernel into a new block.

#ifndef WEFT_LIB_DIALECT_TILE_TRANSFORMS_DISTRIBUTE_DISTRIBUTOR_H
#define WEFT_LIB_DIALECT_TILE_TRANSFORMS_DISTRIBUTE_DISTRIBUTOR_H

#include "Dialect/Tile/Analysis/Distributions.h"
#include "Dialect/Tile/Transforms/Distribute/Registers.h"
#include "Dialect/Tile/Transforms/Int.h"
#include "weft/Dialect/Tile/IR/ThreadOps.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"

namespace weft::tile {

using Ints = llvm::SmallVector<Int>;

struct Distributor {
  Distributor(Target target, int64_t threads, mlir::Location loc)
      : target(std::move(target)), threads(threads),
        builder(loc, loc.getContext()) {}

  /// A scalar has one element, which every thread holds.
  const Elements &getElements(mlir::Value original) const {
    return lowered.at(original);
  }
  mlir::Value getScalar(mlir::Value original) const {
    return getElements(original).front();
  }
  Int getInt(mlir::Value original) { return {builder, getScalar(original)}; }
  Distribution getDistributionOf(mlir::Value original) const;

  /// These are `i32`s.
  Int getThreadId();
  Ints getCoord(const Distribution &distribution, const Int &thread);
  /// The part of the thread's number that its digits of copies make up.
  Int getCopyNumber(const Distribution &distribution);

  Target target;
  int64_t threads;
  mlir::ImplicitLocOpBuilder builder;
  llvm::DenseMap<mlir::Value, Elements> lowered;
};

// Each writes the code for one op, and records its result's elements.

mlir::LogicalResult distribute(Distributor &state, LoadOp op);
mlir::LogicalResult distribute(Distributor &state, StoreOp op);
mlir::LogicalResult distribute(Distributor &state, CopyOp op);
mlir::LogicalResult distribute(Distributor &state, GatherOp op);
mlir::LogicalResult distribute(Distributor &state, ScatterOp op);
mlir::LogicalResult distribute(Distributor &state, AtomicOp op);
mlir::LogicalResult distribute(Distributor &state, BitcastOp op);
mlir::LogicalResult distribute(Distributor &state, mlir::memref::DimOp op);

mlir::LogicalResult distribute(Distributor &state, MmaOp op);
mlir::LogicalResult distribute(Distributor &state, GroupMmaOp op);

mlir::LogicalResult distribute(Distributor &state, BroadcastOp op);
mlir::LogicalResult distribute(Distributor &state, TransposeOp op);
mlir::LogicalResult distribute(Distributor &state, RedistributeOp op);

/// The sums of a product that no matrix instruction computes, from operands
/// whose dead slots are zero.
Elements multiplyByFmas(Distributor &state, MmaOp op,
                        const MmaDistributions &tiles, const Elements &a,
                        const Elements &b);

/// Converts narrow integers that still lie in their words to 16-bit floats, two
/// at a time. Returns false, and does nothing, for any other op.
bool convertPacked(Distributor &state, mlir::Operation *op);

/// Reports that `op` has distributions that `--tile-assign-layouts` would not
/// have given it.
mlir::LogicalResult emitMismatch(mlir::Operation *op);

} // namespace weft::tile

#endif // WEFT_LIB_DIALECT_TILE_TRANSFORMS_DISTRIBUTE_DISTRIBUTOR_H
