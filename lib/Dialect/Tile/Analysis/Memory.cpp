#include "Dialect/Tile/Analysis/Memory.h"

#include "Dialect/Tile/Analysis/Arguments.h"
#include "Dialect/Tile/Analysis/Contiguity.h"
#include "Dialect/Tile/Analysis/Distributions.h"

#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace weft::tile {

Value getRoot(Value memory) {
  while (auto view = memory.getDefiningOp<ViewOp>())
    memory = view.getSource();
  return memory;
}

SmallVector<int64_t> getRootDims(Value memory) {
  auto dims =
      llvm::to_vector(llvm::seq(cast<MemRefType>(memory.getType()).getRank()));
  while (auto view = memory.getDefiningOp<ViewOp>()) {
    SmallVector<int64_t> sourceDims = view.getSourceDims();
    for (int64_t &dim : dims)
      dim = sourceDims[dim];
    memory = view.getSource();
  }
  return dims;
}

static KernelOp getOwner(Value root) {
  auto argument = dyn_cast<BlockArgument>(root);
  return argument ? dyn_cast<KernelOp>(argument.getOwner()->getParentOp())
                  : nullptr;
}

SmallVector<Value> getAliases(Value root) {
  SmallVector<Value> aliases{root};
  KernelOp kernel = getOwner(root);
  if (!kernel)
    return aliases;
  // Two arguments that are in place with a third may be one view too.
  for (size_t next = 0; next < aliases.size(); ++next)
    for (BlockArgument argument : kernel.getBody()->getArguments()) {
      auto other = kernel.getArgAttrOfType<IntegerAttr>(argument.getArgNumber(),
                                                        KernelOp::kInPlaceAttr);
      if (!other)
        continue;
      std::array<Value, 2> pair = {
          argument, kernel.getArgument(other.getValue().getZExtValue())};
      if (llvm::is_contained(pair, aliases[next]))
        for (Value member : pair)
          if (!llvm::is_contained(aliases, member))
            aliases.push_back(member);
    }
  return aliases;
}

SmallVector<Access> getAccesses(Operation *scope) {
  SmallVector<Access> accesses;
  scope->walk([&](MemoryEffectOpInterface op) {
    SmallVector<MemoryEffects::EffectInstance> effects;
    op.getEffects(effects);
    for (const MemoryEffects::EffectInstance &effect : effects)
      if (effect.getValue() && isa<MemRefType>(effect.getValue().getType()) &&
          isa<MemoryEffects::Read, MemoryEffects::Write>(effect.getEffect()))
        accesses.push_back({op, getRoot(effect.getValue()),
                            isa<MemoryEffects::Write>(effect.getEffect())});
  });
  return accesses;
}

std::optional<TileTransfer> asTransfer(Operation *op) {
  if (auto load = dyn_cast<LoadOp>(op))
    return TileTransfer{load, load.getSource(), load.getIndices()};
  if (auto store = dyn_cast<StoreOp>(op))
    return TileTransfer{store.getValue(), store.getDestination(),
                        store.getIndices()};
  return std::nullopt;
}

bool liesInside(const TileTransfer &transfer) {
  ArrayRef<int64_t> extents = getShapeOf(transfer.memory.getType());
  Coord shape = withRank(getShapeOf(transfer.tile.getType()), extents.size());
  return llvm::all_of(llvm::seq(extents.size()), [&](size_t dim) {
    int64_t index = getConstantIntValue(transfer.indices[dim]).value_or(-1);
    return index >= 0 && ShapedType::isStatic(extents[dim]) &&
           index <= extents[dim] - shape[dim];
  });
}

bool isWrittenThrough(Value memory) {
  return llvm::any_of(memory.getUsers(), [&](Operation *user) {
    auto view = dyn_cast<ViewOp>(user);
    return view ? isWrittenThrough(view)
                : hasEffect<MemoryEffects::Write>(user, memory);
  });
}

bool isWritten(Value root) {
  return llvm::any_of(getAliases(root), isWrittenThrough);
}

SmallVector<ArrayMode> getArrayModes(MemRefType root, int64_t dim) {
  if (isa<InterleaveAttr>(root.getLayout()))
    return {{root.getDimSize(dim), ShapedType::kDynamic,
             static_cast<unsigned>(dim)}};
  auto layout = dyn_cast<LayoutAttr>(root.getLayout());
  if (!layout)
    return {{root.getDimSize(dim), root.getStridesAndOffset().first[dim],
             static_cast<unsigned>(dim)}};
  auto axis = static_cast<unsigned>(
      llvm::sum_of(layout.getModeCounts().take_front(dim + 1)));
  SmallVector<ArrayMode> modes;
  for (auto [size, stride] : layout.getModes(dim))
    modes.push_back({size, stride, --axis});
  return modes;
}

std::optional<int64_t> getUnitStrideDim(MemRefType root) {
  for (int64_t dim : llvm::reverse(llvm::seq(root.getRank())))
    if (getArrayModes(root, dim).front().stride == 1)
      return dim;
  return std::nullopt;
}

Expr getExtentExpr(BlockArgument argument, int64_t dim) {
  Expr extent = 1;
  for (ArrayMode mode :
       getArrayModes(cast<MemRefType>(argument.getType()), dim))
    extent = extent * (ShapedType::isStatic(mode.size)
                           ? Expr(mode.size)
                           : getAxisExtent(argument, mode.axis));
  return extent;
}

int64_t getElementBytes(Type type) {
  Type element = getElementTypeOrSelf(type);
  return element.isIndex()
             ? 8
             : llvm::divideCeil(element.getIntOrFloatBitWidth(), 8);
}

} // namespace weft::tile
