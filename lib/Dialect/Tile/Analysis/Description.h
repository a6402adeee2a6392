// What the scheduler knows about a portable kernel: all its products, all its
// reads with all their users, and what would keep each read from starting
// early. It decides nothing.

#ifndef WEFT_LIB_DIALECT_TILE_ANALYSIS_DESCRIPTION_H
#define WEFT_LIB_DIALECT_TILE_ANALYSIS_DESCRIPTION_H

#include "Dialect/Tile/Analysis/Memory.h"
#include "Dialect/Tile/Analysis/Remarks.h"
#include "Dialect/Tile/Analysis/Resources.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

namespace weft::tile {

/// A load or gather of a tile from an argument.
struct Read {
  /// The first of these that any of its users makes it.
  enum class Use {
    /// An operand of a product, perhaps transposed.
    Factor,
    /// An operand is computed from it, as a weight is from codes and scales.
    FactorSource,
    /// It gives the subscripts of another access.
    Address,
    /// It is read in a loop, for other work.
    Side,
    /// It is read after a loop with a product.
    Epilogue,
    Other,
  };

  mlir::Operation *op;
  Use use = Use::Other;
  Contiguity contiguity;
  /// The innermost loop around it, if any.
  mlir::scf::ForOp loop;
  /// The last product that it is known to feed.
  MmaOp product;
  /// It has a small fraction of the elements of the product that it is beside.
  bool isSmall = false;

  /// Why `cp.async` can't move it, and why TMA can't.
  std::optional<Obstacle> noCopy;
  std::optional<Obstacle> noTma;
  /// Why its address can't be computed by a producer, and why not by the
  /// consumers in an earlier iteration.
  std::optional<Obstacle> noProducer;
  std::optional<Obstacle> noLookahead;

  mlir::Value getTile() const { return op->getResult(0); }
  int64_t getBytes() const { return getTileBytes(getTile().getType()); }
  /// The distribution under which `threads` would copy it.
  Distribution getCopyDistribution(int64_t threads) const;
};

struct Description {
  Description(KernelOp kernel, const Target &target);

  /// What each of `threads` needs for the largest of the operands that are too
  /// narrow for the target's asynchronous copies, on its way to a buffer.
  int64_t countFillRegisters(int64_t threads) const;

  KernelOp kernel;
  llvm::SmallVector<MmaOp> products;
  /// Empty where shared memory is no faster than any other, as nothing is then
  /// staged.
  std::vector<Read> reads;
  RegisterPressure pressure;
  /// Some product's sums are reduced along their rows, or become the left
  /// operand of another. They stay in their registers if all products' units
  /// split only the rows.
  bool keepsRows = false;
  bool hasPinnedTiles = false;
  bool hasAsyncCopies = false;
};

/// The name of the argument that an access reads or writes.
std::string getArrayName(mlir::Value memory);

/// The last loop with a product that comes before `op` in its block.
mlir::Operation *findMainLoopBefore(mlir::Operation *op);

} // namespace weft::tile

#endif // WEFT_LIB_DIALECT_TILE_ANALYSIS_DESCRIPTION_H
