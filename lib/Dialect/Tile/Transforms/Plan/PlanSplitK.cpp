#include "Dialect/Tile/Transforms/Plan/PlanSplitK.h"

#include "Dialect/Tile/Analysis/Distributions.h"
#include "Dialect/Tile/Analysis/LoopSums.h"
#include "Dialect/Tile/Analysis/Products.h"
#include "Dialect/Tile/Analysis/SplitSums.h"
#include "Dialect/Tile/IR/Pins.h"
#include "Dialect/Tile/Transforms/Plan/PlanStreamK.h"

using namespace mlir;

namespace weft::tile {

int64_t getSplitBytes(MmaOp mma, int64_t threads) {
  return 4 * getSumsDistribution(mma, threads).valueCount() * threads;
}

/// Every block of the cluster runs some trips of `loop`, and the rest of the
/// kernel whole.
static bool mayRepeat(KernelOp kernel, scf::ForOp loop) {
  SmallVector<Access> accesses = getAccesses(kernel);
  return llvm::all_of(accesses, [&](const Access &access) {
    if (!access.writes)
      return true;
    if (isShared(access.root.getType()))
      return !loop->isAncestor(access.op) ||
             !loop.isDefinedOutsideOfLoop(access.root);
    SmallVector<Value> aliases = getAliases(access.root);
    return isa<StoreOp>(access.op) &&
           !access.op->getParentOfType<scf::ForOp>() &&
           !access.op->getParentOfType<scf::WhileOp>() &&
           llvm::all_of(accesses, [&](const Access &other) {
             return other.op == access.op ||
                    !llvm::is_contained(aliases, other.root) ||
                    (other.writes &&
                     insideMutuallyExclusiveRegions(access.op, other.op));
           });
  });
}

/// Whether a cluster can split the loop that accumulates `products`, which are
/// all that it holds.
static bool suitsCluster(scf::ForOp loop, ArrayRef<MmaOp> products,
                         const Description &description, int64_t threads) {
  if (!loop.getInductionVar().getType().isIndex() || loop.getUnsignedCmp() ||
      !loop->getParentOfType<scf::ForallOp>() ||
      loop->getParentOfType<scf::ForOp>() ||
      loop->getParentOfType<scf::WhileOp>())
    return false;
  llvm::SetVector<Value> results;
  RowDims rows;
  auto getRows = [&](MmaOp mma) {
    return getSumsDistribution(mma, threads).shape()[0];
  };
  for (MmaOp mma : products) {
    Accumulation sums(mma);
    if (sums.loop != loop)
      continue;
    if (getElementBytes(mma.getType()) != 4 ||
        !getInstruction(mma.getPlanAttr()) ||
        countThreads(mma.getPlanAttr()) != threads ||
        description.hasPinnedTiles ||
        mma.getPlanAttr() != sums.products.front().getPlanAttr() ||
        getRows(mma) != getRows(products.front()))
      return false;
    if (results.insert(sums.end) && failed(followRows(sums.end, 0, rows)))
      return false;
  }
  return results.size() == loop.getNumResults() &&
         mayRepeat(description.kernel, loop);
}

/// A split kernel's results can't leave by TMA, and its buffer takes the room
/// of stages. Smaller tiles are the better way to more blocks, unless each
/// decodes its operand again. A chain of products is left to stream-K.
static bool isWorthSplitting(ArrayRef<MmaOp> products) {
  constexpr int64_t kMaxSums = int64_t{128} * 128;
  int64_t sums = 0;
  for (MmaOp mma : products) {
    if (!getInstruction(mma.getPlanAttr()) ||
        (!isNarrow(mma) &&
         (Factor(mma.getA()).read ||
          comesFromProduct(mma.getA(), Accumulation(mma).loop))))
      return false;
    sums += Accumulation(mma).products.back() == mma
                ? mma.getType().getNumElements()
                : 0;
  }
  return sums <= kMaxSums;
}

void planSplitK(const Description &description, int64_t room,
                const Target &target, Plan &plan) {
  std::optional<int64_t> pin = getPin(description.kernel, kSplitsPin);
  if (target.maxClusterBlocks == 1 || pin == 1 ||
      getPin(description.kernel, kStreamKPin) == 2)
    return;
  llvm::MapVector<Operation *, SmallVector<MmaOp>> loops;
  for (MmaOp mma : description.products)
    if (Accumulation sums(mma); sums.loop)
      loops[sums.loop].push_back(mma);

  for (auto &[op, products] : loops) {
    auto loop = cast<scf::ForOp>(op);
    if (!(pin || isWorthSplitting(products)) ||
        !suitsCluster(loop, products, description, plan.threads))
      continue;
    int64_t bands =
        getSumsDistribution(products.front(), plan.threads).shape()[0] /
        kBandRows;
    int64_t bytes = 0;
    for (MmaOp mma : products)
      bytes += Accumulation(mma).products.back() == mma
                   ? getSplitBytes(mma, plan.threads)
                   : 0;
    std::optional<Expr> blocks = pin;
    // The occupancy is chosen later. Few sums will let two blocks share an SM.
    constexpr int64_t kFewBytes = 8192;
    if (std::optional<SharedLoop> shared =
            describeSharing(loop, bytes <= kFewBytes ? 2 : 1, target);
        shared && !pin)
      blocks = shared->chooseClusterBlocks(
          limitCluster(products.front(), plan.threads, target));
    if (!blocks || *blocks == Expr(1) ||
        (pin ? *pin > target.maxClusterBlocks || bands % *pin != 0
             : bytes > room))
      continue;
    plan.splitK = blocks;
    for (MmaOp mma : products) {
      Issue issue = getIssue(mma);
      issue.splitK = true;
      setIssue(mma, issue);
    }
    return;
  }
}

} // namespace weft::tile
