// A product whose sums a loop carries.

#ifndef WEFT_LIB_DIALECT_TILE_TRANSFORMS_ACCUMULATION_H
#define WEFT_LIB_DIALECT_TILE_TRANSFORMS_ACCUMULATION_H

#include "weft/Dialect/Tile/IR/PortableOps.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

namespace weft::tile {

/// Where the sums of a product start and end: at the loop around it, if that
/// does nothing else with them, and otherwise at the product itself.
struct Accumulation {
  explicit Accumulation(MmaOp mma);

  /// Null if there is no such loop.
  mlir::scf::ForOp loop;
  mlir::OpOperand *start;
  mlir::Value end;
};

/// Whether an expert has pinned the distribution of any tile.
bool hasPinnedTiles(KernelOp kernel);

} // namespace weft::tile

#endif // WEFT_LIB_DIALECT_TILE_TRANSFORMS_ACCUMULATION_H
