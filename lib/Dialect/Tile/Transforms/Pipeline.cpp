#include "Dialect/Tile/Analysis/SharedLayout.h"
#include "Dialect/Tile/Transforms/Int.h"
#include "Dialect/Tile/Transforms/Occupancy.h"
#include "Dialect/Tile/Transforms/Passes.h"
#include "Dialect/Tile/Transforms/Staging.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace weft::tile {

#define GEN_PASS_DEF_TILEPIPELINE
#include "Dialect/Tile/Transforms/Passes.h.inc"

/// More would hide little more latency, and leave room for fewer blocks.
constexpr int64_t kMaxStages = 4;

/// Collects, in order, the ops of the loop's body behind `value`. Fails unless
/// they are pure and depend on nothing that varies but the counter.
static LogicalResult collectAddressOps(scf::ForOp loop, Value value,
                                       llvm::SetVector<Operation *> &ops) {
  if (loop.isDefinedOutsideOfLoop(value) || value == loop.getInductionVar())
    return success();
  Operation *op = value.getDefiningOp();
  if (!op || op->getNumRegions() != 0 || !isMemoryEffectFree(op))
    return failure();
  if (ops.contains(op))
    return success();
  for (Value operand : op->getOperands())
    if (failed(collectAddressOps(loop, operand, ops)))
      return failure();
  ops.insert(op);
  return success();
}

namespace {
class LoopPipeliner {
public:
  explicit LoopPipeliner(scf::ForOp loop)
      : loop(loop), builder(loop.getLoc(), loop) {}

  void run(const Target &target);

private:
  void findCopies();
  int64_t chooseStages(const Target &target);
  void startCopies(const Int &from, int64_t ahead, const Int &stage);

  scf::ForOp loop;
  ImplicitLocOpBuilder builder;
  SmallVector<std::pair<CopyOp, AllocOp>> copies;
  llvm::SetVector<Operation *> addressOps;
};
} // namespace

void LoopPipeliner::findCopies() {
  if (!loop.getInductionVar().getType().isIndex() || loop.getUnsignedCmp())
    return;
  for (CopyOp copy : loop.getBody()->getOps<CopyOp>()) {
    llvm::SetVector<Operation *> ops = addressOps;
    if (canStartEarly(copy) &&
        llvm::all_of(copy->getOperands().drop_back(), [&](Value operand) {
          return succeeded(collectAddressOps(loop, operand, ops));
        })) {
      copies.emplace_back(copy, getBuffer(copy.getDestination()));
      addressOps = ops;
    }
  }
}

/// Replaces the buffers by ones before the loop with as many stages as fit, or
/// leaves them if two don't.
int64_t LoopPipeliner::chooseStages(const Target &target) {
  auto kernel = loop->getParentOfType<KernelOp>();
  SmallVector<AllocOp> originals;
  for (auto &[copy, buffer] : copies) {
    originals.push_back(buffer);
    buffer = cast<AllocOp>(builder.clone(*buffer));
    originals.back().replaceAllUsesWith(buffer.getResult());
    originals.back()->remove();
  }
  int64_t stages = 1;
  for (int64_t count : listStageCounts(kernel, kMaxStages)) {
    for (auto [copy, buffer] : copies)
      setStageCount(buffer, count);
    stages = count;
    if (packSharedMemory(kernel, target).bytes <=
        getSharedLimit(kernel, target))
      break;
  }
  for (auto [staged, original] : llvm::zip(copies, originals)) {
    if (stages > 1) {
      original->destroy();
      continue;
    }
    OpBuilder(staged.first).insert(original);
    staged.second.replaceAllUsesWith(original.getResult());
    staged.second.erase();
  }
  return stages;
}

