// Completes the plan, once the buffers of exchanges are known: each copy's ring
// and stages, which loads are prefetched, and how long each product stays in
// flight. Like `--tile-plan`, it only writes attributes.

#include "Dialect/Tile/Analysis/AddressSlice.h"
#include "Dialect/Tile/Analysis/Description.h"
#include "Dialect/Tile/Analysis/Distributions.h"
#include "Dialect/Tile/Analysis/Preconditions.h"
#include "Dialect/Tile/Analysis/Products.h"
#include "Dialect/Tile/Analysis/SharedLayout.h"
#include "Dialect/Tile/IR/Annotations.h"
#include "Dialect/Tile/IR/Pins.h"
#include "Dialect/Tile/Transforms/Passes.h"
#include "Dialect/Tile/Transforms/Plan/PlanMulticast.h"
#include "Dialect/Tile/Transforms/Plan/PlanPrefetches.h"
#include "Dialect/Tile/Transforms/Plan/PlanRings.h"
#include "Dialect/Tile/Transforms/Plan/PlanWaits.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using llvm::formatv;

namespace weft::tile {

#define GEN_PASS_DEF_TILEPLANPIPELINES
#include "Dialect/Tile/Transforms/Passes.h.inc"

/// More would hide no more latency. The consumers' own pipelines have less to
/// hide, and should leave room for other blocks.
constexpr int64_t kMaxRingStages = 8;
constexpr int64_t kMaxCopyStages = 4;

/// Whether `copies` has one in a loop inside `scope`.
static bool hasDeeperCopy(Operation *scope, ArrayRef<CopyOp> copies) {
  return llvm::any_of(copies, [&](CopyOp copy) {
    auto loop = copy->getParentOfType<scf::ForOp>();
    return loop && scope->isProperAncestor(loop);
  });
}

namespace {
class PipelinePlanner {
public:
  PipelinePlanner(KernelOp kernel, const Target &target, Plan &plan)
      : kernel(kernel), target(target), plan(plan) {}

  void run();

private:
  void findPipelines();
  void planStages();
  /// The stages that `copy` gets if the deepest pipeline has `depth`.
  int64_t getStages(CopyOp copy, int64_t depth) const;
  bool fits(int64_t depth) const;

