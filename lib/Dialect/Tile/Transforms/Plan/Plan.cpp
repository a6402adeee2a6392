// Decides how a portable kernel runs, from its description, the target and its
// pins. It only writes attributes, which later passes follow:
//
//   tile.kernel ... attributes {tile.plan = #tile.plan<threads = 256, ...>} {
//     %a = tile.load ... {tile.transport = #tile.transport<by = tma, producer =
//     0>} %d = tile.mma ... {plan = #tile.mma_plan<"wgmma.f32.f16", ...>}
//
// Stages are left to `--tile-plan-pipelines`. They get the shared memory that
// exchanges leave, which is known only once tiles have their distributions.

#include "Dialect/Tile/Analysis/Distributions.h"
#include "Dialect/Tile/Analysis/Preconditions.h"
#include "Dialect/Tile/Analysis/Products.h"
#include "Dialect/Tile/Analysis/SharedLayout.h"
#include "Dialect/Tile/Analysis/SplitSums.h"
#include "Dialect/Tile/IR/Pins.h"
#include "Dialect/Tile/Transforms/Passes.h"
#include "Dialect/Tile/Transforms/Plan/PlanDelays.h"
#include "Dialect/Tile/Transforms/Plan/PlanEpilogue.h"
#include "Dialect/Tile/Transforms/Plan/PlanProducts.h"
#include "Dialect/Tile/Transforms/Plan/PlanRegisterTiles.h"
#include "Dialect/Tile/Transforms/Plan/PlanSplitK.h"
#include "Dialect/Tile/Transforms/Plan/PlanStreamK.h"
#include "Dialect/Tile/Transforms/Plan/PlanTransports.h"

using namespace mlir;

namespace weft::tile {

#define GEN_PASS_DEF_TILEPLAN
#include "Dialect/Tile/Transforms/Passes.h.inc"

/// Left free for barriers, alignment and small changes of distribution.
constexpr int64_t kReservedSharedBytes = int64_t{2} * 1024;
constexpr int64_t kMaxWordsPerThread = 32;
/// A producer that issues `cp.async` keeps an address for each row.
constexpr int64_t kMinCopyingRegisters = 56;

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

/// The count that a pin, a pinned tile, or an earlier pass has fixed.
static std::optional<int64_t> getFixedThreads(KernelOp kernel) {
  std::optional<int64_t> threads = getPin(kernel, kThreadsPin);
  if (auto plan = kernel->getAttrOfType<PlanAttr>(kPlanAttr))
    threads = plan.getThreads();
  kernel.walk([&](Operation *op) {
    for (Value result : op->getResults())
      if (std::optional<Distribution> pinned = getDistribution(result);
          pinned && !threads)
        threads = pinned->threadCount();
  });
  kernel.walk([&](MmaOp mma) {
    if (mma.getPlan() && !threads)
      threads = countThreads(mma.getPlanAttr());
  });
  return threads;
}

static Type getLargestTile(KernelOp kernel) {
  Type largest = RankedTensorType::get({1}, Builder(kernel).getI32Type());
  kernel.walk([&](Operation *op) {
    for (Type type : op->getResultTypes())
      if (isa<TensorType>(type) && getTileWords(type) > getTileWords(largest))
        largest = type;
  });
  return largest;
}

/// The buffer through which a tile may have to reach its pinned distribution.
static int64_t getPinnedExchangeBytes(KernelOp kernel) {
  int64_t bytes = 0;
  kernel.walk([&](RedistributeOp op) {
    bytes = std::max(bytes, getTileBytes(op.getType()));
  });
  return bytes;
}

/// The same for a tile that a loop loads straight to registers. Stages give way
/// to such a buffer, unless they are pinned.
static int64_t getLoadedExchangeBytes(KernelOp kernel) {
  int64_t bytes = 0;
  kernel.walk([&](Operation *op) {
    if (!readsArgument(op) || getTransport(op).isCopy() ||
        !op->getParentOfType<scf::ForOp>())
      return;
    // An element takes a whole byte there.
    auto type = cast<TensorType>(op->getResult(0).getType());
    bytes = std::max({bytes, getTileBytes(type), type.getNumElements()});
  });
  return getPin(kernel, kStagesPin) ? bytes : 0;
}

namespace {
class Planner {
public:
  Planner(KernelOp kernel, const Target &target)
      : kernel(kernel), target(target), description(kernel, target),
        pinnedBytes(packSharedMemory(kernel, target).bytes) {}

