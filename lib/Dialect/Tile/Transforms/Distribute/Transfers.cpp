// Loads, stores and copies, as each thread's accesses.

#include "Dialect/Tile/Analysis/Memory.h"
#include "Dialect/Tile/Analysis/SharedLayout.h"
#include "Dialect/Tile/Transforms/Distribute/Addressing.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace weft::tile {

constexpr int64_t kMinCopyBytes = 4;

/// Does one step at an address, under a mask that is not always false.
using StepFn = function_ref<void(const TileAccess &, const TileAccess::Step &,
                                 Value memory, Value address, const Int &mask)>;

static FailureOr<SharedLayout> getLayoutOf(Operation *op, Value memory) {
  AllocOp buffer = getBuffer(memory);
  if (!buffer || !buffer.getOffset())
    return op->emitOpError("needs a whole buffer, or one stage, that has its "
                           "place; run --tile-allocate first");
  return getSharedLayout(buffer);
}

static Value getAddress(Distributor &state, const SharedLayout &layout,
                        ArrayRef<Int> start, const Coord &step) {
  Ints coord;
  for (auto [first, offset] : llvm::zip(start, step))
    coord.push_back(first + offset);
  return getSharedAddress(layout, coord).asI32(state.builder);
}

static LogicalResult forEachStep(Distributor &state, Operation *op,
                                 const TileTransfer &transfer, StepFn visit) {
  Value memory = transfer.memory;
  ArrayRef<int64_t> tileShape = getShapeOf(transfer.tile.getType());
  Coord shape = withRank(tileShape, transfer.indices.size());
  Distribution distribution =
      state.getDistributionOf(transfer.tile).afterBroadcast(tileShape, shape);
  Int owns = isa<StoreOp>(op) ? equal(state.getCopyNumber(distribution), 0) : 1;
  // A scalar is one step, even in a memref with no dimension to run along.
  TileAccess access{TileAccess::Kind::Vector,
                    0,
                    1,
                    distribution,
                    {{Coord(shape.size(), 0), {0}}}};

  if (isShared(memory.getType())) {
    FailureOr<SharedLayout> layout = getLayoutOf(op, memory);
    if (failed(layout))
      return failure();
    if (std::optional<SharedUse> use = getSharedUse(op, state.target))
      access = planSharedAccess(*use, *layout);
    EdgeMasks masks(state, op->hasAttr(kInBoundsAttr) ? nullptr : memory,
                    transfer.indices, shape, access.addresses);
    Ints start = state.getCoord(access.addresses, state.getThreadId());
    for (const TileAccess::Step &step : access.steps) {
      Int mask = masks.get(step.coord);
      if (mask.is(0))
        continue;
      Ints first;
      for (auto [index, coordinate] : llvm::zip(transfer.indices, start))
        first.push_back(state.getInt(index).toI32() + coordinate);
      visit(access, step, state.getScalar(memory),
            getAddress(state, *layout, first, step.coord), both(mask, owns));
    }
    return success();
  }

  if (!tileShape.empty()) {
    Contiguity contiguity = getContiguity(memory, transfer.indices, tileShape);
    access = TileAccess::vectors(
        distribution,
        contiguity.dim + static_cast<int>(shape.size() - tileShape.size()),
        contiguity.width);
  }
  EdgeMasks masks(state, memory, transfer.indices, shape, distribution);
  GlobalAddresses addresses(state, memory, transfer.indices, access);
  for (const TileAccess::Step &step : access.steps)
    if (Int mask = masks.get(step.coord); !mask.is(0))
      visit(access, step, addresses.getRoot(), addresses.get(step.coord),
            both(mask, owns));
  return success();
}

LogicalResult distribute(Distributor &state, LoadOp op) {
  ImplicitLocOpBuilder &builder = state.builder;
  Type element = getElementTypeOrSelf(op.getType());
  int64_t bytes = getElementBytes(element);
  Value padding = op.getPadding() ? state.getScalar(op.getPadding())
                                  : makeZero(builder, element);
  Elements result(state.getDistributionOf(op).valueCount(), padding);

  auto read = [&](const TileAccess &access, const TileAccess::Step &step,
                  Value memory, Value address, const Int &mask) {
    Value isInside = mask.asMask(builder);
    int64_t stepBytes = llvm::size(step.values) * bytes;
    Elements elements;
    if (access.kind == TileAccess::Kind::Vector) {
      elements =
          fromBits(builder,
                   ReadOp::create(builder, getBitsType(builder, stepBytes),
                                  memory, address, isInside),
                   element);
    } else {
      SmallVector<Type> words(stepBytes / 4, builder.getI32Type());
      elements =
          fromWords(builder,
                    ReadMatrixOp::create(builder, words, memory, address,
                                         access.kind ==
                                             TileAccess::Kind::TransposedMatrix)
                        .getWords(),
                    element);
    }
    for (auto [value, loaded] : llvm::zip(step.values, elements))
      result[value] =
          isInside && op.getPadding()
              ? arith::SelectOp::create(builder, isInside, loaded, padding)
              : loaded;
  };
  if (failed(
          forEachStep(state, op, {op, op.getSource(), op.getIndices()}, read)))
    return failure();
  state.lowered[op] = result;
  return success();
}

