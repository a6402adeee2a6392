// Writes one thread's code for a scheduled kernel into a new block.

#ifndef WEFT_LIB_DIALECT_TILE_TRANSFORMS_DISTRIBUTE_DISTRIBUTOR_H
#define WEFT_LIB_DIALECT_TILE_TRANSFORMS_DISTRIBUTE_DISTRIBUTOR_H

#include "Dialect/Tile/Analysis/Distributions.h"
#include "Dialect/Tile/Utils/Int.h"
#include "Dialect/Tile/Utils/Registers.h"
#include "Layout/TileAccess.h"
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

  /// Makes the threads those of a producer, if it has more than one.
  void enterProducer(RolesOp roles, unsigned number);

  /// These are `i32`s.
  Int getThreadId();
  Ints getCoord(const Distribution &distribution, const Int &thread);
  /// The part of the thread's number that its digits of copies make up.
  Int getCopyNumber(const Distribution &distribution);

  Target target;
  /// Those of the role at hand, and how many come before them in the block.
  int64_t threads;
  int64_t firstThread = 0;
  /// The first issue of each part so far of a product that is issued in parts.
  llvm::SmallVector<mlir::Operation *> partStarts;
  /// The sums that threads have computed alone so far.
  Elements earlierSums;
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
mlir::LogicalResult distribute(Distributor &state, AtomicCasOp op);
mlir::LogicalResult distribute(Distributor &state, BitcastOp op);
mlir::LogicalResult distribute(Distributor &state, mlir::memref::DimOp op);

mlir::LogicalResult distribute(Distributor &state, MmaOp op);
mlir::LogicalResult distribute(Distributor &state, GroupMmaOp op);

mlir::LogicalResult distribute(Distributor &state, BroadcastOp op);
mlir::LogicalResult distribute(Distributor &state, TransposeOp op);
mlir::LogicalResult distribute(Distributor &state, RedistributeOp op);

/// Starts this thread's share of a copy that gathers into `layout`.
mlir::LogicalResult distributeGatherCopy(Distributor &state, CopyOp op,
                                         const TileAccess &into,
                                         const SharedLayout &layout);

/// The sums of a product that no matrix instruction computes, from operands
/// whose dead slots are zero.
Elements multiplyByFmas(Distributor &state, MmaOp op,
                        const MmaDistributions &tiles, const Elements &a,
                        const Elements &b);

/// Converts narrow integers that still lie in their words to 16-bit floats, two
/// at a time. Returns false, and does nothing, for any other op.
bool convertPacked(Distributor &state, mlir::Operation *op);

/// Likewise for a `tile.lookup`, four codes at a time, where the target can.
bool lookUpPacked(Distributor &state, mlir::Operation *op);

/// Likewise for the few tables whose entries are their codes' own bits, moved.
bool splicePacked(Distributor &state, mlir::Operation *op);

/// Reports that `op` has distributions that `--tile-assign-layouts` would not
/// have given it.
mlir::LogicalResult emitMismatch(mlir::Operation *op);

} // namespace weft::tile

#endif // WEFT_LIB_DIALECT_TILE_TRANSFORMS_DISTRIBUTE_DISTRIBUTOR_H
