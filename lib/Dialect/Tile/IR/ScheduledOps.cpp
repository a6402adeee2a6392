#include "weft/Dialect/Tile/IR/ScheduledOps.h"

#include "Bundle/Expr.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace weft;
using namespace weft::tile;

#define GET_OP_CLASSES
#include "weft/Dialect/Tile/IR/ScheduledOps.cpp.inc"

void TileDialect::registerScheduledOps() {
  addOperations<
#define GET_OP_LIST
#include "weft/Dialect/Tile/IR/ScheduledOps.cpp.inc"
      >();
}

OpFoldResult RedistributeOp::fold(FoldAdaptor adaptor) {
  if (getSource().getType() == getType())
    return getSource();
  if (auto splat = dyn_cast_if_present<SplatElementsAttr>(adaptor.getSource());
      splat && getSource().getType().getEncoding())
    return splat.resizeSplat(getType());
  if (auto first = getSource().getDefiningOp<RedistributeOp>();
      first && first.getSource().getType() == getType() &&
      getType().getEncoding())
    return first.getSource();
  return {};
}

void AllocOp::build(OpBuilder &builder, OperationState &state,
                    ArrayRef<int64_t> shape, Type elementType) {
  state.addTypes(MemRefType::get(shape, elementType,
                                 MemRefLayoutAttrInterface(),
                                 SharedAttr::get(builder.getContext())));
}

/// Whether no two elements share an offset: each stride clears all smaller
/// ones.
static bool isOneToOne(LayoutAttr layout) {
  SmallVector<std::pair<int64_t, int64_t>> modes;
  for (auto [stride, size] : llvm::zip(layout.getStrides(), layout.getSizes()))
    if (size > 1)
      modes.emplace_back(stride, size);
  llvm::sort(modes);
  int64_t reach = 0;
  for (auto [stride, size] : modes) {
    if (stride <= reach)
      return false;
    reach += stride * (size - 1);
  }
  return true;
}

LogicalResult AllocOp::verify() {
  MemRefType type = getType();
  Type element = type.getElementType();
  if (!type.hasStaticShape() || type.getRank() <= (getStaged() ? 1 : 0) ||
      llvm::is_contained(type.getShape(), 0) || !element.isIntOrFloat() ||
      !llvm::is_contained({8U, 16U, 32U, 64U}, element.getIntOrFloatBitWidth()))
    return emitOpError(
        "needs a static shape, and elements of 1, 2, 4 or 8 bytes");
  if (std::optional<uint64_t> dim = getContiguousDim();
      dim && (*dim >= type.getShape().size() || (getStaged() && *dim == 0)))
    return emitOpError() << "has no dimension " << *dim
                         << " to make contiguous";

  auto layout = dyn_cast<LayoutAttr>(type.getLayout());
  if (layout ? !layout.isStatic() : !type.getLayout().isIdentity())
    return emitOpError("takes a static #tile.layout, or none");
  if (layout && (getSwizzle() || getContiguousDim()))
    return emitOpError(
        "has a layout, so it takes no 'swizzle' or 'contiguous_dim'");
  if (layout && !isOneToOne(layout))
    return emitOpError() << "has a layout whose modes overlap: " << layout;
  // Far past any shared memory, and a byte address still fits an i32.
  constexpr int kMaxOffsetBits = 27;
  if (layout && llvm::any_of(layout.getStrides(), [](int64_t stride) {
        return stride >> kMaxOffsetBits > 0;
      }))
    return emitOpError("has a stride that reaches past any shared memory");
  SwizzleAttr swizzle = layout ? layout.getSwizzle() : getSwizzleAttr();
  std::optional<Swizzle> onElements =
      swizzle ? swizzle.onElements(element.getIntOrFloatBitWidth() / 8)
              : Swizzle();
  if (!onElements)
    return emitOpError() << "has " << swizzle << ", which splits elements of "
                         << element;
  if ((onElements->sourceMask() | onElements->targetMask()) >> kMaxOffsetBits >
      0)
    return emitOpError("has a swizzle that reaches past any shared memory");
  return success();
}

