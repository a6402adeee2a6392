// Chooses a block's size, and how its threads compute each `tile.mma`.

#ifndef WEFT_LIB_DIALECT_TILE_TRANSFORMS_PLANPRODUCTS_H
#define WEFT_LIB_DIALECT_TILE_TRANSFORMS_PLANPRODUCTS_H

#include "Target/Target.h"
#include "weft/Dialect/Tile/IR/PortableOps.h"

namespace weft::tile {

/// Registers that a thread needs beside its accumulators.
inline constexpr int64_t kWorkingRegisters = 40;

/// The registers that each of `threads` may have.
int64_t getRegisterLimit(int64_t threads, const Target &target);

/// The same for the consumers and for their producer, who trade registers.
std::pair<int64_t, int64_t>
getRoleRegisters(int64_t consumers, int64_t producers, const Target &target);

/// 32-bit registers for a whole tile.
int64_t getTileWords(mlir::Type tile);

/// Whether a matrix instruction can compute `mma` as its operands stand.
bool hasFastPlan(MmaOp mma, const Target &target);

/// The block size that suits `mma` best. `canStage` says that its operands fit
/// in shared memory.
int64_t chooseThreads(MmaOp mma, bool canStage, const Target &target);

/// The fastest plan for `mma` on `threads`. FMAs always fit.
MmaPlanAttr choosePlan(MmaOp mma, int64_t threads, bool canStage,
                       const Target &target);

} // namespace weft::tile

#endif // WEFT_LIB_DIALECT_TILE_TRANSFORMS_PLANPRODUCTS_H
