// Routes tiles through shared memory, as their transports say:
//
//   %a = tile.load %x[%m, %k] {by = tma}   %buffer = tile.alloc
//   %d = tile.mma %a, %b, %c               tile.copy %x[%m, %k], %buffer {by =
//   tma}
//                                          %e = tile.group_mma %buffer, %other,
//                                          %c %d = tile.mma_wait 0, %e
//
// Each product reads a buffer for itself, so one load can serve any number.

#include "Dialect/Tile/Analysis/AddressSlice.h"
#include "Dialect/Tile/Analysis/CarriedTiles.h"
#include "Dialect/Tile/Analysis/Contiguity.h"
#include "Dialect/Tile/Analysis/Distributions.h"
#include "Dialect/Tile/Analysis/InvariantOperands.h"
#include "Dialect/Tile/Analysis/Products.h"
#include "Dialect/Tile/Analysis/Resources.h"
#include "Dialect/Tile/Analysis/SharedLayout.h"
#include "Dialect/Tile/IR/Annotations.h"
#include "Dialect/Tile/IR/Pins.h"
#include "Dialect/Tile/IR/Plan.h"
#include "Dialect/Tile/Transforms/Memory/StageResults.h"
#include "Dialect/Tile/Transforms/Passes.h"
#include "Dialect/Tile/Utils/BufferedOperands.h"
#include "Dialect/Tile/Utils/Buffers.h"
#include "Dialect/Tile/Utils/DeadCode.h"
#include "Dialect/Tile/Utils/Numbers.h"

using namespace mlir;

