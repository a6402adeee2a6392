#include "Dialect/Tile/Analysis/Memory.h"
#include "Dialect/Tile/Analysis/Rearranging.h"
#include "Dialect/Tile/Analysis/Remarks.h"
#include "Dialect/Tile/Analysis/SharedLayout.h"
#include "Dialect/Tile/Transforms/Passes.h"
#include "Dialect/Tile/Utils/AtomicResults.h"
#include "Dialect/Tile/Utils/Coordinates.h"
#include "Dialect/Tile/Utils/Numbers.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace weft::tile {

#define GEN_PASS_DEF_TILESTAGEEXCHANGES
#include "Dialect/Tile/Transforms/Passes.h.inc"

/// Larger buffers would crowd out a pipeline's stages.
constexpr int64_t kMaxBandBytes = int64_t{32} * 1024;
constexpr int64_t kMinBandBytes = 1024;
/// Small buffers that may wait at one barrier.
constexpr int64_t kMaxBatch = 4;

/// Halves the tile until it fits, where possible along a dimension in which
/// each band is whole registers of every thread, so that none needs a mask.
static Coord chooseBand(ArrayRef<int64_t> shape, int64_t maxElements,
                        ArrayRef<Distribution> sides) {
  Coord band = shape;
  while (llvm::product_of(band) > maxElements) {
    auto merit = [&](int dim) {
      int64_t half = llvm::divideCeilSigned(band[dim], 2);
      auto whole = llvm::count_if(sides, [&](const Distribution &side) {
        return side.rank() == shape.size() && side.sliced(dim, half);
      });
      return std::tuple(band[dim] > 1, whole, band[dim]);
    };
    int best = 0;
    for (int dim : llvm::seq(static_cast<int>(shape.size())))
      if (merit(dim) > merit(best))
        best = dim;
    band[best] = llvm::divideCeilSigned(band[best], 2);
  }
  return band;
}

/// The tile's elements as `element`s with the same bits.
static Value castBits(ImplicitLocOpBuilder &builder, Value tile, Type element) {
  Type from = getElementTypeOrSelf(tile);
  Type to = withElement(tile.getType(), element);
  if (from.isIndex() || element.isIndex())
    return arith::IndexCastOp::create(builder, to, tile);
  if (from.isInteger() && element.isInteger())
    return convertNumber(builder, tile, element, /*isUnsigned=*/true);
  return builder.createOrFold<arith::BitcastOp>(to, tile);
}

/// The indices of `place` in a band that starts at `start`.
static SmallVector<Value> getIndices(ImplicitLocOpBuilder &builder,
                                     ArrayRef<Int> place, const Coord &start) {
  SmallVector<Value> indices;
  for (auto [dim, first] : llvm::enumerate(start))
    indices.push_back(
        ((place.empty() ? 0 : place[dim]) - first).asIndex(builder));
  return indices;
}

static SmallVector<Int> negate(ArrayRef<Int> place) {
  return llvm::map_to_vector(place, [](const Int &index) { return 0 - index; });
}

/// For a `value` that a later op in the block of `op` uses.
static bool isDefinedBefore(Value value, Operation *op) {
  Operation *definition = value.getDefiningOp();
  return !definition || definition->getBlock() != op->getBlock() ||
         definition->isBeforeInBlock(op);
}

namespace {
/// The latest small buffers of a block, which are all filled before any is
/// read.
struct Batch {
  Operation *firstRead = nullptr;
  int64_t size = 0;
};

class ExchangeStager {
public:
  ExchangeStager(Operation *op, int64_t maxBytes, const Target &target,
                 Batch &batch)
      : builder(op->getLoc(), op), op(op), maxBytes(maxBytes), target(target),
        batch(batch) {}

  Value stage();

private:
  /// Reads the result's share of a band of the buffer that starts at `start`.
  using ReadFn =
      function_ref<Value(Type type, Value buffer, const Coord &start)>;

