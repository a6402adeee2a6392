#include "Dialect/Tile/Analysis/Distributions.h"
#include "Dialect/Tile/Analysis/Launch.h"
#include "Dialect/Tile/Analysis/Memory.h"
#include "Dialect/Tile/Analysis/SharedLayout.h"
#include "Dialect/Tile/Analysis/SplitSums.h"
#include "Dialect/Tile/IR/Pins.h"
#include "Dialect/Tile/Transforms/Accumulation.h"
#include "Dialect/Tile/Transforms/Occupancy.h"
#include "Dialect/Tile/Transforms/Operands.h"
#include "Dialect/Tile/Transforms/Passes.h"
#include "Dialect/Tile/Transforms/PlanProducts.h"
#include "Dialect/Tile/Transforms/PlanRegisterTiles.h"
#include "Dialect/Tile/Transforms/Preconditions.h"
#include "Dialect/Tile/Transforms/SplitProducts.h"
#include "Dialect/Tile/Transforms/Staging.h"
#include "Dialect/Tile/Transforms/StagingSize.h"
#include "Layout/Fragments.h"

using namespace mlir;

namespace weft::tile {

#define GEN_PASS_DEF_TILEPLAN
#include "Dialect/Tile/Transforms/Passes.h.inc"

/// Left free for barriers, alignment and changes of distribution.
constexpr int64_t kReservedSharedBytes = int64_t{3} * 1024;
/// Operand stages that a result's buffers may not crowd out.
constexpr int64_t kWantedStages = 3;
constexpr int64_t kMaxWordsPerThread = 32;

/// Enough threads that each has a few wide accesses of the largest tile.
static int64_t chooseThreadsForTile(Type tile, const Target &target) {
  int64_t words = getTileWords(tile);
  int64_t threads = target.preferredThreads;
  while (threads > target.subgroupSize && threads * kVectorBytes > words * 4)
    threads /= 2;
  while (2 * threads <= target.maxThreads &&
         threads * kMaxWordsPerThread < words)
    threads *= 2;
  return threads;
}

namespace {
struct PlanPass : impl::TilePlanBase<PlanPass> {
  void runOnOperation() override {
    KernelOp kernel = getOperation();
    FailureOr<Target> found = getTarget(kernel);
    if (failed(found) || failed(checkTiles(kernel, *found)))
      return signalPassFailure();
    target = *found;

    SmallVector<MmaOp> products;
    kernel.walk([&](MmaOp mma) { products.push_back(mma); });
    for (MmaOp mma : products) {
      if (mma.getType().getRank() != 2) {
        mma.emitOpError("has a batch; run --tile-simplify-shapes first");
        return signalPassFailure();
      }
      conform(mma);
    }
    int64_t used =
        kReservedSharedBytes + packSharedMemory(kernel, target).bytes;
    auto [operandBytes, wholeBytes] =
        chooseStaging(products, target.maxSharedBytes - used);
    int64_t budget = target.maxSharedBytes - used - wholeBytes;
    canStage = target.sharedBanks > 0 && operandBytes <= budget;

    FailureOr<int64_t> threads = decideThreads(products);
    if (failed(threads))
      return signalPassFailure();
    kernel->setAttr(kThreadsAttr, Builder(kernel).getI64IntegerAttr(*threads));

    for (MmaOp mma : products) {
      if (!mma.getPlan())
        mma.setPlanAttr(target.sharedBanks == 0
                            ? planRegisterTile(mma, *threads, target)
                            : choosePlan(mma, *threads, canStage, target));
    }
    if (products.size() == 1)
      chooseResidents(products.front(), *threads, operandBytes);
    for (MmaOp mma : products) {
      if (failed(splitProduct(mma, *threads,
                              budget - (canStage ? 2 * operandBytes : 0),
                              target)))
        return signalPassFailure();
      promoteSums(mma);
    }
    if (canStage)
      stage(products,
            getSharedLimit(kernel, target) - kReservedSharedBytes - wholeBytes -
                packSharedMemory(kernel, target).bytes -
                (products.size() == 1 ? kWantedStages : 2) * operandBytes);
  }

  /// Buffers that don't all fit in `room` take turns in it.
  StagingSize chooseStaging(ArrayRef<MmaOp> products, int64_t room) {
    KernelOp kernel = getOperation();
    StagingSize size = estimateStaging(products, target);
    if (target.sharedBanks == 0 || size.stageBytes + size.wholeBytes <= room)
      return size;
    // The margin covers the gaps that packing leaves.
    int64_t peak = estimateStagingPeak(kernel, products);
    if (peak + peak / 2 > room)
      return size;
    kernel->setAttr(kReusesBuffersAttr, Builder(kernel).getUnitAttr());
    return {.stageBytes = peak};
  }

