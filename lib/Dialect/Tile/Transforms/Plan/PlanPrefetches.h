// Decides which direct loads start an iteration early, into registers,
// and says why the others in loops don't.

#ifndef WEFT_LIB_DIALECT_TILE_TRANSFORMS_PLAN_PLANPREFETCHES_H
#define WEFT_LIB_DIALECT_TILE_TRANSFORMS_PLAN_PLANPREFETCHES_H

#include "Dialect/Tile/Analysis/Remarks.h"
#include "Dialect/Tile/Analysis/Resources.h"
#include "Dialect/Tile/IR/Plan.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

namespace weft::tile {

void planPrefetches(KernelOp kernel, const RegisterPressure &pressure,
                    const Plan &plan);

/// Why no read of `loop` itself can start in an earlier iteration.
std::optional<Obstacle> findLoopObstacle(mlir::scf::ForOp loop,
                                         bool hasInnerReads);

/// For a load, gather or copy.
void remarkUnpipelined(mlir::Operation *read, const Obstacle &obstacle);

/// A thread's registers for the addresses of gathers that fill buffers in
/// `loop`.
int64_t countGatherAddressWords(mlir::scf::ForOp loop);

} // namespace weft::tile

#endif // WEFT_LIB_DIALECT_TILE_TRANSFORMS_PLAN_PLANPREFETCHES_H