  KernelOp kernel;
  const Target &target;
  Plan &plan;
  SmallVector<CopyOp> produced;
  SmallVector<CopyOp> own;
  SmallVector<StageGroup> groups;
  /// The rings that get several stages; the others change rarely.
  DenseSet<int64_t> deepRings;
  /// Those of the consumers' own copies that start in an earlier iteration.
  DenseSet<Operation *> lookahead;
};
} // namespace

void PipelinePlanner::findPipelines() {
  for (const StageGroup &group : groups) {
    CopyOp copy = group.copies.front();
    Operation *loop = copy->getParentOfType<scf::ForOp>();
    if (!getTransport(copy).early &&
        !hasDeeperCopy(loop ? loop : kernel, produced))
      deepRings.insert(getTransport(copy).ring);
  }
  for (CopyOp copy : own) {
    auto loop = copy->getParentOfType<scf::ForOp>();
    if (copy->getParentOfType<scf::WhileOp>() && !loop)
      remarkUnpipelined(copy, *AddressSlice().add(copy, {}));
    if (!loop || getTransport(copy).early)
      continue;
    // Groups of copies complete in order, so pipelines can't nest.
    std::optional<Obstacle> obstacle =
        findLoopObstacle(loop, hasDeeperCopy(loop, own));
    if (!obstacle)
      obstacle = AddressSlice(loop).add(copy, copy->getOperands().drop_back());
    if (obstacle)
      remarkUnpipelined(copy, *obstacle);
    else
      lookahead.insert(copy);
  }
}

int64_t PipelinePlanner::getStages(CopyOp copy, int64_t depth) const {
  if (Transport transport = getTransport(copy); transport.producer)
    return deepRings.contains(transport.ring) ? depth : 1;
  if (!lookahead.contains(copy))
    return 1;
  return getPin(kernel, kStagesPin) ? depth : std::min(depth, kMaxCopyStages);
}

bool PipelinePlanner::fits(int64_t depth) const {
  PlannedBuffers planned;
  int64_t barrierBytes = 0;
  for (const StageGroup &group : groups) {
    int64_t stages =
        group.sharesRing ? 0 : getStages(group.copies.front(), depth);
    barrierBytes += stages * kPipeBytesPerStage;
    for (CopyOp copy : group.copies)
      planned[getBuffer(copy.getDestination())] = {stages, kernel};
  }
  for (CopyOp copy : own)
    if (int64_t stages = getStages(copy, depth);
        stages > 1 || getTransport(copy).early)
      planned[getBuffer(copy.getDestination())] = {stages, copy->getParentOp()};
  return packSharedMemory(kernel, target, planned).bytes + barrierBytes <=
         getSharedLimit(plan.occupancy, target);
}

void PipelinePlanner::planStages() {
  if (deepRings.empty() && lookahead.empty())
    return;
  std::optional<int64_t> pin = getPin(kernel, kStagesPin);
  int64_t depth =
      pin.value_or(deepRings.empty() ? kMaxCopyStages : kMaxRingStages);
  while (!pin && depth > 1 && !fits(depth))
    --depth;
  for (CopyOp copy : llvm::concat<CopyOp>(produced, own)) {
    Transport transport = getTransport(copy);
    transport.stages = getStages(copy, depth);
    setTransport(copy, transport);
    if (!pin && depth == 1 && getStages(copy, 2) == 2)
      remarkUnpipelined(copy, {"shared memory has no room for a second stage",
                               "use a shorter tile along K"});
  }
}

/// The sums of one `wgmma` can't spill.
static LogicalResult checkRegisters(KernelOp kernel, const Plan &plan) {
  // What ptxas 13.0 needs beside them.
  constexpr int64_t kOtherRegisters = 26;
  return failure(
      kernel
          .walk([&](GroupMmaOp product) -> WalkResult {
            ArrayRef<int64_t> shape = product.getPlan().getShape();
            int64_t needed =
                shape[0] * shape[1] / kWarpgroupThreads + kOtherRegisters;
            if (needed <= plan.registers)
              return success();
            return LogicalResult(emitError(product.getLoc())
                                 << "this product needs " << needed
                                 << " registers a thread, but a block of "
                                 << plan.threads << " threads, "
                                 << plan.occupancy << " to an SM, has "
                                 << plan.registers
                                 << "; use smaller tiles, or pin fewer "
                                    "`resident_blocks` or `threads`");
          })
          .wasInterrupted());
}

/// Tiles that a loop carries stay in registers throughout.
static void reportSpills(KernelOp kernel, const RegisterPressure &pressure,
                         const Plan &plan, const Target &target) {
  kernel.walk<WalkOrder::PreOrder>([&](scf::ForOp loop) {
    int64_t carried = 0;
    for (Type type : loop.getResultTypes())
      if (isa<TensorType>(type))
        carried += getTileWords(type) / plan.threads;
    int64_t peak = pressure.getPeakWords(loop) / plan.threads +
                   countGatherAddressWords(loop);
    if (carried >= plan.registers)
      emitWarning(loop.getLoc())
          << "this loop's tiles take " << carried << " registers a thread, and "
          << target.name << " has " << plan.registers << " for each of "
          << plan.threads << " threads; it will spill, so use smaller tiles";
    else if (target.sharedBanks > 0 &&
             peak + kMinWorkingRegisters / 2 > plan.registers)
      remarkMissed(loop.getLoc(), "the loop is likely to spill",
                   {formatv("its tiles take {0} of a thread's {1} registers, "
                            "and addresses and counters need about {2}",
                            peak, plan.registers, kMinWorkingRegisters / 2),
                    "use smaller tiles"});
    else
      return WalkResult::advance();
    return WalkResult::skip();
  });
}

void PipelinePlanner::run() {
  kernel.walk([&](CopyOp copy) {
    if (canStartEarly(copy))
      (getTransport(copy).producer ? produced : own).push_back(copy);
  });
  if (!produced.empty()) {
    planMulticast(kernel, produced, target, plan);
    groups = planRings(produced, plan);
  }
  findPipelines();
  planStages();

  RegisterPressure pressure(kernel);
  planWaits(kernel, pressure, plan);
  reportSpills(kernel, pressure, plan, target);
  // Without banked shared memory, the register tiles already fill the
  // registers.
  if (target.sharedBanks > 0 && getPin(kernel, kStagesPin) != 1)
    planPrefetches(kernel, pressure, plan);
}

namespace {
struct PlanPipelinesPass : impl::TilePlanPipelinesBase<PlanPipelinesPass> {
  void runOnOperation() override {
    KernelOp kernel = getOperation();
    FailureOr<Target> target = getTarget(kernel);
    FailureOr<Plan> plan =
        succeeded(target) ? getPlan(kernel) : FailureOr<Plan>();
    if (failed(plan) || failed(checkTiles(kernel, *target)))
      return signalPassFailure();
    if (plan->grid || holds<RolesOp>(kernel))
      return;
    if (plan->registers == 0)
      plan->registers = getRegisterLimit(plan->threads, *target);
    if (failed(checkRegisters(kernel, *plan)))
      return signalPassFailure();
    PipelinePlanner(kernel, *target, *plan).run();
    setPlan(kernel, *plan);
  }
};
} // namespace

} // namespace weft::tile
