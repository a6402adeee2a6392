// Distributions as the IR describes them, and those that products need.

#ifndef WEFT_LIB_DIALECT_TILE_ANALYSIS_DISTRIBUTIONS_H
#define WEFT_LIB_DIALECT_TILE_ANALYSIS_DISTRIBUTIONS_H

#include "Layout/Exchange.h"
#include "Layout/Fragments.h"
#include "Target/Target.h"
#include "weft/Dialect/Tile/IR/ScheduledOps.h"

namespace weft::tile {

/// Nothing for a scalar, or a tile that has none yet.
std::optional<Distribution> getDistribution(mlir::Value tile);

mlir::RankedTensorType withDistribution(mlir::Type tile,
                                        const Distribution &distribution);

/// `shape` with extents of 1 in front.
Coord withRank(llvm::ArrayRef<int64_t> shape, size_t rank);

/// Whether `op` works element by element, on operands of one shape.
bool isPointwise(mlir::Operation *op);

/// Whether `scope` has one of `Ops` in it, at any depth.
template <typename... Ops>
bool holds(mlir::Operation *scope) {
  auto look = [](mlir::Operation *op) {
    return mlir::isa<Ops...>(op) ? mlir::WalkResult::interrupt()
                                 : mlir::WalkResult::advance();
  };
  return scope->walk(look).wasInterrupted();
}

/// The plan's instruction when no matrix instruction fits.
inline constexpr llvm::StringLiteral kFmaInstruction = "fma";

/// Whether the operands of a `tile.mma` or `tile.group_mma` have types, and a
/// depth, that `instruction` takes.
bool takesOperandsOf(const MatrixInstruction &instruction,
                     mlir::Operation *product);

struct MmaDistributions {
  Distribution a;
  Distribution b;
  Distribution c;
};

/// What one unit holds for one issue. If the instruction reads B from shared
/// memory, `b` gives each unit the whole of it.
MmaDistributions getFragments(MmaPlanAttr plan);

/// What a product of M x K by K x N needs under a plan that fits it.
MmaDistributions layOutProduct(MmaPlanAttr plan, int64_t m, int64_t n,
                               int64_t k, int64_t threads);

/// What a `tile.mma` or `tile.group_mma` needs under its plan. Reports a plan
/// that is missing or doesn't fit the op, the target or the threads.
mlir::FailureOr<MmaDistributions> getMmaDistributions(mlir::Operation *product,
                                                      int64_t threads,
                                                      const Target &target);

} // namespace weft::tile

#endif // WEFT_LIB_DIALECT_TILE_ANALYSIS_DISTRIBUTIONS_H
