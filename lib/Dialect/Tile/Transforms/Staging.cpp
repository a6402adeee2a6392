#include "Dialect/Tile/Transforms/Staging.h"

#include "Dialect/Tile/Analysis/BulkCopies.h"
#include "Dialect/Tile/Analysis/Distributions.h"
#include "Dialect/Tile/Analysis/IndexFacts.h"
#include "Dialect/Tile/Analysis/Memory.h"
#include "Dialect/Tile/Analysis/SharedLayout.h"
#include "Dialect/Tile/IR/Annotations.h"
#include "Dialect/Tile/Transforms/Int.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace weft::tile {

constexpr int64_t kMinCopyBytes = 4;
/// Two of these leave room for four stages of the largest operands.
constexpr int64_t kMaxChunkBytes = int64_t{16} * 1024;

static SmallVector<Value> getIndices(ImplicitLocOpBuilder &builder, Type tile,
                                     ArrayRef<int64_t> origin) {
  SmallVector<int64_t> numbers(origin);
  numbers.resize(getShapeOf(tile).size());
  return llvm::map_to_vector(
      numbers, [&](int64_t number) { return Int(number).asIndex(builder); });
}

void storeToBuffer(ImplicitLocOpBuilder &builder, Value tile, Value buffer,
                   ArrayRef<int64_t> origin) {
  StoreOp::create(builder, tile, buffer,
                  getIndices(builder, tile.getType(), origin));
}

Value loadFromBuffer(ImplicitLocOpBuilder &builder, Type tile, Value buffer,
                     ArrayRef<int64_t> origin) {
  return LoadOp::create(builder, tile, buffer,
                        getIndices(builder, tile, origin), nullptr);
}

void setStageCount(AllocOp buffer, int64_t count) {
  SmallVector<int64_t> shape(buffer.getType().getShape());
  if (!buffer.getStaged()) {
    shape.insert(shape.begin(), count);
    buffer.setStaged(true);
    if (std::optional<uint64_t> dim = buffer.getContiguousDim())
      buffer.setContiguousDim(*dim + 1);
  }
  shape.front() = count;
  buffer.getResult().setType(MemRefType::get(
      shape, buffer.getType().getElementType(), MemRefLayoutAttrInterface(),
      buffer.getType().getMemorySpace()));
}

Value getStage(ImplicitLocOpBuilder &builder, AllocOp buffer, Value stage) {
  SmallVector<Subscript> subscripts(buffer.getType().getRank());
  subscripts.front().offset = stage;
  return ViewOp::create(builder, buffer, subscripts);
}

static bool readsArgument(LoadOp load) {
  return load && isa<TensorType>(load.getType()) &&
         !isShared(load.getSource().getType()) &&
         !getElementTypeOrSelf(load.getType()).isInteger(4) &&
         !load.getDilation() && !load.getClamped();
}

static bool canCopy(LoadOp load, const Target &target) {
  Contiguity source = getContiguity(load.getSource(), load.getIndices(),
                                    getShapeOf(load.getType()));
  return target.asyncCopies && !load.getPadding() && !getDistribution(load) &&
         source.width * getElementBytes(load.getType()) >= kMinCopyBytes &&
         !isWritten(getRoot(load.getSource()));
}

SmallVector<LoadOp> listLeaves(Value tile) {
  Operation *op = tile.getDefiningOp();
  if (!op || !op->hasOneUse())
    return {};
  if (auto load = dyn_cast<LoadOp>(op); readsArgument(load))
    return {load};
  SmallVector<LoadOp> leaves;
  if (isPointwise(op) ||
      isa<BitcastOp, BroadcastOp, ReshapeOp, TransposeOp>(op))
    for (Value operand : op->getOperands())
      if (isa<TensorType>(operand.getType()))
        llvm::append_range(leaves, listLeaves(operand));
  return leaves;
}

/// Makes `load` fill a new buffer. The caller replaces its uses.
static AllocOp fillBuffer(LoadOp load, const Target &target) {
  ImplicitLocOpBuilder builder(load.getLoc(), load);
  auto type = cast<RankedTensorType>(load.getType());
  Contiguity source =
      getContiguity(load.getSource(), load.getIndices(), type.getShape());
  auto buffer =
      AllocOp::create(builder, type.getShape(), type.getElementType());
  buffer.setContiguousDim(source.dim);
  buffer.setSwizzleAttr(load->getAttrOfType<SwizzleAttr>(kSwizzleAttr));
  load->removeAttr(kSwizzleAttr);
  if (canCopy(load, target))
    CopyOp::create(builder, load.getSource(), load.getIndices(), buffer,
                   /*async=*/false, nullptr, /*multicast=*/false);
  else
    storeToBuffer(builder, builder.clone(*load)->getResult(0), buffer);
  return buffer;
}

