#include "Dialect/Tile/Analysis/LoopSums.h"

#include "Dialect/Tile/Analysis/Distributions.h"
#include "Dialect/Tile/Analysis/Host/Signature.h"
#include "Dialect/Tile/Analysis/Memory.h"
#include "Dialect/Tile/Analysis/Products.h"
#include "Dialect/Tile/IR/Annotations.h"

#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;

namespace weft::tile {

bool comesFromProduct(Value term, scf::ForOp loop) {
  auto isProduct = [&](Value value) {
    auto mma = value.getDefiningOp<MmaOp>();
    return mma && mma->getParentOp() == loop;
  };
  bool found = isProduct(term);
  DenseSet<Operation *> seen;
  visitSources(term, seen, [&](Operation *op) {
    found |= llvm::any_of(op->getOperands(), isProduct);
  });
  return found;
}

/// Whether the user adds a term to `sums`, in an order that may change. That of
/// floats may only where a product, whose own order is open, gives the terms.
static bool addsTerm(OpOperand &sums, scf::ForOp loop) {
  Operation *op = sums.getOwner();
  if (op->getNumResults() != 1 ||
      op->getResult(0).getType() != sums.get().getType())
    return false;
  bool isAddend = sums.getOperandNumber() == 2;
  if (isa<arith::SubIOp, arith::SubFOp>(op) && sums.getOperandNumber() != 0)
    return false;
  if (isa<arith::AddIOp, arith::SubIOp>(op) || (isa<MmaOp>(op) && isAddend))
    return true;
  return (isa<arith::AddFOp, arith::SubFOp>(op) ||
          (isa<math::FmaOp>(op) && isAddend)) &&
         llvm::any_of(op->getOpOperands(), [&](OpOperand &term) {
           return &term != &sums && comesFromProduct(term.get(), loop);
         });
}

static bool isOnlyAddedTo(BlockArgument carried, scf::ForOp loop) {
  for (Value sums = carried; sums.hasOneUse();) {
    OpOperand &use = *sums.use_begin();
    if (&use == loop.getTiedLoopYieldedValue(carried))
      return true;
    if (use.getOwner()->getParentOp() != loop || !addsTerm(use, loop))
      break;
    sums = use.getOwner()->getResult(0);
  }
  return false;
}

bool follows(Operation *op, Operation *loop) {
  Operation *beside = loop->getBlock()->findAncestorOpInBlock(*op);
  return beside && loop->isBeforeInBlock(beside);
}

/// What follows the loop writes only once every block has done its reading. Any
/// other write is left to one block, so nothing may depend on when it happens.
static bool mayLeaveToOneBlock(const Access &write, scf::ForOp loop,
                               ArrayRef<Access> accesses) {
  // A buffer must not carry the sums to a write that doesn't follow the loop.
  if (isShared(write.root.getType()))
    return loop->isAncestor(write.op)
               ? !loop.isDefinedOutsideOfLoop(write.root)
               : isa<ClusterSumOp>(write.op) || !follows(write.op, loop) ||
                     isa<scf::ForallOp>(loop->getParentOp());
  if (follows(write.op, loop))
    return write.op->use_empty();
  SmallVector<Value> aliases = getAliases(write.root);
  return isa<StoreOp>(write.op) && !loop->isAncestor(write.op) &&
         write.op->getParentOfType<scf::ForallOp>() &&
         llvm::all_of(accesses, [&](const Access &other) {
           return other.op == write.op ||
                  !llvm::is_contained(aliases, other.root) ||
                  insideMutuallyExclusiveRegions(write.op, other.op);
         });
}

std::optional<Obstacle> findSharingObstacle(scf::ForOp loop) {
  auto kernel = loop->getParentOfType<KernelOp>();
  auto space = loop->getParentOfType<scf::ForallOp>();
  if (!loop.getInductionVar().getType().isIndex() || loop.getUnsignedCmp() ||
      !space || loop->getParentOfType<scf::ForOp>())
    return Obstacle{"its loop is not directly in the tile space",
                    "use one loop over K"};
  for (Operation *around = loop->getParentOp(); around != space;
       around = around->getParentOp())
    if (around->getNumResults() != 0)
      return Obstacle{"its loop is under a condition that has results",
                      "store the sums under that condition too"};
  // On the sums of one part, it might never end.
  if (holds<scf::WhileOp>(space))
    return Obstacle{"the tile space has a `while` loop",
                    "move that to another kernel"};
  if (!llvm::all_of(loop.getResultTypes(), llvm::IsaPred<TensorType>))
    return Obstacle{"its loop carries a scalar",
                    "compute an offset from the loop's counter, and sum in a "
                    "tile"};
  if (loop.getNumResults() == 0 ||
      !llvm::all_of(loop.getRegionIterArgs(), [&](BlockArgument carried) {
        return isOnlyAddedTo(carried, loop);
      }))
    return Obstacle{"its loop carries more than sums of products or integers, "
                    "or adds to them in an inner loop or under a condition",
                    "add once in each trip, and compute the rest elsewhere"};
  if (!llvm::all_of(loop.getResultTypes(), [](Type type) {
        Type element = getElementTypeOrSelf(type);
        return element.isF32() || element.isInteger(32);
      }))
    return Obstacle{"its sums don't have 32 bits", "sum in f32 or i32"};
  SmallVector<Access> accesses = getAccesses(kernel);
  for (const Access &access : accesses) {
    if (!access.writes || mayLeaveToOneBlock(access, loop, accesses))
      continue;
    auto argument = dyn_cast<BlockArgument>(access.root);
    if (argument && argument.getOwner() == kernel.getBody() &&
        kernel.getArgAttr(argument.getArgNumber(), kLogAttr))
      return Obstacle{"the kernel prints, or asserts on the device",
                      "leave that out"};
    return Obstacle{"the kernel writes before its loop ends, or uses what an "
                    "atomic returns",
                    "write the results after the loop"};
  }
  return std::nullopt;
}

static std::optional<Expr> countSteps(OpFoldResult lower, OpFoldResult upper,
                                      OpFoldResult step) {
  std::optional<Expr> first = tryHostExpr(lower);
  std::optional<Expr> last = tryHostExpr(upper);
  std::optional<Expr> stride = tryHostExpr(step);
  if (!first || !last || !stride)
    return std::nullopt;
  return max(ceilDiv(*last - *first, max(*stride, 1)), 0);
}

std::optional<Expr> countTripsOnHost(scf::ForOp loop) {
  return countSteps(loop.getLowerBound(), loop.getUpperBound(), loop.getStep());
}

std::optional<Expr> countTilesOnHost(scf::ForallOp space) {
  Expr tiles = 1;
  for (auto [lower, upper, step] :
       llvm::zip(space.getMixedLowerBound(), space.getMixedUpperBound(),
                 space.getMixedStep())) {
    std::optional<Expr> count = countSteps(lower, upper, step);
    if (!count)
      return std::nullopt;
    tiles = tiles * *count;
  }
  return tiles;
}

} // namespace weft::tile
