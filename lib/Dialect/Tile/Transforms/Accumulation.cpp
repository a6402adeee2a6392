#include "Dialect/Tile/Transforms/Accumulation.h"

#include "Dialect/Tile/Analysis/Distributions.h"

using namespace mlir;

namespace weft::tile {

Accumulation::Accumulation(MmaOp mma) : start(&mma.getCMutable()), end(mma) {
  auto parent = dyn_cast<scf::ForOp>(mma->getParentOp());
  auto carried = dyn_cast<BlockArgument>(mma.getC());
  if (!parent || !carried || carried.getOwner() != mma->getBlock() ||
      !carried.hasOneUse() || !mma->hasOneUse() ||
      parent.getTiedLoopYieldedValue(carried)->get() != mma)
    return;
  loop = parent;
  start = loop.getTiedLoopInit(carried);
  end = loop.getTiedLoopResult(carried);
}

bool hasPinnedTiles(KernelOp kernel) {
  auto look = [](Operation *op) {
    return llvm::any_of(
               op->getResults(),
               [](Value result) { return getDistribution(result).has_value(); })
               ? WalkResult::interrupt()
               : WalkResult::advance();
  };
  return kernel.walk(look).wasInterrupted();
}

} // namespace weft::tile
