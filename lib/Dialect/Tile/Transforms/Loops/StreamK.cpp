// Lets several blocks share a tile's loop, on any target. Each runs its share
// of the trips, and the last to finish adds up the sums and writes the results:
//
//   %first, %end, ... = tile.stream_share
//   %part = scf.for %k = %first * %step to min(%end * %step, %K) ...
//   %is_last, %sums = tile.stream_sum %part ...
//   scf.if %is_last { tile.store %sums, ... }
//
// Only the writes are conditional. A producer can't know which block will be
// last, so every block loads and computes the epilogue.

#include "Dialect/Tile/Analysis/Distributions.h"
#include "Dialect/Tile/Analysis/IndexFacts.h"
#include "Dialect/Tile/Analysis/LoopSums.h"
#include "Dialect/Tile/Analysis/Memory.h"
#include "Dialect/Tile/Analysis/Products.h"
#include "Dialect/Tile/Analysis/Resources.h"
#include "Dialect/Tile/IR/Plan.h"
#include "Dialect/Tile/Transforms/Loops/Sums.h"
#include "Dialect/Tile/Transforms/Passes.h"
#include "Dialect/Tile/Utils/Int.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;

namespace weft::tile {

#define GEN_PASS_DEF_TILESTREAMK
#include "Dialect/Tile/Transforms/Passes.h.inc"

/// A TMA store moves past the array's edge instead of branching, so that its
/// chunks can still wait for the next tile.
static void makeConditional(Operation *write, Value condition) {
  ImplicitLocOpBuilder builder(write->getLoc(), write);
  auto store = dyn_cast<StoreOp>(write);
  if (!store || getTransport(store).by != TransportKind::Tma) {
    write->moveBefore(scf::IfOp::create(builder, condition).thenYield());
    return;
  }
  int contiguous = getContiguity(store.getDestination(), store.getIndices(),
                                 getShapeOf(store.getValue().getType()))
                       .dim;
  size_t dim = store.getIndices().size() - 1 - contiguous;
  Value edge = builder.createOrFold<memref::DimOp>(store.getDestination(),
                                                   static_cast<int64_t>(dim));
  store.getIndicesMutable()[dim].set(arith::SelectOp::create(
      builder, condition, store.getIndices()[dim], edge));
}

static void runShareOnly(scf::ForOp loop, StreamShareOp share) {
  ImplicitLocOpBuilder builder(loop.getLoc(), loop);
  Int lower(builder, loop.getLowerBound());
  Int step(builder, loop.getStep());
  Int first = lower + Int(builder, share.getFirst()) * step;
  // Wide accesses rest on what is known of the counter.
  if (isNonNegative(loop.getLowerBound()))
    first = max(first, 0);
  // The last share ends where the loop did, which may be just short of an
  // overflow.
  Int end = select(
      equal(Int(builder, share.getPart()) + 1, Int(builder, share.getParts())),
      Int(builder, loop.getUpperBound()),
      min(lower + Int(builder, share.getEnd()) * step,
          Int(builder, loop.getUpperBound())));
  loop.setLowerBound(first.asIndex(builder));
  loop.setUpperBound(end.asIndex(builder));
}

/// Makes a tile of a sum's start just before it is added, so that the loop
/// doesn't hold it. Any write to an array that it reads comes later still.
static void delayStart(Value tile, StreamSumOp sum) {
  Operation *op = tile.getDefiningOp();
  if (!op || !isa<TensorType>(tile.getType()) || !op->hasOneUse() ||
      op->getBlock() != sum->getBlock() || op->getNumRegions() != 0 ||
      getTransport(op).by != TransportKind::Direct ||
      !(isPure(op) || readsArgument(op)))
    return;
  op->moveAfter(sum);
  for (Value operand : op->getOperands())
    delayStart(operand, sum);
}

static void stream(KernelOp kernel, scf::ForOp loop, const Plan &plan) {
  SmallVector<Access> accesses = getAccesses(kernel);
  auto builder =
      ImplicitLocOpBuilder::atBlockBegin(loop.getLoc(), kernel.getBody());
  Value flag =
      AllocOp::create(builder, ArrayRef<int64_t>(1), builder.getI32Type());
  builder.setInsertionPointToStart(
      loop->getParentOfType<scf::ForallOp>().getBody());
  auto share = StreamShareOp::create(builder);
  Value isFirst = equal(Int(builder, share.getPart()), 0).asMask(builder);
  runShareOnly(loop, share);

  SmallVector<Value> starts = loop.getInitArgs();
  builder.setInsertionPoint(loop);
  for (OpOperand &start : loop.getInitArgsMutable())
    start.set(makeZeros(builder, start.get().getType()));
  builder.setInsertionPointAfter(loop);
  auto sum = StreamSumOp::create(
      builder, builder.getI1Type(), loop.getResultTypes(), loop.getResults(),
      share.getPart(), share.getParts(), share.getCounter(), share.getSlot(),
      flag, ValueRange());
  for (auto [part, total, start] :
       llvm::zip(loop.getResults(), sum.getSums(), starts))
    part.replaceAllUsesExcept(addStart(builder, total, start), sum);
  int64_t words = 0;
  for (Type type : loop.getResultTypes())
    words += getTileWords(type);
  if (2 * words / plan.threads + kWorkingRegisters > plan.registers)
    for (Value start : starts)
      if (start.hasOneUse() && follows(*start.user_begin(), loop))
        delayStart(start, sum);

  for (const Access &access : accesses)
    if (access.writes && !isShared(access.root.getType()))
      makeConditional(access.op,
                      follows(access.op, loop) ? sum.getIsLast() : isFirst);
}

namespace {
struct StreamKPass : impl::TileStreamKBase<StreamKPass> {
  void runOnOperation() override {
    KernelOp kernel = getOperation();
    FailureOr<Plan> plan = getPlan(kernel);
    if (failed(plan))
      return signalPassFailure();
    SmallVector<scf::ForOp> loops;
    kernel.walk([&](scf::ForOp loop) {
      if (loop->hasAttr(kStreamedAttr))
        loops.push_back(loop);
    });
    if (loops.empty() || holds<StreamSumOp>(kernel))
      return;
    if (!plan->streamK || loops.size() > 1 ||
        findSharingObstacle(loops.front())) {
      loops.back().emitOpError(
          "can't be shared as its plan says; run --tile-plan again");
      return signalPassFailure();
    }
    stream(kernel, loops.front(), *plan);
  }
};
} // namespace

} // namespace weft::tile
