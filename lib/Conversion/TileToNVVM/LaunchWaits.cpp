#include "Conversion/TileToNVVM/LaunchWaits.h"

#include "Dialect/Tile/IR/Annotations.h"
#include "weft/Dialect/Tile/IR/ScheduledOps.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;

namespace weft::tile {

static void delay(AwaitLaunchOp wait) {
  Operation *next = wait->getNextNode();
  while (next && next->getNextNode() &&
         (isMemoryEffectFree(next) || isa<AllocOp, PipeOp>(next)))
    next = next->getNextNode();
  if (!next)
    return;
  if (!isa<scf::IfOp>(next) && !next->hasAttr(kWalkAttr))
    return wait->moveBefore(next);
  // A second wait returns at once. A thread that skips the regions still needs
  // one, or its launch could end before the one that it follows.
  wait->moveAfter(next);
  for (Region &region : next->getRegions())
    for (Block &block : region)
      delay(cast<AwaitLaunchOp>(OpBuilder::atBlockBegin(&block).clone(*wait)));
}

void delayLaunchWaits(KernelOp kernel) {
  SmallVector<AwaitLaunchOp> waits;
  kernel.walk([&](AwaitLaunchOp wait) { waits.push_back(wait); });
  llvm::for_each(waits, delay);
}

} // namespace weft::tile
