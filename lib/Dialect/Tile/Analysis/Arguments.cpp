#include "Dialect/Tile/Analysis/Arguments.h"

#include "Dialect/Tile/IR/Annotations.h"
#include "Target/Target.h"

#include "mlir/IR/Builders.h"

using namespace mlir;

namespace weft::tile {

static Attribute getAnnotation(BlockArgument argument, StringRef name) {
  return cast<KernelOp>(argument.getOwner()->getParentOp())
      .getArgAttr(argument.getArgNumber(), name);
}

/// Empty unless a pass has given the argument its extents.
static SmallVector<Expr> getOwnExtents(BlockArgument argument) {
  auto list = cast_if_present<ArrayAttr>(getAnnotation(argument, kExtentsAttr));
  if (!list || list.size() != getShapeOf(argument.getType()).size())
    return {};
  return llvm::map_to_vector(list.getAsValueRange<StringAttr>(),
                             [](StringRef text) { return *Expr::parse(text); });
}

Expr getAxisExtent(BlockArgument argument, unsigned axis) {
  SmallVector<Expr> extents = getOwnExtents(argument);
  return axis < extents.size() ? extents[axis]
                               : Expr::extent(argument.getArgNumber(), axis);
}

Expr getAxisStride(BlockArgument argument, unsigned axis) {
  SmallVector<Expr> extents = getOwnExtents(argument);
  if (axis >= extents.size())
    return Expr::stride(argument.getArgNumber(), axis);
  Expr stride = 1;
  for (const Expr &extent : llvm::drop_begin(extents, axis + 1))
    stride = stride * extent;
  return stride;
}

Expr getBindingOffset(BlockArgument argument) {
  if (getAnnotation(argument, kWorkspaceAttr))
    return 0;
  Expr offset = Expr::offset(argument.getArgNumber());
  // The host counts in the caller's elements.
  auto callerBits =
      cast_if_present<IntegerAttr>(getAnnotation(argument, kCallerBitsAttr));
  return callerBits
             ? offset * callerBits.getInt() /
                   cast<MemRefType>(argument.getType()).getElementTypeBitWidth()
             : offset;
}

void setDenseType(BlockArgument argument, Type element,
                  ArrayRef<Expr> extents) {
  auto kernel = cast<KernelOp>(argument.getOwner()->getParentOp());
  Builder builder(kernel);
  unsigned number = argument.getArgNumber();
  if (!getAnnotation(argument, kExtentsAttr) &&
      !getAnnotation(argument, kWorkspaceAttr))
    kernel.setArgAttr(
        number, kCallerBitsAttr,
        builder.getI64IntegerAttr(
            cast<MemRefType>(argument.getType()).getElementTypeBitWidth()));
  SmallVector<int64_t> shape;
  SmallVector<Attribute> texts;
  for (const Expr &extent : extents) {
    shape.push_back(extent.getConstant().value_or(ShapedType::kDynamic));
    texts.push_back(builder.getStringAttr(extent.str()));
  }
  argument.setType(MemRefType::get(shape, element));
  kernel.setType(
      builder.getFunctionType(kernel.getBody()->getArgumentTypes(), {}));
  kernel.setArgAttr(number, kExtentsAttr, builder.getArrayAttr(texts));
  kernel.removeArgAttr(number, KernelOp::kUnsignedAttr);
  // Rows are as aligned as their length allows.
  int64_t rowBytes = extents.back().getConstant().value_or(1) *
                     element.getIntOrFloatBitWidth() / 8;
  kernel.setArgAttr(
      number, kAlignmentAttr,
      builder.getI64IntegerAttr(std::gcd(rowBytes, kVectorBytes)));
}

BlockArgument addWorkspace(KernelOp kernel, Type element,
                           ArrayRef<Expr> extents, bool zeroed) {
  Builder builder(kernel);
  unsigned number = kernel.getNumArguments();
  NamedAttribute mark(kWorkspaceAttr, builder.getBoolAttr(zeroed));
  (void)kernel.insertArgument(number, MemRefType::get({}, element),
                              builder.getDictionaryAttr(mark), kernel.getLoc());
  setDenseType(kernel.getArgument(number), element, extents);
  return kernel.getArgument(number);
}

} // namespace weft::tile
