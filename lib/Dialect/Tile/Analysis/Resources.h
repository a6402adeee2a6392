// The one model of registers and shared memory: what a block may have, and what
// its tiles need.

#ifndef WEFT_LIB_DIALECT_TILE_ANALYSIS_RESOURCES_H
#define WEFT_LIB_DIALECT_TILE_ANALYSIS_RESOURCES_H

#include "Target/Target.h"
#include "weft/Dialect/Tile/IR/PortableOps.h"

namespace weft::tile {

/// Registers that a thread needs for addresses and temporaries, beside its
/// tiles. Short of that, it can make do with the second.
inline constexpr int64_t kWorkingRegisters = 40;
inline constexpr int64_t kMinWorkingRegisters = 32;

/// The most loads of one tile that a thread has in flight on their way to a
/// buffer. `--tile-slice` makes a loop of any more.
inline constexpr int64_t kMaxLoadsInFlight = 32;

/// A gather of single elements keeps an address for each, of 64 bits.
inline constexpr int64_t kAddressWords = 2;

/// Registers are traded by warpgroups, so producers that give some up take a
/// whole one.
inline constexpr int64_t kWarpgroupThreads = 128;

int64_t getTileBytes(mlir::Type tile);
/// 32-bit registers for a whole tile, over all its threads.
int64_t getTileWords(mlir::Type tile);

/// The registers that each of `threads` may have, if they share an SM.
int64_t getRegisterLimit(int64_t threads, const Target &target);

/// The shared memory of each of `occupancy` blocks that share an SM.
int64_t getSharedLimit(int64_t occupancy, const Target &target);

/// The threads of a block, and how many such blocks share an SM.
struct BlockShape {
  int64_t threads;
  int64_t producerThreads = 0;
  int64_t occupancy = 1;
  /// What each of a warpgroup of producers keeps, where the others get more.
  int64_t producerRegisters = 32;
};

struct RegisterBudget {
  int64_t consumers;
  /// 0 if the producers give none up.
  int64_t producers = 0;
};

RegisterBudget getRegisterBudget(const BlockShape &block, const Target &target);

/// The tiles that are live in registers at each op, in words over all threads.
/// It leaves out constants and broadcasts, which cost nothing to make again,
/// and the factors of products, which are made where they are used.
class RegisterPressure {
public:
  explicit RegisterPressure(KernelOp kernel);

  /// Of the tiles that are made before `op` and used after it.
  int64_t getLiveWords(mlir::Operation *op) const { return live.lookup(op); }
  /// The same, with the product's own sums.
  int64_t getSumWords(ProductOpInterface product) const;
  /// The most at any product in `scope`, with its operands; or at the end of a
  /// loop that has none.
  int64_t getPeakWords(mlir::Operation *scope) const;

private:
  llvm::DenseMap<mlir::Operation *, int64_t> live;
};

/// What an asynchronous product keeps in registers until its wait: its left
/// operand, and the loads that this is computed from.
int64_t getOperandWords(ProductOpInterface product);

/// Whether each issue of the product starts from zero, and is then added to
/// the sums in f32. The instructions for fp8 keep few bits of their sums.
bool needsPromotion(ProductOpInterface product);

} // namespace weft::tile

#endif // WEFT_LIB_DIALECT_TILE_ANALYSIS_RESOURCES_H