static LogicalResult verifyTransfer(Operation *op, MemRefType array,
                                    ValueRange indices, MemRefType buffer) {
  if (isShared(array) || array.getElementType() != buffer.getElementType())
    return op->emitOpError("moves elements of one type between an argument and "
                           "shared memory");
  if (static_cast<int64_t>(indices.size()) != array.getRank() ||
      buffer.getRank() > array.getRank() || !buffer.hasStaticShape())
    return op->emitOpError("needs an index for each dimension, and a buffer of "
                           "static shape and no higher rank");
  return success();
}

LogicalResult CopyOp::verify() {
  MemRefType buffer = getDestination().getType();
  if (DistributionAttr distribution = getDistributionAttr();
      distribution && failed(distribution.verifyEncoding(
                          buffer.getShape(), buffer.getElementType(),
                          [&] { return emitOpError(); })))
    return failure();
  return verifyTransfer(*this, getSource().getType(), getIndices(), buffer);
}

template <typename BulkOp>
static LogicalResult verifyBulk(BulkOp op) {
  MemRefType array = op.getArray().getType();
  MemRefType buffer = op.getBuffer().getType();
  llvm::SmallDenseSet<int64_t> seen;
  if (!isa<BlockArgument>(op.getArray()) ||
      static_cast<int64_t>(op.getDims().size()) != buffer.getRank() ||
      !llvm::all_of(op.getDims(), [&](int64_t dim) {
        return dim >= 0 && dim < array.getRank() && seen.insert(dim).second;
      }))
    return op.emitOpError("needs a distinct dimension of a kernel argument for "
                          "each of the buffer's");
  return verifyTransfer(op, array, op.getIndices(), buffer);
}

LogicalResult BulkLoadOp::verify() { return verifyBulk(*this); }
LogicalResult BulkStoreOp::verify() { return verifyBulk(*this); }

LogicalResult GroupMmaOp::verify() {
  ArrayRef<int64_t> a = getShapeOf(getA().getType());
  ArrayRef<int64_t> b = getShapeOf(getB().getType());
  if (a.size() != 2 || b.size() != 2 || a[1] != b[0] ||
      getShapeOf(getType()) != ArrayRef<int64_t>({a[0], b[1]}))
    return emitOpError("takes operands of M x K, K x N and M x N");
  return success();
}

LogicalResult RolesOp::verify() {
  if (!isa<KernelOp>((*this)->getParentOp()) || (*this)->getNextNode())
    return emitOpError("must be the last op of a kernel");
  if (getRegisters() && getRegisters()->size() != 2)
    return emitOpError("has one register count for each of its two roles");
  WalkResult result = getProducer().walk([](Operation *op) {
    if (isa<BarrierOp>(op) ||
        llvm::any_of(op->getResultTypes(), llvm::IsaPred<TensorType>))
      return WalkResult(op->emitOpError(
          "needs every thread, but only one runs the producer"));
    return WalkResult::advance();
  });
  return failure(result.wasInterrupted());
}

LogicalResult HostValueOp::verify() {
  Result<Expr> expression = Expr::parse(getExpression());
  return expression ? success() : emitOpError() << expression.error().message;
}

LogicalResult BitcastOp::verify() {
  RankedTensorType from = getSource().getType();
  RankedTensorType to = getType();
  auto getRowBits = [](RankedTensorType tile) -> int64_t {
    Type element = tile.getElementType();
    return tile.getRank() == 0 || element.isIndex() || element.isInteger(1)
               ? 0
               : tile.getShape().back() * tile.getElementTypeBitWidth();
  };
  if (getRowBits(from) == 0 || getRowBits(from) != getRowBits(to) ||
      from.getShape().drop_back() != to.getShape().drop_back())
    return emitOpError(
        "must keep every extent but the last, and the bits along that");
  return success();
}