  void conform(MmaOp mma) {
    if (mma.getPlan() || llvm::any_of(mma->getOperands(), [](Value tile) {
          return getDistribution(tile).has_value();
        }))
      return;
    if (!hasFastPlan(mma, target))
      widenOperands(mma, target);
    swapOperands(mma, target);
  }

  /// A narrow product is over quickly, and bound by memory. With two blocks to
  /// an SM, one's start and end overlap the other's stream.
  void chooseResidents(MmaOp mma, int64_t threads, int64_t operandBytes) {
    KernelOp kernel = getOperation();
    const MatrixInstruction *instruction =
        findMatrixInstruction(mma.getPlanAttr().getInstruction());
    if (kernel->hasAttr(kResidentsAttr) || !instruction || !isNarrow(mma))
      return;
    kernel->setAttr(kResidentsAttr, Builder(kernel).getI64IntegerAttr(2));
    int64_t words = getTileWords(mma.getType());
    // A group keeps the whole of a computed operand, and what that is made
    // from.
    int64_t leftWords = 0;
    if (instruction->readsShared() && !mma.getA().getDefiningOp<LoadOp>()) {
      int64_t bytes = getTileBytes(mma.getA().getType());
      for (LoadOp load : listLeaves(mma.getA()))
        bytes += getTileBytes(load.getType());
      leftWords = llvm::divideCeilSigned(bytes, 4 * threads);
    }
    if (kWantedStages * operandBytes +
                4 * words * getDepthUnits(mma.getPlanAttr()) +
                kReservedSharedBytes >
            getSharedLimit(kernel, target) ||
        words * getDepthUnits(mma.getPlanAttr()) / threads + kWorkingRegisters +
                leftWords >
            getRegisterLimit(2 * (threads + 2 * target.subgroupSize), target))
      kernel->removeAttr(kResidentsAttr);
    else
      kernel->setAttr(kResidentsEstimatedAttr, Builder(kernel).getUnitAttr());
  }

  void stage(ArrayRef<MmaOp> products, int64_t resultBudget) {
    KernelOp kernel = getOperation();
    for (MmaOp mma : products)
      stageOperands(mma, target);
    if (!target.bulkCopies || !holds<GroupMmaOp>(kernel))
      return;
    SmallVector<StoreOp> stores;
    kernel.walk([&](StoreOp store) { stores.push_back(store); });
    for (StoreOp store : stores)
      if (!isShared(store.getDestination().getType()))
        resultBudget -= stageResult(store, resultBudget);
  }

  /// Follows a pin, or else the largest product, or else the largest tile.
  FailureOr<int64_t> decideThreads(ArrayRef<MmaOp> products) {
    KernelOp kernel = getOperation();
    std::optional<int64_t> threads;
    if (kernel->hasAttr(kThreadsAttr)) {
      threads = getTileThreads(kernel);
      if (!threads)
        return failure();
    }
    Type largest = RankedTensorType::get({1}, Builder(kernel).getI32Type());
    kernel.walk([&](Operation *op) {
      for (Value result : op->getResults()) {
        if (std::optional<Distribution> pinned = getDistribution(result);
            pinned && !threads)
          threads = pinned->threadCount();
        if (isa<TensorType>(result.getType()) &&
            getTileWords(result.getType()) > getTileWords(largest))
          largest = result.getType();
      }
    });
    for (MmaOp mma : products)
      if (MmaPlanAttr plan = mma.getPlanAttr(); plan && !threads)
        threads = getFragments(plan).c.threadCount() *
                  llvm::product_of(plan.getUnits());
    if (threads && *threads > target.maxThreads)
      return emitError(kernel.getLoc())
             << "the kernel is pinned to " << *threads
             << " threads, but a block on " << target.name << " has at most "
             << target.maxThreads;
    if (threads)
      return *threads;
    if (products.empty())
      return chooseThreadsForTile(largest, target);

    if (target.sharedBanks == 0)
      return chooseRegisterThreads(products, target);
    MmaOp biggest = *llvm::max_element(products, [](MmaOp a, MmaOp b) {
      return getTileWords(a.getType()) < getTileWords(b.getType());
    });
    return chooseThreads(biggest, canStage, target);
  }

  Target target;
  bool canStage = false;
};
} // namespace

} // namespace weft::tile