  Value passThrough(ArrayRef<int64_t> shape, ArrayRef<Int> storeAt,
                    ReadFn read);
  Value passThrough(ArrayRef<int64_t> shape, ArrayRef<Int> storeAt,
                    ArrayRef<Int> loadAt);
  Value stageSlice(SliceOp slice);
  Value stageInsert(InsertOp insert);
  Value stageReshape(ReshapeOp reshape);

  ImplicitLocOpBuilder builder;
  Operation *op;
  int64_t maxBytes;
  const Target &target;
  Batch &batch;
};
} // namespace

/// Stores the op's first operand in a buffer of `shape`, and reads its result.
Value ExchangeStager::passThrough(ArrayRef<int64_t> shape,
                                  ArrayRef<Int> storeAt, ReadFn read) {
  Value result = op->getResult(0);
  SmallVector<Distribution> sides;
  for (Value side : {op->getOperand(0), result})
    if (std::optional<Distribution> distribution = getDistribution(side))
      sides.push_back(*distribution);
  Type element = getElementTypeOrSelf(result);
  Type bits = builder.getIntegerType(
      element.isIndex() ? target.indexBits : 8 * getElementBytes(element));
  Coord band = chooseBand(shape, maxBytes / getElementBytes(bits), sides);
  bool isWhole = ArrayRef(band) == shape;
  Type stored =
      isWhole && element.isFloat() && !element.isFloat(8) ? element : bits;

  // A small buffer that is born before the last ones die gets other bytes, so
  // no barrier need come between them. If it can be filled by then, it even
  // shares theirs. Two batches may then be live at once.
  bool isSmall =
      llvm::product_of(shape) * getElementBytes(bits) <= kMinBandBytes &&
      2 * kMaxBatch * kMinBandBytes <= maxBytes;
  if (!isSmall)
    batch = {};
  bool fillsEarly = batch.firstRead && batch.size < kMaxBatch &&
                    isa<RedistributeOp>(op) &&
                    isDefinedBefore(op->getOperand(0), batch.firstRead);
  if (fillsEarly)
    builder.setInsertionPointAfterValue(batch.firstRead->getOperand(0));
  else if (batch.firstRead)
    builder.setInsertionPoint(batch.firstRead);
  auto buffer = AllocOp::create(builder, band, stored);
  buffer->setAttr(kExchangeAttr, builder.getUnitAttr());
  builder.setInsertionPoint(fillsEarly ? batch.firstRead : op);
  Value source = castBits(builder, op->getOperand(0), stored);

  // A store outside the buffer is dropped and a load there gives zero bits, so
  // the bands' loads combine by OR.
  Value all;
  Coord start(shape.size(), 0);
  for (size_t carry = 0; carry < shape.size();) {
    StoreOp::create(builder, source, buffer,
                    getIndices(builder, storeAt, start));
    builder.setInsertionPoint(op);
    Value part = read(withElement(result.getType(), stored), buffer, start);
    if (fillsEarly)
      ++batch.size;
    else if (isSmall)
      batch = {part.getDefiningOp(), 1};
    all = all ? arith::OrIOp::create(builder, all, part) : part;
    for (carry = 0; carry < shape.size(); start[carry++] = 0)
      if (start[carry] += band[carry]; start[carry] < shape[carry])
        break;
  }
  return castBits(builder, all, element);
}

Value ExchangeStager::passThrough(ArrayRef<int64_t> shape,
                                  ArrayRef<Int> storeAt, ArrayRef<Int> loadAt) {
  return passThrough(
      shape, storeAt, [&](Type type, Value buffer, const Coord &start) {
        return LoadOp::create(builder, type, buffer,
                              getIndices(builder, loadAt, start), nullptr);
      });
}

/// Only the slice goes through the buffer; what it lacks is never written.
Value ExchangeStager::stageSlice(SliceOp slice) {
  ArrayRef<int64_t> whole = slice.getSource().getType().getShape();
  SmallVector<Int> source = negate(toInts(builder, slice.getIndices()));
  Value part = passThrough(withRank(getShapeOf(slice.getType()), whole.size()),
                           source, ArrayRef<Int>());
  return selectInside(builder, source, whole, part, nullptr);
}

