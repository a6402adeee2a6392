#include "Dialect/Tile/Transforms/Reloading.h"

#include "Dialect/Tile/Analysis/Distributions.h"
#include "Dialect/Tile/Analysis/Memory.h"
#include "Dialect/Tile/Analysis/SharedLayout.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace weft::tile {

/// Bounds the recomputation, and the walks over shared operands here.
constexpr int kMaxReloadedOps = 64;

static bool isOverwritten(LoadOp load, Operation *user) {
  SmallVector<Value> aliases = getAliases(getRoot(load.getSource()));
  Operation *last = load->getBlock()->findAncestorOpInBlock(*user);
  for (Operation *op = load; op != last;) {
    op = op->getNextNode();
    for (const Access &access : getAccesses(op))
      if (access.writes && llvm::is_contained(aliases, access.root))
        return true;
  }
  return false;
}

bool isReloadable(Value tile, Operation *user) {
  SmallVector<Value> work{tile};
  for (int budget = kMaxReloadedOps; !work.empty(); --budget) {
    Operation *op = work.pop_back_val().getDefiningOp();
    if (!op || budget == 0)
      return false;
    if (auto load = dyn_cast<LoadOp>(op)) {
      if (isOverwritten(load, user))
        return false;
    } else if (!isPointwise(op) &&
               !isa<BroadcastOp, TransposeOp, arith::ConstantOp>(op)) {
      return false;
    }
    llvm::copy_if(
        op->getOperands(), std::back_inserter(work),
        [](Value operand) { return isa<TensorType>(operand.getType()); });
  }
  return true;
}

namespace {
/// The slice of an operand behind a slice of a result. Its offset is the
/// result's over `ratio`.
struct OperandSlice {
  int dim;
  int64_t extent;
  int64_t ratio = 1;
};
} // namespace

/// Nothing if all of `operand` is needed, being constant along `dim`.
static std::optional<OperandSlice> getOperandSlice(Operation *op, Value operand,
                                                   int dim, int64_t extent) {
  ArrayRef<int64_t> from = getShapeOf(operand.getType());
  if (!isa<TensorType>(operand.getType()))
    return std::nullopt;
  if (auto transpose = dyn_cast<TransposeOp>(op))
    return OperandSlice{static_cast<int>(transpose.getOrder()[dim]), extent};
  if (!isa<BroadcastOp>(op))
    return OperandSlice{dim, extent};
  ArrayRef<int64_t> to = getShapeOf(op->getResult(0).getType());
  int sourceDim = dim - static_cast<int>(to.size() - from.size());
  if (sourceDim < 0 || from[sourceDim] == 1)
    return std::nullopt;
  int64_t ratio = to[dim] / from[sourceDim];
  return OperandSlice{sourceDim, llvm::divideCeilSigned(extent, ratio), ratio};
}

static RankedTensorType getSliceType(Value tile, int dim, int64_t extent) {
  auto type = cast<RankedTensorType>(tile.getType());
  std::optional<Distribution> whole = getDistribution(tile);
  std::optional<Distribution> part =
      whole ? whole->sliced(dim, extent) : std::nullopt;
  if (!part || type.getDimSize(dim) % extent != 0)
    return nullptr;
  SmallVector<int64_t> shape(type.getShape());
  shape[dim] = extent;
  return withDistribution(RankedTensorType::get(shape, type.getElementType()),
                          *part);
}

bool canReloadSlice(Value tile, int dim, int64_t extent) {
  Operation *op = tile.getDefiningOp();
  return getSliceType(tile, dim, extent) &&
         llvm::all_of(op->getOperands(), [&](Value operand) {
           std::optional<OperandSlice> slice =
               getOperandSlice(op, operand, dim, extent);
           return !slice ||
                  ((extent % slice->ratio == 0 || slice->ratio % extent == 0) &&
                   canReloadSlice(operand, slice->dim, slice->extent));
         });
}

Value reloadSlice(ImplicitLocOpBuilder &builder, Value tile, int dim,
                  int64_t extent, const Int &offset) {
  Operation *op = tile.getDefiningOp();
  RankedTensorType type = getSliceType(tile, dim, extent);
  if (auto constant = dyn_cast<arith::ConstantOp>(op))
    return arith::ConstantOp::create(
        builder,
        cast<SplatElementsAttr>(constant.getValue()).resizeSplat(type));

  SmallVector<Value> operands = op->getOperands();
  for (Value &operand : operands)
    if (std::optional<OperandSlice> slice =
            getOperandSlice(op, operand, dim, extent))
      operand = reloadSlice(builder, operand, slice->dim, slice->extent,
                            offset / slice->ratio);
  auto load = dyn_cast<LoadOp>(op);
  if (load) {
    Value &index =
        operands[1 + load.getIndices().size() - type.getRank() + dim];
    index = (Int(builder, index) + offset).asIndex(builder);
  }
  Operation *sliced = builder.clone(*op);
  sliced->setOperands(operands);
  sliced->getResult(0).setType(type);
  if (load && !offset.getConstant() && isShared(load.getSource().getType()) &&
      liesInside({load, load.getSource(), load.getIndices()}))
    sliced->setAttr(kInBoundsAttr, builder.getUnitAttr());
  return sliced->getResult(0);
}

} // namespace weft::tile
