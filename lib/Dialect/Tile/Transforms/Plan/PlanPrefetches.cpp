#include "Dialect/Tile/Transforms/Plan/PlanPrefetches.h"

#include "Dialect/Tile/Analysis/AddressSlice.h"
#include "Dialect/Tile/Analysis/Contiguity.h"
#include "Dialect/Tile/Analysis/Description.h"
#include "Dialect/Tile/Analysis/Distributions.h"
#include "Dialect/Tile/Analysis/Fills.h"
#include "Dialect/Tile/Analysis/Products.h"
#include "Dialect/Tile/IR/Annotations.h"
#include "weft/Dialect/Tile/IR/ScheduledOps.h"

using namespace mlir;

namespace weft::tile {

/// More would cost more in occupancy than they hide of latency.
constexpr int64_t kMaxPrefetchedWords = 64;
constexpr llvm::StringLiteral kLighterLoads =
    "load less in each iteration, or from rows that are contiguous and aligned";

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

std::optional<Obstacle> findLoopObstacle(scf::ForOp loop, bool hasInnerReads) {
  if (hasInnerReads)
    return Obstacle{"a loop inside its own also loads",
                    "merge the two loops, or load it in the inner one"};
  if (!loop.getInductionVar().getType().isIndex() || loop.getUnsignedCmp())
    return Obstacle{"its loop's counter is no signed index",
                    "count with `index`"};
  return std::nullopt;
}

void remarkUnpipelined(Operation *read, const Obstacle &obstacle) {
  remarkMissed(read->getLoc(),
               getArrayName(read->getOperand(0)) + " is not pipelined",
               obstacle);
}

int64_t countGatherAddressWords(scf::ForOp loop) {
  // Where copies are asynchronous, such a gather is one of single elements.
  int64_t words = 0;
  if (getTarget(loop)->asyncCopies)
    for (GatherOp gather : loop.getOps<GatherOp>())
      if (readsMemory(gather) && getFill(gather))
        words += kAddressWords * getThreadWords(gather);
  return words;
}

static bool hasTiles(scf::ForOp loop) {
  return loop.getBody()
      ->walk([](Operation *op) {
        return llvm::any_of(op->getResultTypes(), llvm::IsaPred<TensorType>)
                   ? WalkResult::interrupt()
                   : WalkResult::advance();
      })
      .wasInterrupted();
}

/// Whether a loop inside `loop` reads tiles, other than slices of one.
static bool hasInnerReads(scf::ForOp loop) {
  return loop.getBody()
      ->walk([&](Operation *op) {
        return (readsArgument(op) || isa<CopyOp>(op)) &&
                       op->getParentOfType<scf::ForOp>() != loop &&
                       !op->getParentOp()->hasAttr(kSlicesAttr)
                   ? WalkResult::interrupt()
                   : WalkResult::advance();
      })
      .wasInterrupted();
}

static bool repeats(scf::ForOp loop) {
  std::optional<APInt> trips = loop.getStaticTripCount();
  return !loop->hasAttr(kSlicesAttr) && !(trips && trips->ule(1));
}

/// For the loads and gathers in `loop` itself.
static void planLoop(scf::ForOp loop, const RegisterPressure &pressure,
                     const Plan &plan) {
  SmallVector<Operation *> reads;
  // These run early anyway, along with the reads that they place.
  DenseSet<Operation *> addresses;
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
      remarkUnpipelined(op, *obstacle);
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
                  pressure.getPeakWords(loop) / plan.threads -
                  countGatherAddressWords(loop);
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
      remarkUnpipelined(read, {"no registers are left to load it early",
                               kLighterLoads.str()});
}

/// Why `read` is in a loop, and yet out of `planLoop`'s reach.
static std::optional<Obstacle> findUnplanned(Operation *read) {
  bool isSliced = read->getParentOp()->hasAttr(kSlicesAttr);
  Operation *whole = isSliced ? read->getParentOp() : read;
  auto loop = whole->getParentOfType<scf::ForOp>();
  if (!loop)
    return whole->getParentOfType<scf::WhileOp>() ? AddressSlice().add(read, {})
                                                  : std::nullopt;
  if (!repeats(loop))
    return std::nullopt;
  if (isSliced)
    return Obstacle{"a thread has too many narrow loads of it to hold at once",
                    kLighterLoads.str()};
  return findLoopObstacle(loop, hasInnerReads(loop));
}

void planPrefetches(KernelOp kernel, const RegisterPressure &pressure,
                    const Plan &plan) {
  kernel.walk([&](Operation *op) {
    if (auto loop = dyn_cast<scf::ForOp>(op)) {
      if (repeats(loop) && hasTiles(loop) &&
          !findLoopObstacle(loop, hasInnerReads(loop)))
        planLoop(loop, pressure, plan);
    } else if (readsArgument(op)) {
      if (std::optional<Obstacle> obstacle = findUnplanned(op))
        remarkUnpipelined(op, *obstacle);
    }
  });
}

} // namespace weft::tile