/// Starts the copies of the iteration `ahead` after `from`, if there is one.
void LoopPipeliner::startCopies(const Int &from, int64_t ahead,
                                const Int &stage) {
  Int counter = from + Int(builder, loop.getStep()) * ahead;
  Value exists = less(counter, Int(builder, loop.getUpperBound()))
                     .as(builder, builder.getI1Type());
  auto guard = scf::IfOp::create(builder, exists);
  builder.setInsertionPointToStart(guard.thenBlock());
  IRMapping mapping;
  mapping.map(loop.getInductionVar(), counter.asIndex(builder));
  for (Operation *op : addressOps)
    builder.clone(*op, mapping);
  for (auto [copy, buffer] : copies) {
    mapping.map(copy.getDestination(),
                getStage(builder, buffer, stage.asIndex(builder)));
    cast<CopyOp>(builder.clone(*copy, mapping)).setAsync(true);
  }
  // Empty groups count too, which keeps the waits right when trips are few.
  builder.setInsertionPointAfter(guard);
  CopyCommitOp::create(builder);
}

void LoopPipeliner::run(const Target &target) {
  findCopies();
  int64_t stages = copies.empty() ? 1 : chooseStages(target);
  if (stages < 2)
    return;
  for (int64_t stage : llvm::seq(stages - 1))
    startCopies(Int(builder, loop.getLowerBound()), stage, stage);

  IRRewriter rewriter(builder);
  auto advance = [&](OpBuilder &at, Location loc,
                     ArrayRef<BlockArgument> carried) {
    ImplicitLocOpBuilder tail(loc, at);
    Int next = Int(tail, carried.front()) + 1;
    return SmallVector<Value>{
        select(equal(next, stages), 0, next).asIndex(tail)};
  };
  loop = cast<scf::ForOp>(*loop.replaceWithAdditionalYields(
      rewriter, Int(0).asIndex(builder), false, advance));
  Value current = loop.getRegionIterArgs().back();

  // One barrier shows both that this stage is full and that the last is free.
  builder.setInsertionPointToStart(loop.getBody());
  CopyWaitOp::create(builder, stages - 2);
  BarrierOp::create(builder, /*engines=*/false);
  Int stage(builder, current);
  startCopies(Int(builder, loop.getInductionVar()), stages - 1,
              select(equal(stage, 0), stages - 1, stage - 1));
  for (auto [copy, buffer] : copies)
    buffer.getResult().replaceUsesWithIf(
        getStage(builder, buffer, current),
        [](OpOperand &use) { return !isa<ViewOp>(use.getOwner()); });
  for (auto [copy, buffer] : copies)
    copy.erase();
  // The next use of the stages starts without a wait of its own.
  builder.setInsertionPointAfter(loop);
  BarrierOp::create(builder, /*engines=*/false);
}

/// Makes the copies that no loop took complete before the next op that may
/// read them. Neighbours still fly together.
static void completeInPlace(CopyOp copy) {
  if (copy.getAsync())
    return;
  copy.setAsync(true);
  Operation *next = copy->getNextNode();
  while (next &&
         (isa<AllocOp>(next) || (isMemoryEffectFree(next) &&
                                 !next->hasTrait<OpTrait::IsTerminator>())))
    next = next->getNextNode();
  if (auto neighbour = dyn_cast_if_present<CopyOp>(next);
      neighbour && !neighbour.getAsync())
    return;
  ImplicitLocOpBuilder builder(copy.getLoc(), copy.getContext());
  builder.setInsertionPointAfter(copy);
  CopyCommitOp::create(builder);
  CopyWaitOp::create(builder, 0);
}

namespace {
struct PipelinePass : impl::TilePipelineBase<PipelinePass> {
  void runOnOperation() override {
    KernelOp kernel = getOperation();
    FailureOr<Target> target = getTarget(kernel);
    if (failed(target))
      return signalPassFailure();
    // Groups of copies complete in order, so pipelines can't nest.
    SmallVector<scf::ForOp> loops;
    kernel.walk([&](scf::ForOp loop) {
      if (!loop.walk([&](CopyOp copy) {
                 return copy->getParentOfType<scf::ForOp>() == loop
                            ? WalkResult::advance()
                            : WalkResult::interrupt();
               })
               .wasInterrupted())
        loops.push_back(loop);
    });
    for (scf::ForOp loop : loops)
      LoopPipeliner(loop).run(*target);
    kernel.walk(completeInPlace);
  }
};
} // namespace

} // namespace weft::tile