namespace weft::tile {

#define GEN_PASS_DEF_TILESTAGETILES
#include "Dialect/Tile/Transforms/Passes.h.inc"

namespace {
/// Computes tiles again under a given distribution, beside the originals. A
/// copy's subscripts then need no exchange, whoever else uses them.
class Recomputer {
public:
  Value get(Value tile, const Distribution &distribution);

private:
  DenseMap<std::pair<Value, Type>, Value> known;
};
} // namespace

Value Recomputer::get(Value tile, const Distribution &distribution) {
  if (!isa<TensorType>(tile.getType()))
    return tile;
  RankedTensorType type = withDistribution(tile.getType(), distribution);
  if (Value found = known.lookup({tile, type}))
    return found;
  ImplicitLocOpBuilder builder(tile.getLoc(), tile.getContext());
  builder.setInsertionPointAfterValue(tile);
  Operation *op = tile.getDefiningOp();
  std::optional<Distribution> needed = getRecomputedOperands(op, distribution);
  Value result;
  if (!needed) {
    result = RedistributeOp::create(builder, type, tile);
  } else if (auto constant = dyn_cast<arith::ConstantOp>(op)) {
    result = arith::ConstantOp::create(
        builder, cast<DenseElementsAttr>(constant.getValue()).reshape(type));
  } else {
    Operation *copy = builder.clone(*op);
    copy->removeAttr(kTransportAttr);
    for (OpOperand &operand : copy->getOpOperands())
      operand.set(get(operand.get(), *needed));
    result = copy->getResult(0);
    result.setType(type);
  }
  return known[{tile, type}] = result;
}

/// Makes a new buffer hold what `read` gives. The caller replaces its uses.
static AllocOp fillBuffer(Operation *read, const Plan &plan) {
  ImplicitLocOpBuilder builder(read->getLoc(), read);
  TileTransfer access = *asAccess(read);
  auto type = cast<RankedTensorType>(access.tile.getType());
  Contiguity source = getContiguity(read);
  Transport transport = getTransport(read);
  auto buffer =
      AllocOp::create(builder, type.getShape(), type.getElementType());
  buffer.setContiguousDim(source.dim);
  buffer.setSwizzleAttr(read->getAttrOfType<SwizzleAttr>(kSwizzlePin));
  read->removeAttr(kSwizzlePin);
  if (!transport.isCopy()) {
    read->removeAttr(kTransportAttr);
    storeToBuffer(builder, builder.clone(*read)->getResult(0), buffer);
    return buffer;
  }

  bool byProducer =
      transport.producer && transport.by == TransportKind::CpAsync;
  Distribution distribution =
      Distribution::blocked(type.getShape(), source.dim, source.width,
                            byProducer ? plan.producerThreads : plan.threads);
  bool gathers = isa<GatherOp>(read);
  Recomputer recomputer;
  SmallVector<Value> place =
      llvm::map_to_vector(access.indices, [&](Value index) {
        return recomputer.get(index, distribution);
      });
  auto copy = CopyOp::create(
      builder, access.memory, gathers ? ValueRange() : ValueRange(place),
      gathers ? ValueRange(place) : ValueRange(), buffer, /*async=*/false,
      builder.getAttr<DistributionAttr>(distribution));
  setTransport(copy, transport);
  return buffer;
}

static Value readBuffer(ImplicitLocOpBuilder &builder, Type tile,
                        Value buffer) {
  Value loaded = loadFromBuffer(builder, tile, buffer);
  loaded.getDefiningOp()->setAttr(kInBoundsAttr, builder.getUnitAttr());
  return loaded;
}

/// Replaces `tile` by one read of `buffer`, just before its first user.
static void replaceByRead(Value tile, AllocOp buffer) {
  Operation *first = nullptr;
  for (Operation *user : tile.getUsers())
    if (Operation *outer = tile.getParentBlock()->findAncestorOpInBlock(*user);
        !first || outer->isBeforeInBlock(first))
      first = outer;
  if (!first)
    return;
  ImplicitLocOpBuilder builder(tile.getLoc(), first);
  tile.replaceAllUsesWith(readBuffer(builder, tile.getType(), buffer));
}

static SmallVector<OpOperand *> listProductUses(Value tile) {
  SmallVector<OpOperand *> uses;
  for (OpOperand &use : tile.getUses())
    if (isa<MmaOp>(use.getOwner()))
      uses.push_back(&use);
  return uses;
}

/// Gives each product that takes `tile` or its transpose a read of `buffer`,
/// and the other users one between them, just before the first.
static void replaceByReads(Value tile, AllocOp buffer) {
  ImplicitLocOpBuilder builder(tile.getLoc(), tile.getDefiningOp());
  for (OpOperand *use : listProductUses(tile))
    use->set(readBuffer(builder, tile.getType(), buffer));
  for (Operation *user : llvm::to_vector(tile.getUsers())) {
    if (!isa<TransposeOp>(user))
      continue;
    for (OpOperand *use : listProductUses(user->getResult(0))) {
      Value read = readBuffer(builder, tile.getType(), buffer);
      Operation *transpose = builder.clone(*user);
      transpose->setOperand(0, read);
      use->set(transpose->getResult(0));
    }
    if (user->use_empty())
      user->erase();
  }
  replaceByRead(tile, buffer);
}

/// The buffer that `op` reads whole, if only its own fill writes that.
static AllocOp getSourceBuffer(Operation *op) {
  auto load = dyn_cast_if_present<LoadOp>(op);
  return load && load->hasAttr(kInBoundsAttr)
             ? load.getSource().getDefiningOp<AllocOp>()
             : nullptr;
}

/// Moves the ops that only serve `product`, back to their buffers, to just
/// before it. Each operand is then made where it is used, and holds registers
/// briefly.
static void sinkOperands(Operation *product) {
  llvm::SmallPtrSet<Operation *, 16> sunk{product};
  SmallVector<Operation *> ordered;
  SmallVector<Value> work(product->getOperands().take_front(2));
  while (!work.empty()) {
    Value tile = work.pop_back_val();
    Operation *op = tile.getDefiningOp();
    if (!op || op->getBlock() != product->getBlock() ||
        !isa<TensorType>(tile.getType()) ||
        !(getSourceBuffer(op) ||
          (op->getNumRegions() == 0 && isPure(op) && !isa<MmaOp>(op))) ||
        !llvm::all_of(op->getUsers(),
                      [&](Operation *user) { return sunk.contains(user); }) ||
        !sunk.insert(op).second)
      continue;
    ordered.push_back(op);
    llvm::append_range(work, op->getOperands());
  }
  for (Operation *op : llvm::reverse(ordered))
    op->moveBefore(product);
}

/// The buffer that holds a factor, if an instruction can read it as it lies.
/// Only 16-bit elements may have another dimension than K contiguous.
static AllocOp getReadableBuffer(const Factor &factor, uint64_t depthDim) {
  AllocOp buffer = getSourceBuffer(factor.source.getDefiningOp());
  return buffer && (getElementBytes(buffer.getType()) == 2 ||
                    buffer.getContiguousDim() ==
                        (factor.isTransposed ? 1 - depthDim : depthDim))
             ? buffer
             : nullptr;
}

/// A buffer that threads fill with a right operand, or a left one of 16 bits.
static AllocOp storeOperand(Value tile, Location loc) {
  ImplicitLocOpBuilder builder(loc, loc.getContext());
  builder.setInsertionPointAfterValue(tile);
  auto type = cast<RankedTensorType>(tile.getType());
  auto buffer =
      AllocOp::create(builder, type.getShape(), type.getElementType());
  if (getElementBytes(type) != 2)
    buffer.setContiguousDim(0);
  storeToBuffer(builder, tile, buffer);
  return buffer;
}

/// Replaces `mma` by a `tile.group_mma` and its wait. `stored` has the buffers
/// of the computed operands so far.
static void startAsynchronously(MmaOp mma, DenseMap<Value, AllocOp> &stored) {
  Factor left(mma.getA());
  Factor right(mma.getB());
  AllocOp a = getReadableBuffer(left, 1);
  AllocOp b = getReadableBuffer(right, 0);
  bool isRightTransposed = b && right.isTransposed;
  if (!b && !(b = stored.lookup(mma.getB())))
    b = stored[mma.getB()] = storeOperand(mma.getB(), mma.getLoc());
  bool isLeftTransposed = a && left.isTransposed;
  if (!a && hasInvariantLeft(mma) && !(a = stored.lookup(mma.getA())))
    a = stored[mma.getA()] = storeOperand(mma.getA(), mma.getLoc());
  sinkOperands(mma);

  ImplicitLocOpBuilder builder(mma.getLoc(), mma);
  bool promotes = needsPromotion(mma);
  Value start = promotes ? arith::ConstantOp::create(
                               builder, builder.getZeroAttr(mma.getType()))
                         : Value(mma.getC());
  auto product = GroupMmaOp::create(
      builder, a ? Value(a) : Value(mma.getA()), b, start, mma.getPlanAttr(),
      isLeftTransposed, isRightTransposed, nullptr);
  setIssue(product, getIssue(mma));
  Value sums =
      MmaWaitOp::create(builder, product.getType(), 0, product.getResult())
          .getResult(0);
  mma.replaceAllUsesWith(
      promotes ? arith::AddFOp::create(builder, mma.getC(), sums) : sums);
  SmallVector<Value> operands(mma->getOperands());
  mma.erase();
  eraseIfDead(operands);
}

/// Moves the arithmetic that only makes `tile` to just before its user.
static void sinkArithmetic(Value tile, Operation *user) {
  Operation *op = tile.getDefiningOp();
  if (!op || !op->hasOneUse() || op->getBlock() != user->getBlock() ||
      !isa<TensorType>(tile.getType()) ||
      !(isPointwise(op) || isa<BroadcastOp>(op)))
    return;
  op->moveBefore(user);
  for (Value operand : op->getOperands())
    sinkArithmetic(operand, op);
}

static void fillOperandBuffers(const BufferedOperands &operands) {
  DenseMap<std::pair<Value, unsigned>, AllocOp> invariants;
  for (auto [use, choice] : operands) {
    Value tile = use->get();
    ImplicitLocOpBuilder builder(use->getOwner()->getLoc(), use->getOwner());
    AllocOp own;
    AllocOp &buffer =
        choice.isInvariant ? invariants[{tile, use->getOperandNumber()}] : own;
    if (!buffer) {
      OpBuilder::InsertionGuard guard(builder);
      if (choice.isInvariant)
        builder.setInsertionPointAfterValue(tile);
      buffer =
          AllocOp::create(builder, getShapeOf(tile.getType()), choice.element);
      buffer.setContiguousDim(choice.contiguousDim);
      storeToBuffer(
          builder,
          convertNumber(builder, tile, choice.element, /*isUnsigned=*/false),
          buffer);
    }
    use->set(readBuffer(builder, withElement(tile.getType(), choice.element),
                        buffer));
    // Sums are rescaled only once the operand has left its registers.
    if (!choice.isInvariant)
      sinkArithmetic(use->getOwner()->getOperand(2), use->getOwner());
  }
}

/// A tile that would crowd `mma` is stored at the end of each iteration, and
/// loaded where the next needs it.
static void parkCarriedTiles(MmaOp mma, const Plan &plan,
                             const Target &target) {
  auto loop = dyn_cast<scf::ForOp>(mma->getParentOp());
  auto kernel = mma->getParentOfType<KernelOp>();
  if (!loop || target.sharedBanks > 0 || hasPinnedTiles(kernel))
    return;
  for (BlockArgument carried : loop.getRegionIterArgs()) {
    if (!shouldPark(carried, mma, plan.threads, target) ||
        4 * getTileWords(carried.getType()) > getBufferRoom(kernel, target))
      continue;
    ImplicitLocOpBuilder builder(mma.getLoc(), loop);
    auto buffer = AllocOp::create(builder, getShapeOf(carried.getType()),
                                  builder.getF32Type());
    storeToBuffer(builder, loop.getTiedLoopInit(carried)->get(), buffer);
    replaceByRead(carried, buffer);
    OpOperand &yielded = *loop.getTiedLoopYieldedValue(carried);
    builder.setInsertionPoint(yielded.getOwner());
    storeToBuffer(builder, yielded.get(), buffer);
    // The loop now passes its argument on unchanged, and folding drops it.
    yielded.set(carried);
    replaceByRead(loop.getTiedLoopResult(carried), buffer);
  }
}

static LogicalResult stageTiles(KernelOp kernel, const Plan &plan) {
  SmallVector<Operation *> reads;
  SmallVector<MmaOp> products;
  SmallVector<StoreOp> stores;
  kernel.walk([&](Operation *op) {
    if (auto mma = dyn_cast<MmaOp>(op))
      products.push_back(mma);
    else if (auto store = dyn_cast<StoreOp>(op);
             store && !getTransport(op).chunk.empty())
      stores.push_back(store);
    else if (readsArgument(op) && getTransport(op).by != TransportKind::Direct)
      reads.push_back(op);
  });

  // All subscripts are recomputed while the reads behind them still stand.
  SmallVector<AllocOp> buffers = llvm::map_to_vector(
      reads, [&](Operation *read) { return fillBuffer(read, plan); });
  for (auto [read, buffer] : llvm::zip(reads, buffers))
    replaceByReads(read->getResult(0), buffer);
  eraseIfDead(llvm::map_to_vector(
      reads, [](Operation *read) -> Value { return read->getResult(0); }));

  DenseMap<Value, AllocOp> stored;
  for (MmaOp mma : products)
    if (isAsynchronous(mma))
      startAsynchronously(mma, stored);
    else if (!reads.empty())
      sinkOperands(mma);
  return success(llvm::all_of(stores, [](StoreOp store) {
    return succeeded(stageResult(store, getTransport(store).chunk));
  }));
}

namespace {
struct StageTilesPass : impl::TileStageTilesBase<StageTilesPass> {
  void runOnOperation() override {
    FailureOr<Plan> plan = getPlan(getOperation());
    FailureOr<Target> target =
        succeeded(plan) ? getTarget(getOperation()) : FailureOr<Target>();
    if (failed(target))
      return signalPassFailure();
    fillOperandBuffers(chooseBufferedOperands(getOperation(), *target));
    SmallVector<MmaOp> products;
    getOperation().walk([&](MmaOp mma) { products.push_back(mma); });
    for (MmaOp mma : products)
      parkCarriedTiles(mma, *plan, *target);
    if (failed(stageTiles(getOperation(), *plan)))
      signalPassFailure();
  }
};
} // namespace

} // namespace weft::tile
