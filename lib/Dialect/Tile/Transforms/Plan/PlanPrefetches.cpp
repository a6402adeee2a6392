#include "Dialect/Tile/Transforms/Plan/PlanPrefetches.h"

#include "Dialect/Tile/Analysis/AddressSlice.h"
#include "Dialect/Tile/Analysis/Contiguity.h"
#include "Dialect/Tile/Analysis/Description.h"
#include "Dialect/Tile/Analysis/Distributions.h"
#include "Dialect/Tile/Analysis/Fills.h"
#include "weft/Dialect/Tile/IR/ScheduledOps.h"

using namespace mlir;

namespace weft::tile {

/// More would cost more in occupancy than they hide of latency.
constexpr int64_t kMaxPrefetchedWords = 64;

/// Each access fills at least one register.
static int64_t getThreadWords(Operation *read) {
  std::optional<Distribution> distribution =
      getDistribution(read->getResult(0));
  Type element = getElementTypeOrSelf(read->getResult(0));
  if (!distribution)
    return getTileWords(element);
  Contiguity contiguity = getContiguity(read);
  int64_t width =
      std::gcd(contiguity.width, distribution->runLength(contiguity.dim));
  return distribution->valueCount() / width *
         getTileWords(RankedTensorType::get(width, element));
}

static bool readsMemory(Operation *op) {
  return isa<LoadOp, GatherOp>(op) && !isShared(op->getOperand(0).getType());
}

void planPrefetches(scf::ForOp loop, const RegisterPressure &pressure,
                    const Plan &plan) {
  SmallVector<Operation *> reads;
  // These run early anyway, along with the reads that they place.
  DenseSet<Operation *> addresses;
  auto refuse = [](Operation *read, const Obstacle &obstacle) {
    remarkMissed(read->getLoc(),
                 getArrayName(read->getOperand(0)) + " is not pipelined",
                 obstacle);
  };
  loop.getBody()->walk([&](Operation *op) {
    if (op->getParentOfType<scf::ForOp>() != loop ||
        !(readsMemory(op) || isa<CopyOp>(op)))
      return;
    bool isCopy = isa<CopyOp>(op);
    AddressSlice slice(loop);
    std::optional<Obstacle> obstacle =
        slice.add(op, op->getOperands().drop_back(isCopy ? 1 : 0));
    if (!obstacle && isWritten(getRoot(op->getOperand(0))))
      obstacle = {"the kernel may write this array",
                  "write the results to another array"};
    if (obstacle && !isCopy)
      refuse(op, *obstacle);
    if (obstacle)
      return;
    for (Operation *source : slice.getOps())
      if (source != op)
        addresses.insert(source);
    // One that stays the same is in L1 after the first iteration.
    if (!isCopy && slice.contains(loop.getInductionVar()))
      reads.push_back(op);
  });
  llvm::erase_if(reads,
                 [&](Operation *read) { return addresses.contains(read); });
  llvm::sort(reads, [](Operation *a, Operation *b) {
    return getThreadWords(a) == getThreadWords(b)
               ? a->isBeforeInBlock(b)
               : getThreadWords(a) < getThreadWords(b);
  });

  // A prefetched tile is live twice over: for this iteration, and for the next.
  int64_t spare = plan.registers - kMinWorkingRegisters / 2 -
                  pressure.getPeakWords(loop) / plan.threads;
  int64_t budget = std::min(kMaxPrefetchedWords, spare / 3);
  // Without asynchronous copies nothing else hides a load, so prefetches may
  // take them all. One that only fills a buffer starts after that, and is live
  // once.
  bool isOnlyPipeline = !getTarget(loop)->asyncCopies;
  if (isOnlyPipeline)
    budget = spare - kMinWorkingRegisters / 2;
  // There is always room for a scalar.
  budget = std::max<int64_t>(budget, 1);
  auto getCost = [&](Operation *read) {
    return getThreadWords(read) * (isOnlyPipeline && !getFill(read) ? 2 : 1);
  };
  for (Operation *read : reads)
    if ((budget -= getCost(read)) >= 0)
      setTransport(read, {.stages = 2});
    else
      refuse(read,
             {"no registers are left to load it early",
              "use a smaller tile, or rows that are contiguous and aligned"});
}

} // namespace weft::tile