  LogicalResult run();

private:
  LogicalResult planProducts();
  void planBlock();
  void enlargeProducers();
  /// The shared memory for staged tiles, in each of `occupancy` blocks.
  int64_t getRoom(int64_t occupancy) const {
    return getSharedLimit(occupancy, target) - kReservedSharedBytes -
           pinnedBytes;
  }
  int64_t getSplitBuffersBytes() const;
  /// Whether each thread of such a block has registers for its tiles.
  bool fitsRegisters(const BlockShape &block, int64_t working) const;
  bool allProducts(function_ref<bool(MmaOp)> test) const {
    return llvm::all_of(description.products, test);
  }
  bool onlyAccumulates() const {
    return allProducts(
        [](MmaOp mma) { return Accumulation(mma).loop != nullptr; });
  }

  KernelOp kernel;
  const Target &target;
  Description description;
  int64_t pinnedBytes;
  Staging staging;
  Plan plan;
  bool producerCopies = false;
};
} // namespace

LogicalResult Planner::planProducts() {
  ProductPlanner planner(description, staging.operandsFit, target);
  if (std::optional<int64_t> fixed = getFixedThreads(kernel))
    plan.threads = *fixed;
  else if (description.products.empty())
    plan.threads = chooseThreadsForTile(getLargestTile(kernel), target);
  else if (target.sharedBanks == 0)
    plan.threads = chooseRegisterThreads(description.products, target);
  else
    plan.threads = planner.chooseThreads();
  if (plan.threads > target.maxThreads)
    return emitError(kernel.getLoc())
           << "the kernel is pinned to " << plan.threads
           << " threads, but a block on " << target.name << " has at most "
           << target.maxThreads;
  if (target.sharedBanks == 0)
    planRegisterTiles(kernel, description.products, plan.threads, target);
  for (MmaOp mma : description.products) {
    if (!mma.getPlan())
      mma.setPlanAttr(planner.choosePlan(mma, plan.threads));
    if (failed(getMmaDistributions(mma, plan.threads, target)))
      return failure();
  }
  return success();
}

int64_t Planner::getSplitBuffersBytes() const {
  int64_t bytes = 0;
  for (MmaOp mma : description.products)
    if (getIssue(mma).splitK || getDepthUnits(mma.getPlanAttr()) > 1)
      bytes += getSplitBytes(mma, plan.threads);
  return bytes;
}

bool Planner::fitsRegisters(const BlockShape &block, int64_t working) const {
  int64_t budget = getRegisterBudget(block, target).consumers;
  return allProducts([&](MmaOp mma) {
    int64_t words = description.pressure.getSumWords(mma) *
                        getDepthUnits(mma.getPlanAttr()) +
                    getOperandWords(mma);
    return llvm::divideCeilSigned(words, block.threads) + working <= budget;
  });
}

/// Chooses the occupancy and the producers, which trade registers and shared
/// memory against each other.
void Planner::planBlock() {
  bool hasMatrixUnits = !allProducts(
      [](MmaOp mma) { return !getInstruction(mma.getPlanAttr()); });
  bool hasWarpgroups =
      !allProducts([](MmaOp mma) { return !isAsynchronous(mma); });
  bool mayProduce = target.bulkCopies && hasMatrixUnits &&
                    plan.threads % target.subgroupSize == 0 &&
                    plan.threads + kWarpgroupThreads <= target.maxThreads;
  bool wantsTma = mayProduce && suitsProducer(staging, /*mayCopy=*/false);

  // With two blocks to an SM, one's start and end overlap the other's work. A
  // narrow product is over quickly, and one warpgroup of mma.sync can't keep
  // the tensor cores busy. Two warps then do for the producers, unless the
  // consumers need their registers.
  bool isNarrowWork = allProducts(isNarrow);
  BlockShape paired{plan.threads, wantsTma ? 2 * target.subgroupSize : 0, 2};
  if (wantsTma && !hasWarpgroups &&
      !fitsRegisters(paired, 2 * kWorkingRegisters))
    paired.producerThreads = kWarpgroupThreads;
  // Arithmetic between products, and the bounds that come with it, take more on
  // both sides.
  if (wantsTma && hasWarpgroups && !onlyAccumulates() &&
      !fitsRegisters(paired, 3 * kWorkingRegisters))
    paired = {plan.threads, kWarpgroupThreads, 2, kMinCopyingRegisters};
  bool pairs =
      hasMatrixUnits &&
      (isNarrowWork || (!hasWarpgroups && plan.threads <= kWarpgroupThreads)) &&
      staging.size.withStages(kWantedStages) + getSplitBuffersBytes() <=
          getRoom(2) &&
      fitsRegisters(paired, kWorkingRegisters +
                                description.countFillRegisters(plan.threads));

  BlockShape block{plan.threads, wantsTma ? kWarpgroupThreads : 0,
                   getPin(kernel, kResidentBlocksPin).value_or(pairs ? 2 : 1)};
  if (block.occupancy > 1) {
    block.producerThreads = paired.producerThreads;
    block.producerRegisters = paired.producerRegisters;
  } else if (BlockShape copying{plan.threads, kWarpgroupThreads, 1,
                                kMinCopyingRegisters};
             mayProduce && hasWarpgroups &&
             suitsCopyingProducer(staging, kWarpgroupThreads) &&
             fitsRegisters(copying, kMinWorkingRegisters)) {
    // The consumers' own copies would need a barrier in each iteration, and
    // with it a wait for the product before.
    block = copying;
    producerCopies = true;
    for (int64_t wanted = countProducerRegisters(staging, kWarpgroupThreads);
         copying.producerRegisters < wanted &&
         fitsRegisters(copying, kWorkingRegisters);
         ++copying.producerRegisters)
      block = copying;
  } else if (!hasWarpgroups && !fitsRegisters(block, kWorkingRegisters)) {
    block.producerThreads = 0;
  }

  RegisterBudget budget = getRegisterBudget(block, target);
  plan.occupancy = block.occupancy;
  plan.producerThreads = block.producerThreads;
  plan.registers = budget.consumers;
  plan.producerRegisters = budget.producers;
}

/// Producers that find their own share of K keep its bounds in registers.
void Planner::enlargeProducers() {
  constexpr int64_t kShareRegisters = 16;
  BlockShape block{plan.threads, plan.producerThreads, plan.occupancy,
                   plan.producerRegisters + kShareRegisters};
  RegisterBudget budget = getRegisterBudget(block, target);
  if (plan.producerRegisters == 0 || budget.producers == 0 ||
      !fitsRegisters(block, 2 * kWorkingRegisters))
    return;
  plan.registers = budget.consumers;
  plan.producerRegisters = budget.producers;
}

LogicalResult Planner::run() {
  staging = chooseStaging(description, getRoom(1), target);
  if (failed(planProducts()))
    return failure();
  planSplitK(description, getRoom(1) - staging.size.withStages(2), target,
             plan);
  planBlock();
  // Its launch then overlaps the end of the one before.
  plan.earlyLaunch =
      target.earlyLaunches &&
      (!description.products.empty() || getPin(kernel, kEarlyLaunchPin) ||
       llvm::any_of(description.reads,
                    [](const Read &read) { return read.loop != nullptr; }));
  planTransports(description, plan, producerCopies, target, staging);
  if (failed(planStreamK(description, target, plan)))
    return failure();
  if (plan.streamK || (plan.splitK && producerCopies))
    enlargeProducers();
  planDelays(description, plan);
  if (staging.operandsFit) {
    // A loop that only accumulates holds a stage for an iteration longer.
    int64_t stages = getPin(kernel, kStagesPin)
                         .value_or(onlyAccumulates() ? kWantedStages : 2);
    planEpilogue(description, plan,
                 getRoom(plan.occupancy) - getSplitBuffersBytes() -
                     staging.size.withStages(stages) -
                     getPinnedExchangeBytes(kernel) -
                     getLoadedExchangeBytes(kernel),
                 target);
  }
  setPlan(kernel, plan);
  return success();
}

namespace {
struct PlanPass : impl::TilePlanBase<PlanPass> {
  void runOnOperation() override {
    KernelOp kernel = getOperation();
    FailureOr<Target> target = getTarget(kernel);
    if (failed(target) || failed(checkTiles(kernel, *target)))
      return signalPassFailure();
    if (auto plan = kernel->getAttrOfType<PlanAttr>(kPlanAttr);
        plan && plan.getRegisters() != 0)
      return;
    WalkResult batch = kernel.walk([](MmaOp mma) -> WalkResult {
      return mma.getType().getRank() == 2
                 ? success()
                 : mma.emitOpError(
                       "has a batch; run --tile-simplify-shapes first");
    });
    if (batch.wasInterrupted() || failed(Planner(kernel, *target).run()))
      signalPassFailure();
  }
};
} // namespace

} // namespace weft::tile