/// Moves what `tile` alone is computed from, back to its buffers, to just
/// before `user`. Their copies then follow each other, and can share their
/// stages.
static void sinkToUser(Value tile, Operation *user) {
  Operation *op = tile.getDefiningOp();
  auto load = dyn_cast_if_present<LoadOp>(op);
  if (!op || !op->hasOneUse() || op->getBlock() != user->getBlock() ||
      !isa<TensorType>(tile.getType()) ||
      !(load ? load->hasAttr(kInBoundsAttr) &&
                   isShared(load.getSource().getType())
             : op->getNumRegions() == 0 && isPure(op) && !isa<MmaOp>(op)))
    return;
  op->moveBefore(user);
  for (Value operand : op->getOperands())
    sinkToUser(operand, op);
}

/// Makes the users of `load` read it from a buffer, which nothing else writes.
static AllocOp stageLoad(LoadOp load, const Target &target) {
  AllocOp buffer = fillBuffer(load, target);
  ImplicitLocOpBuilder builder(load.getLoc(), load);
  Value reloaded = loadFromBuffer(builder, load.getType(), buffer);
  reloaded.getDefiningOp()->setAttr(kInBoundsAttr, builder.getUnitAttr());
  load.replaceAllUsesWith(reloaded);
  load.erase();
  return buffer;
}

/// A gather is wide only under a distribution of its own.
static void stageGather(GatherOp gather) {
  ImplicitLocOpBuilder builder(gather.getLoc(), gather.getContext());
  builder.setInsertionPointAfter(gather);
  OpOperand &use = *gather->use_begin();
  Value buffer = AllocOp::create(builder, gather.getType().getShape(),
                                 gather.getType().getElementType());
  storeToBuffer(builder, gather, buffer);
  use.set(loadFromBuffer(builder, gather.getType(), buffer));
}

static void stageLeaves(Value tile, const Target &target) {
  if (auto gather = tile.getDefiningOp<GatherOp>();
      gather && gather->hasOneUse() &&
      !isShared(gather.getSource().getType()) && !getDistribution(gather) &&
      gather.getType().getElementTypeBitWidth() >= 8)
    return stageGather(gather);
  int64_t elements = cast<ShapedType>(tile.getType()).getNumElements();
  for (LoadOp load : listLeaves(tile)) {
    // A small tile, such as of scales, is worth staging only to start it early.
    constexpr int64_t kSmallRatio = 16;
    if (cast<ShapedType>(load.getType()).getNumElements() * kSmallRatio <=
            elements &&
        (load->getBlock() != tile.getParentBlock() || !canCopy(load, target)))
      continue;
    stageLoad(load, target);
  }
}

/// The buffer that `tile` is read from whole, if only its own fill writes that.
static AllocOp getSourceBuffer(Value tile) {
  auto load = tile.getDefiningOp<LoadOp>();
  auto buffer = load ? load.getSource().getDefiningOp<AllocOp>() : nullptr;
  return buffer && load->hasAttr(kInBoundsAttr) ? buffer : nullptr;
}

/// A buffer that an argument fills with `tile`, if it is loaded from one that
/// an instruction can read it in the order of. Several products may share it.
static Value stageWhole(Value tile, int depthDim, const Target &target) {
  auto load = tile.getDefiningOp<LoadOp>();
  auto isReadable = [&](int64_t dim) {
    return getElementBytes(tile.getType()) == 2 || dim == depthDim;
  };
  if (AllocOp buffer = getSourceBuffer(tile))
    return isReadable(
               static_cast<int64_t>(buffer.getContiguousDim().value_or(0)))
               ? buffer
               : nullptr;
  if (!readsArgument(load) ||
      !isReadable(getContiguity(load.getSource(), load.getIndices(),
                                getShapeOf(tile.getType()))
                      .dim))
    return nullptr;
  return stageLoad(load, target);
}

