// Loops that only add to what they carry, so that blocks can each run some of
// the trips and add up the results.

#ifndef WEFT_LIB_DIALECT_TILE_ANALYSIS_LOOPSUMS_H
#define WEFT_LIB_DIALECT_TILE_ANALYSIS_LOOPSUMS_H

#include "Bundle/Expr.h"
#include "Dialect/Tile/Analysis/Remarks.h"
#include "weft/Dialect/Tile/IR/PortableOps.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

namespace weft::tile {

/// Whether `term` is computed from a product that is directly in `loop`.
bool comesFromProduct(mlir::Value term, mlir::scf::ForOp loop);

/// Why blocks can't share `loop`'s trips, and leave the kernel's writes to the
/// last of them to finish.
std::optional<Obstacle> findSharingObstacle(mlir::scf::ForOp loop);

/// Whether `op` runs only after `loop` has, in the same tile.
bool follows(mlir::Operation *op, mlir::Operation *loop);

/// These are nothing if the host can't tell.
std::optional<Expr> countTripsOnHost(mlir::scf::ForOp loop);
std::optional<Expr> countTilesOnHost(mlir::scf::ForallOp space);

} // namespace weft::tile

#endif // WEFT_LIB_DIALECT_TILE_ANALYSIS_LOOPSUMS_H
