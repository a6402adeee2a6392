// Starts the consumers' own copies as early as their transports say. With three
// stages:
//
//   scf.for %k ... {           copy async x[0]; commit; copy async x[1]; commit
//     tile.copy %x[%k], %a     scf.for %k ... {
//     use(%a)                    copy_wait 1; barrier
//   }                            copy async x[%k + 2]; commit
//                                use(this iteration's stage)
//                              }

#include "Dialect/Tile/Analysis/AddressSlice.h"
#include "Dialect/Tile/Analysis/Description.h"
#include "Dialect/Tile/Analysis/SharedLayout.h"
#include "Dialect/Tile/IR/Plan.h"
#include "Dialect/Tile/Transforms/Loops/Prefetch.h"
#include "Dialect/Tile/Transforms/Passes.h"
#include "Dialect/Tile/Utils/Buffers.h"
#include "Dialect/Tile/Utils/DeadCode.h"
#include "Dialect/Tile/Utils/Int.h"
#include "weft/Dialect/Tile/IR/ScheduledOps.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace weft::tile {

#define GEN_PASS_DEF_TILEPIPELINE
#include "Dialect/Tile/Transforms/Passes.h.inc"

namespace {
class LoopPipeliner {
public:
  explicit LoopPipeliner(scf::ForOp loop)
      : loop(loop), builder(loop.getLoc(), loop) {}

  LogicalResult run();

private:
  LogicalResult findCopies();
  void startCopies(const Int &from, int64_t ahead, const Int &stage);

  scf::ForOp loop;
  ImplicitLocOpBuilder builder;
  int64_t stages = 1;
  SmallVector<std::pair<CopyOp, AllocOp>> copies;
  SmallVector<Operation *> addressOps;
};
} // namespace

LogicalResult LoopPipeliner::findCopies() {
  AddressSlice slice(loop);
  for (CopyOp copy : loop.getBody()->getOps<CopyOp>()) {
    Transport transport = getTransport(copy);
    if (transport.stages < 2 || transport.producer || copy.getAsync())
      continue;
    if (!canStartEarly(copy) || !loop.getInductionVar().getType().isIndex() ||
        (stages > 1 && stages != transport.stages) ||
        slice.add(copy, copy->getOperands().drop_back()))
      return copy.emitOpError("can't start as early as its transport says; run "
                              "--tile-plan-pipelines again");
    stages = transport.stages;
    copies.emplace_back(copy, getBuffer(copy.getDestination()));
  }
  addressOps = slice.getOpsIn(loop.getBody());
  llvm::erase_if(addressOps, llvm::IsaPred<CopyOp>);
  return success();
}

/// Starts the copies of the iteration `ahead` after `from`, if there is one.
void LoopPipeliner::startCopies(const Int &from, int64_t ahead,
                                const Int &stage) {
  // A step is positive. Saying so keeps what is known of the counter's sign,
  // and with it the alignment of quotients, on which the copies were planned.
  Int counter = from + max(Int(builder, loop.getStep()), 0) * ahead;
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

LogicalResult LoopPipeliner::run() {
  if (failed(findCopies()))
    return failure();
  if (copies.empty())
    return success();
  for (auto [copy, buffer] : copies) {
    buffer->moveBefore(loop);
    setStageCount(buffer, stages);
  }
  builder.setInsertionPoint(loop);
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
  SmallVector<Value> operands;
  for (auto [copy, buffer] : copies) {
    llvm::append_range(operands, copy->getOperands());
    copy.erase();
  }
  eraseIfDead(operands);

  // The next use of the stages starts without a wait of its own.
  builder.setInsertionPointAfter(loop);
  BarrierOp::create(builder, /*engines=*/false);
  return success();
}

/// Moves an epilogue's copy before the main loop, and leaves a wait in its
/// place.
static void startBeforeLoop(CopyOp copy) {
  Operation *loop = findMainLoopBefore(copy);
  if (!getTransport(copy).early || !loop || !canStartEarly(copy))
    return;
  std::optional<SmallVector<Operation *>> ops =
      listOpsToHoist(copy, copy->getOperands().drop_back(), loop);
  if (!ops)
    return;
  ImplicitLocOpBuilder builder(copy.getLoc(), copy);
  CopyWaitOp::create(builder, 0);
  copy.getDestination().getDefiningOp()->moveBefore(loop);
  for (Operation *op : *ops)
    op->moveBefore(loop);
  copy.setAsync(true);
  builder.setInsertionPoint(loop);
  CopyCommitOp::create(builder);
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
    auto listLoops = [&] {
      SmallVector<scf::ForOp> loops;
      kernel.walk([&](scf::ForOp loop) { loops.push_back(loop); });
      return loops;
    };
    kernel.walk(startBeforeLoop);
    for (scf::ForOp loop : listLoops())
      if (failed(LoopPipeliner(loop).run()))
        return signalPassFailure();
    kernel.walk(completeInPlace);
    llvm::for_each(listLoops(), prefetchLoads);
  }
};
} // namespace

} // namespace weft::tile
