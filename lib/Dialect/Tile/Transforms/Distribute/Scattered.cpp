// Gathers, scatters and atomics, as each thread's accesses.

#include "Dialect/Tile/Analysis/Contiguity.h"
#include "Dialect/Tile/Transforms/AtomicResults.h"
#include "Dialect/Tile/Transforms/Distribute/Addressing.h"
#include "Dialect/Tile/Transforms/Distribute/ThreadAccess.h"

#include "mlir/IR/TypeUtilities.h"

#include <numeric>

using namespace mlir;

namespace weft::tile {

/// Accesses some of the thread's values, under a mask that is not always false.
using RunFn = function_ref<void(ArrayRef<int64_t> values, Value address,
                                const Int &mask)>;

/// A subscript too wide for the target's `index` stays outside every array.
static Int toIndex(Distributor &state, Value subscript) {
  Int number(state.builder, subscript);
  if (!subscript.getType().isInteger(64) || state.target.indexBits >= 64)
    return number.toIndex();
  int64_t half = int64_t{1} << (state.target.indexBits - 1);
  Int fits = lessUnsigned(number + half, 2 * half);
  return select(fits, number.toIndex(), -half);
}

static TileAccess planRuns(Distributor &state, Operation *op,
                           const TileTransfer &access) {
  Distribution distribution = state.getDistributionOf(access.tile);
  if (distribution.rank() == 0)
    return {TileAccess::Kind::Vector, 0, 1, distribution, {{{}, {0}}}};
  Contiguity contiguity =
      isShared(access.memory.getType()) ? Contiguity{0, 1} : getContiguity(op);
  return TileAccess::vectors(distribution, contiguity.dim, contiguity.width);
}

/// `coord` is in the root's dimensions.
static Value getAddress(Distributor &state, Value memory,
                        const std::optional<SharedLayout> &layout,
                        ArrayRef<Int> coord, int64_t width) {
  if (layout)
    return getSharedAddress(*layout,
                            llvm::map_to_vector(
                                coord, [](const Int &i) { return i.toI32(); }))
        .asI32(state.builder);
  auto root = cast<BlockArgument>(getRoot(memory));
  RunOffsets offsets{
      state, root,
      getUnitStrideDim(cast<MemRefType>(root.getType())).value_or(-1), width};
  Int address = offsets.getOrigin();
  for (int64_t rootDim : llvm::seq<int64_t>(coord.size()))
    address = address + offsets.get(rootDim, coord[rootDim]);
  return address.asIndex(state.builder);
}

static LogicalResult forEachRun(Distributor &state, Operation *op,
                                RunFn visit) {
  TileTransfer access = *asAccess(op);
  ArrayRef<int64_t> shape = getShapeOf(access.tile.getType());
  Distribution distribution = state.getDistributionOf(access.tile);
  for (Value index : access.indices)
    if (isa<TensorType>(index.getType()) &&
        (getShapeOf(index.getType()) != shape ||
         getDistribution(index) != distribution))
      return emitMismatch(op);
  std::optional<SharedLayout> layout;
  SmallVector<int64_t> rootDims = getRootDims(access.memory);
  if (isShared(access.memory.getType())) {
    if (!(layout = getPlacedLayout(op, access.memory)))
      return failure();
    std::iota(rootDims.begin(), rootDims.end(), 0);
  }

  TileAccess runs = planRuns(state, op, access);
  EdgeMasks inTile(state, nullptr, {}, shape, distribution);
  Window window = resolveWindow(state, access.memory);
  Ints thread = state.getCoord(distribution, state.getThreadId());
  Int takesPart =
      both(window.exists,
           isa<GatherOp>(op) ? 1 : equal(state.getCopyNumber(distribution), 0));
  // Subscripts that place only the first element leave the rest to follow it.
  size_t leading = rootDims.size() - (placesEachElement(op) ? 0 : shape.size());
  for (const TileAccess::Step &step : runs.steps) {
    Int mask = both(inTile.get(step.coord), takesPart);
    Ints coord = window.origin;
    for (auto [dim, index] : llvm::enumerate(access.indices)) {
      Int subscript =
          toIndex(state, isa<TensorType>(index.getType())
                             ? state.getElements(index)[step.values.front()]
                             : state.getScalar(index));
      if (dim >= leading)
        subscript =
            subscript +
            (thread[dim - leading] + step.coord[dim - leading]).toIndex();
      mask = both(mask, lessUnsigned(subscript, window.extents[dim]));
      coord[rootDims[dim]] = coord[rootDims[dim]] + subscript;
    }
    if (!mask.is(0))
      visit(step.values,
            getAddress(state, access.memory, layout, coord, runs.width), mask);
  }
  return success();
}

LogicalResult distribute(Distributor &state, GatherOp op) {
  Value padding = op.getPadding() ? state.getScalar(op.getPadding()) : nullptr;
  Elements result(
      state.getDistributionOf(op).valueCount(),
      padding ? padding
              : makeZero(state.builder, getElementTypeOrSelf(op.getType())));
  auto read = [&](ArrayRef<int64_t> values, Value address, const Int &mask) {
    for (auto [value, loaded] :
         llvm::zip(values, readRun(state, op.getSource(), address,
                                   llvm::size(values), mask, padding)))
      result[value] = loaded;
  };
  if (failed(forEachRun(state, op, read)))
    return failure();
  state.lowered[op] = result;
  return success();
}

LogicalResult distribute(Distributor &state, ScatterOp op) {
  return forEachRun(
      state, op, [&](ArrayRef<int64_t> values, Value address, const Int &mask) {
        writeRun(state, op.getDestination(), address,
                 pick(state.getElements(op.getValue()), values), mask);
      });
}

LogicalResult distribute(Distributor &state, AtomicOp op) {
  if (needsSharing(op))
    return op.emitOpError("gives its result to one of several threads that "
                          "need it; run --tile-stage-exchanges first");
  if (op.getOld() && op.getOld().getType() != op.getValue().getType())
    return emitMismatch(op);
  Elements values = state.getElements(op.getValue());
  Elements old(values.size(),
               makeZero(state.builder, getElementTypeOrSelf(op.getValue())));
  auto update = [&](ArrayRef<int64_t> run, Value address, const Int &mask) {
    old[run.front()] = updateElement(state, op.getDestination(), address,
                                     op.getKind(), values[run.front()], mask);
  };
  if (failed(forEachRun(state, op, update)))
    return failure();
  if (op.getOld())
    state.lowered[op.getOld()] = old;
  return success();
}

} // namespace weft::tile
