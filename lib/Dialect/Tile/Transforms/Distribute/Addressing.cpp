#include "Dialect/Tile/Transforms/Distribute/Addressing.h"

#include "Dialect/Tile/Analysis/Arguments.h"
#include "Dialect/Tile/Analysis/Contiguity.h"
#include "Dialect/Tile/Analysis/IndexFacts.h"
#include "Dialect/Tile/Analysis/SharedLayout.h"
#include "Dialect/Tile/Utils/HostValues.h"

using namespace mlir;

namespace weft::tile {

ArrayWindow resolveWindow(Distributor &state, Value memory) {
  auto type = cast<MemRefType>(memory.getType());
  if (isShared(type))
    return {memory, Ints(type.getRank()),
            Ints(type.getShape().begin(), type.getShape().end())};
  auto view = memory.getDefiningOp<ViewOp>();
  if (!view) {
    ArrayWindow window{memory, Ints(type.getRank()), {}};
    for (int64_t dim : llvm::seq(type.getRank()))
      window.extents.push_back(getOnDevice(
          state.builder, getExtentExpr(cast<BlockArgument>(memory), dim)));
    return window;
  }

  ArrayWindow window = resolveWindow(state, view.getSource());
  for (auto [subscript, rootDim, extent] :
       llvm::zip(view.getSubscripts(), getRootDims(view.getSource()),
                 window.extents)) {
    if (subscript.isWhole())
      continue;
    Int start = state.getInt(subscript.offset);
    if (subscript.isIndex()) {
      window.exists = both(window.exists, lessUnsigned(start, extent));
    } else {
      // Written so that no size or offset, however large, overflows.
      Int size = max(state.getInt(subscript.size), 0) + min(start, 0);
      start = min(max(start, 0), extent);
      extent = min(max(size, 0), extent - start);
    }
    window.origin[rootDim] = window.origin[rootDim] + start;
  }
  window.extents = llvm::map_to_vector(
      view.getSourceDims(), [&](int64_t dim) { return window.extents[dim]; });
  return window;
}

/// An index that would be non-negative may have wrapped. Taken as unsigned, it
/// is still past the end.
static Int clampUnsigned(ImplicitLocOpBuilder &builder, const Int &index,
                         const Int &extent) {
  if (index.getConstant())
    return min(index, extent);
  return {builder, arith::MinUIOp::create(builder, index.asIndex(builder),
                                          extent.asIndex(builder))};
}

EdgeMasks::EdgeMasks(Distributor &state, Value memory, ValueRange indices,
                     ArrayRef<int64_t> shape, const Distribution &addresses) {
  Ints thread = state.getCoord(addresses, state.getThreadId());
  for (int dim : llvm::seq(static_cast<int>(shape.size())))
    ranges.push_back(
        {0, shape[dim], thread[dim], addresses.maxThreadCoord(dim)});
  if (!memory)
    return;
  ArrayWindow window = resolveWindow(state, memory);
  exists = window.exists;
  // Clamped to the tile, the bounds fit 32 bits wherever the tile is.
  for (auto [range, original, extent, size] :
       llvm::zip(ranges, indices, window.extents, shape)) {
    Int index = state.getInt(original);
    if (size == 1 && state.target.isCuda()) {
      exists = both(exists, lessUnsigned(index, extent));
      continue;
    }
    if (isNonNegative(original)) {
      index = clampUnsigned(state.builder, index, extent);
    } else {
      index = max(index, -size);
      range.low = (0 - min(index, 0)).toI32();
      index = min(index, extent);
    }
    range.high = min(extent - index, size).toI32();
  }
}

Int EdgeMasks::get(const Coord &step) const {
  Int mask = exists;
  for (auto [range, offset] : llvm::zip(ranges, step)) {
    std::optional<int64_t> low = range.low.getConstant();
    std::optional<int64_t> high = range.high.getConstant();
    if ((low && offset + range.maxThread < *low) || (high && offset >= *high))
      return 0;
    // The step stays an immediate, so that all steps share one difference.
    if (!low || offset < *low)
      mask = both(mask, less(range.low - range.thread, offset + 1));
    if (!high || offset + range.maxThread >= *high)
      mask = both(mask, less(offset, range.high - range.thread));
  }
  return mask;
}

Int RunOffsets::getOrigin() const {
  return state.target.isCuda()
             ? 0
             : getOnDevice(state.builder, getBindingOffset(root) / width);
}

Int RunOffsets::get(int64_t rootDim, const Int &coordinate) const {
  SmallVector<ArrayMode> modes =
      getArrayModes(cast<MemRefType>(root.getType()), rootDim);
  Int offset;
  // A negative coordinate is masked, but its digits would fold to constants
  // that a 32-bit index can't hold.
  Int rest = modes.size() > 1 ? max(coordinate, 0) : coordinate;
  for (const ArrayMode &mode : modes) {
    bool isLast = &mode == &modes.back();
    Int digit = isLast ? rest : rest % mode.size;
    rest = isLast ? rest : rest / mode.size;
    Expr stride = ShapedType::isStatic(mode.stride)
                      ? Expr(mode.stride)
                      : getAxisStride(root, mode.axis);
    if (width > 1 && rootDim == runDim && &mode == &modes.front())
      offset = offset + shiftRightSigned(digit, llvm::Log2_64(width));
    else if (!digit.is(0))
      offset = offset + digit * getOnDevice(state.builder, stride / width);
  }
  return offset;
}

Int rebaseForAccess(Distributor &state, BlockArgument root, const Int &address,
                    int64_t bytes) {
  // On Vulkan every address counts from the binding's aligned start.
  if (!state.target.isCuda() ||
      bytes <=
          std::max(getElementBytes(root.getType()), getKnownAlignment(root)))
    return address;
  return address + getOnDevice(state.builder, getBindingOffset(root));
}

GlobalAddresses::GlobalAddresses(Distributor &state, Value memory,
                                 ValueRange indices, const TileAccess &access)
    : rootDims(getRootDims(memory)),
      offsets{state, cast<BlockArgument>(tile::getRoot(memory)),
              access.width > 1 ? rootDims[access.dim] : -1, access.width},
      start(resolveWindow(state, memory).origin), lastStep(indices.size(), 0) {
  Ints thread(start.size());
  for (auto [rootDim, index, coordinate] :
       llvm::zip(rootDims, indices,
                 state.getCoord(access.addresses, state.getThreadId()))) {
    start[rootDim] = start[rootDim] + state.getInt(index);
    thread[rootDim] = coordinate.toIndex();
  }
  // The thread's part is summed apart from the tile's, so that it leaves loops.
  Int ofThread = offsets.getOrigin();
  for (int64_t rootDim : llvm::seq(llvm::size(start))) {
    if (isLinear(rootDim)) {
      ofThread = ofThread + offsets.get(rootDim, thread[rootDim]);
      linear = linear + offsets.get(rootDim, start[rootDim]);
    } else {
      start[rootDim] = start[rootDim] + thread[rootDim];
    }
  }
  linear = linear + ofThread;
}

bool GlobalAddresses::isLinear(int64_t rootDim) const {
  return getArrayModes(cast<MemRefType>(offsets.root.getType()), rootDim)
             .size() == 1;
}

Value GlobalAddresses::get(const Coord &step) {
  // Each address follows from the last. Steps differ in only a few ways, so
  // only a few products of a stride stay live.
  Int stride;
  for (auto [rootDim, to, from] : llvm::zip(rootDims, step, lastStep))
    if (isLinear(rootDim))
      stride = stride + offsets.get(rootDim, to - from);
  linear = linear + stride;
  lastStep = step;

  Int address = linear;
  for (int64_t rootDim : llvm::seq(llvm::size(start)))
    if (!isLinear(rootDim)) {
      const auto *dim = llvm::find(rootDims, rootDim);
      address = address +
                offsets.get(rootDim, start[rootDim] +
                                         (dim == rootDims.end()
                                              ? 0
                                              : step[dim - rootDims.begin()]));
    }
  return address.asIndex(offsets.state.builder);
}

FailureOr<SharedLayout> getPlacedLayout(Operation *op, Value memory) {
  AllocOp buffer = getBuffer(memory);
  if (!buffer || !buffer.getOffset())
    return op->emitOpError("needs a whole buffer, or one stage, that has its "
                           "place; run --tile-allocate first");
  return getSharedLayout(buffer);
}

Int getUnswizzledAddress(const SharedLayout &layout, ArrayRef<Int> coord) {
  Int address;
  for (auto [dim, coordinate] : llvm::zip(layout.layout.modes(), coord)) {
    std::vector<Layout::Mode> modes = dim.flatten();
    int64_t place = 1;
    for (const Layout::Mode &mode : modes) {
      Int digit = &mode == &modes.back() ? coordinate / place
                                         : coordinate / place % mode.size;
      address = address + digit * (mode.stride * layout.elementBytes);
      place *= mode.size;
    }
  }
  return address;
}

Int getSharedAddress(const SharedLayout &layout, ArrayRef<Int> coord) {
  Int address = getUnswizzledAddress(layout, coord);
  int shift = layout.swizzle.shift();
  Int source = address & (layout.swizzle.sourceMask() * layout.elementBytes);
  return address ^ (shift >= 0 ? source >> shift : source << -shift);
}

} // namespace weft::tile