LogicalResult distribute(Distributor &state, StoreOp op) {
  ImplicitLocOpBuilder &builder = state.builder;
  auto write = [&](const TileAccess &access, const TileAccess::Step &step,
                   Value memory, Value address, const Int &mask) {
    Elements elements = pick(state.getElements(op.getValue()), step.values);
    if (access.kind != TileAccess::Kind::Vector) {
      WriteMatrixOp::create(builder, memory, address,
                            toWords(builder, elements),
                            access.kind == TileAccess::Kind::TransposedMatrix);
      return;
    }
    Value bits = toBits(builder, elements);
    WriteOp::create(builder, bits, memory, address, mask.asMask(builder));
  };
  return forEachStep(
      state, op, {op.getValue(), op.getDestination(), op.getIndices()}, write);
}

LogicalResult distribute(Distributor &state, CopyOp op) {
  ImplicitLocOpBuilder &builder = state.builder;
  std::optional<SharedUse> use = getSharedUse(op, state.target);
  if (!use || use->distribution.threadCount() != state.threads)
    return emitMismatch(op);
  if (!op.getAsync())
    return op.emitOpError("has no commit and wait; run --tile-pipeline first");
  FailureOr<SharedLayout> layout = getLayoutOf(op, op.getDestination());
  if (failed(layout))
    return failure();
  TileAccess into = planSharedAccess(*use, *layout);
  int64_t bytes = into.width * layout->elementBytes;
  if (bytes < kMinCopyBytes)
    return op.emitOpError()
           << "can move only " << bytes
           << " bytes at a time under this layout, but an "
           << "asynchronous copy moves at least " << kMinCopyBytes;

  // The same steps, in the rank of the source.
  Coord shape = withRank(use->shape, op.getIndices().size());
  TileAccess from = TileAccess::vectors(
      use->distribution.afterBroadcast(use->shape, shape),
      into.dim + static_cast<int>(shape.size() - use->shape.size()),
      into.width);
  EdgeMasks inSource(state, op.getSource(), op.getIndices(), shape,
                     from.addresses);
  EdgeMasks inTile(state, nullptr, {}, use->shape, into.addresses);
  GlobalAddresses sources(state, op.getSource(), op.getIndices(), from);
  Ints start = state.getCoord(into.addresses, state.getThreadId());
  Int owns = equal(state.getCopyNumber(into.addresses), 0);
  for (auto [read, write] : llvm::zip(from.steps, into.steps)) {
    Value source = sources.get(read.coord);
    Value destination = getAddress(state, *layout, start, write.coord);
    Value mask = inSource.get(read.coord).asMask(builder);
    // A masked copy writes zeros, so a slot with no element must skip it.
    OpBuilder::InsertionGuard guard(builder);
    if (Value isLive = both(inTile.get(write.coord), owns).asMask(builder))
      builder.setInsertionPointToStart(
          scf::IfOp::create(builder, isLive).thenBlock());
    ThreadCopyOp::create(builder, sources.getRoot(), source,
                         state.getScalar(op.getDestination()), destination,
                         bytes, mask);
  }
  return success();
}

LogicalResult distribute(Distributor &state, memref::DimOp op) {
  std::optional<int64_t> dim = op.getConstantIndex();
  if (!dim || !isa<MemRefType>(op.getSource().getType()) || *dim < 0 ||
      *dim >= llvm::size(getShapeOf(op.getSource().getType())))
    return op.emitOpError(
        "needs a constant dimension; run --tile-normalize first");
  Value extent =
      resolveWindow(state, op.getSource()).extents[*dim].asIndex(state.builder);
  state.lowered[op] = {extent};
  return success();
}

} // namespace weft::tile