Value ExchangeStager::stageInsert(InsertOp insert) {
  SmallVector<Int> place = toInts(builder, insert.getIndices());
  Coord shape = withRank(getShapeOf(insert.getValue().getType()), place.size());
  return selectInside(builder, place, shape,
                      passThrough(shape, {}, negate(place)),
                      insert.getDestination());
}

Value ExchangeStager::stageReshape(ReshapeOp reshape) {
  ArrayRef<int64_t> from = reshape.getSource().getType().getShape();
  SmallVector<Value> coord =
      getReshapedCoords(builder, reshape.getType(), from);
  return passThrough(
      from, {}, [&](Type type, Value buffer, const Coord &start) {
        SmallVector<Value> subscripts;
        for (auto [tile, first] : llvm::zip(coord, start))
          subscripts.push_back(builder.createOrFold<arith::SubIOp>(
              tile, makeSplat(builder, tile.getType(), first)));
        return GatherOp::create(builder, type, buffer, subscripts, nullptr);
      });
}

Value ExchangeStager::stage() {
  if (auto slice = dyn_cast<SliceOp>(op))
    return stageSlice(slice);
  if (auto insert = dyn_cast<InsertOp>(op))
    return stageInsert(insert);
  if (auto reshape = dyn_cast<ReshapeOp>(op))
    return stageReshape(reshape);
  return passThrough(getShapeOf(op->getResult(0).getType()), {},
                     ArrayRef<Int>());
}

static bool needsSharedMemory(Operation *op, const Target &target) {
  if (!isa<RedistributeOp, SliceOp, InsertOp, ReshapeOp>(op))
    return false;
  for (Value side : {op->getOperand(0), Value(op->getResult(0))})
    if (isa<TensorType>(side.getType()) && !getDistribution(side))
      return false;
  return isa<ReshapeOp>(op)
             ? !staysInThreads(op)
             : planMove(op, target).kind == Exchange::Kind::SharedMemory;
}

/// A reduction needs its own exchange, and one before a store was chosen to
/// make that store wide.
static bool mayBeAvoidable(Operation *exchange) {
  return !isa_and_present<ReduceOp, ScanOp>(
             exchange->getOperand(0).getDefiningOp()) &&
         !(isa<RedistributeOp>(exchange) &&
           llvm::all_of(exchange->getUsers(), llvm::IsaPred<StoreOp>));
}

namespace {
struct StageExchangesPass : impl::TileStageExchangesBase<StageExchangesPass> {
  void runOnOperation() override {
    KernelOp kernel = getOperation();
    FailureOr<Target> target = getTarget(kernel);
    if (failed(target))
      return signalPassFailure();
    shareAtomicResults(kernel);
    SmallVector<Operation *> changes;
    llvm::SmallDenseSet<int64_t> widths;
    kernel.walk([&](Operation *op) {
      if (!needsSharedMemory(op, *target))
        return;
      changes.push_back(op);
      widths.insert(target->typedSharedMemory
                        ? getElementBytes(op->getResult(0).getType())
                        : 0);
    });
    if (changes.empty())
      return;

    // Both operands of a product may be live at once, in each arena.
    int64_t room =
        (target->maxSharedBytes - packSharedMemory(kernel, *target).bytes) /
        std::min<int64_t>(llvm::size(changes),
                          2 * static_cast<int64_t>(widths.size()));
    int64_t maxBytes = std::clamp<int64_t>(
        llvm::alignDown(std::max<int64_t>(room, 0), kMinBandBytes),
        kMinBandBytes, kMaxBandBytes);
    DenseMap<Block *, Batch> batches;
    for (Operation *op : changes) {
      if (op->getParentOfType<scf::ForOp>() && mayBeAvoidable(op))
        remarkMissed(
            op->getLoc(), "each iteration sends a tile through shared memory",
            {"its next use needs the elements in other threads",
             "if the loop transposes, reshapes or slices it, load or compute "
             "it in its final shape; or else take fewer, larger steps"});
      op->getResult(0).replaceAllUsesWith(
          ExchangeStager(op, maxBytes, *target, batches[op->getBlock()])
              .stage());
      op->erase();
    }
  }
};
} // namespace

} // namespace weft::tile