/// A buffer that threads fill with a right operand.
static Value storeOperand(Value tile, Location loc) {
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

void stageOperands(MmaOp mma, const Target &target) {
  const MatrixInstruction *instruction =
      findMatrixInstruction(mma.getPlanAttr().getInstruction());
  if (!instruction || !instruction->readsShared()) {
    stageLeaves(mma.getA(), target);
    stageLeaves(mma.getB(), target);
    sinkToUser(mma.getA(), mma);
    sinkToUser(mma.getB(), mma);
    return;
  }

  Value a = stageWhole(mma.getA(), 1, target);
  if (!a)
    stageLeaves(mma.getA(), target);
  Value b = stageWhole(mma.getB(), 0, target);
  if (!b)
    b = storeOperand(mma.getB(), mma.getLoc());
  sinkToUser(mma.getA(), mma);
  ImplicitLocOpBuilder builder(mma.getLoc(), mma);
  Value started = GroupMmaOp::create(builder, a ? a : mma.getA(), b, mma.getC(),
                                     mma.getPlanAttr());
  mma->replaceAllUsesWith(
      MmaWaitOp::create(builder, started.getType(), 0, started));
  llvm::SmallSetVector<Value, 2> operands(llvm::from_range,
                                          mma->getOperands().take_front(2));
  mma.erase();
  for (Value operand : operands)
    if (operand.use_empty())
      operand.getDefiningOp()->erase();
}

/// Whether `tile` is made of sums that come transposed from their product.
static bool isTransposedSum(Value tile) {
  constexpr int kMaxOps = 32;
  SmallVector<Value> work{tile};
  for (int budget = kMaxOps; budget > 0 && !work.empty(); --budget) {
    Operation *op = work.pop_back_val().getDefiningOp();
    if (auto transpose = dyn_cast_if_present<TransposeOp>(op)) {
      if (Operation *source = transpose.getSource().getDefiningOp();
          source && holds<GroupMmaOp, MmaWaitOp>(source))
        return true;
    } else if (op && isPointwise(op)) {
      llvm::append_range(work, op->getOperands());
    }
  }
  return false;
}

/// Each thread has a share of every chunk along the columns of an accumulator.
static SmallVector<int64_t> chooseChunk(Value tile, int contiguousDim,
                                        int dim) {
  ArrayRef<int64_t> shape = getShapeOf(tile.getType());
  int64_t bytes = getElementBytes(tile.getType());
  int64_t least = dim == contiguousDim ? 32 / bytes : 8;
  SmallVector<int64_t> chunk(shape);
  chunk[dim] = dim == contiguousDim ? 128 / bytes : 128;
  while (
      shape[dim] % chunk[dim] != 0 ||
      (chunk[dim] > least && llvm::product_of(chunk) * bytes > kMaxChunkBytes))
    chunk[dim] /= 2;
  return chunk;
}

int64_t stageResult(StoreOp store, int64_t budget) {
  ArrayRef<int64_t> shape = getShapeOf(store.getValue().getType());
  std::optional<BulkRegion> region =
      getBulkRegion(store.getDestination(), store.getIndices(), shape);
  auto kernel = store->getParentOfType<KernelOp>();
  // The engine's writes are ordered with no other access, its own included, and
  // it takes no negative coordinate.
  if (!region ||
      !fitsPanels(shape, getContiguity(store.getDestination(),
                                       store.getIndices(), shape)
                             .dim) ||
      store->getParentOfType<scf::ForOp>() ||
      store->getParentOfType<scf::WhileOp>() ||
      !llvm::all_of(region->indices, isNonNegative) ||
      llvm::any_of(getAccesses(kernel), [&](const Access &access) {
        return access.op != store &&
               llvm::is_contained(getAliases(region->array), access.root);
      }))
    return 0;

  int contiguousDim =
      getContiguity(store.getDestination(), store.getIndices(), shape).dim;
  int dim = isTransposedSum(store.getValue()) ? 0 : contiguousDim;
  SmallVector<int64_t> chunk =
      chooseChunk(store.getValue(), contiguousDim, dim);
  int64_t chunks = shape[dim] / chunk[dim];
  int64_t stages = std::min<int64_t>(chunks, 2);
  int64_t bytes = stages * llvm::product_of(chunk) *
                  getElementBytes(store.getValue().getType());
  if (bytes > budget)
    return 0;

  auto builder =
      ImplicitLocOpBuilder::atBlockBegin(store.getLoc(), kernel.getBody());
  auto buffer = AllocOp::create(
      builder, chunk, store.getDestination().getType().getElementType());
  buffer.setContiguousDim(contiguousDim);
  setStageCount(buffer, stages);
  // A block must outlive the engine's reads of its shared memory.
  builder.setInsertionPointToEnd(kernel.getBody());
  BulkWaitOp::create(builder, 0);

  // Each barrier both publishes a chunk and frees the other buffer. After an
  // odd number of chunks, the next tile's first buffer is the one still in use.
  builder.setInsertionPoint(store);
  auto synchronize = [&] {
    BulkWaitOp::create(builder, 0);
    BarrierOp::create(builder, /*engines=*/true);
  };
  if (chunks % 2 != 0)
    synchronize();
  for (int64_t number : llvm::seq(chunks)) {
    Value stage =
        getStage(builder, buffer, Int(number % stages).asIndex(builder));
    SmallVector<int64_t> origin(2, 0);
    origin[dim] = -number * chunk[dim];
    storeToBuffer(builder, store.getValue(), stage, origin);
    synchronize();
    SmallVector<Value> indices = region->indices;
    Value &index = indices[region->dims[dim]];
    index = (Int(builder, index) + number * chunk[dim]).asIndex(builder);
    BulkStoreOp::create(builder, stage, region->array, indices, region->dims);
  }
  store.erase();
  return bytes;
}

} // namespace weft::tile
