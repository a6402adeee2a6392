#include "weft/Dialect/Tile/IR/PortableOps.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/Builders.h"

using namespace mlir;
using namespace weft::tile;

static SmallVector<int64_t> getKeptDims(ArrayRef<Subscript> subscripts) {
  SmallVector<int64_t> kept;
  for (auto [dim, subscript] : llvm::enumerate(subscripts))
    if (!subscript.isIndex())
      kept.push_back(static_cast<int64_t>(dim));
  return kept;
}

static MemRefType getViewType(MemRefType source, ArrayRef<Subscript> subscripts,
                              ArrayRef<int64_t> sourceDims) {
  auto shape = llvm::map_to_vector(sourceDims, [&](int64_t dim) {
    return subscripts[dim].isWhole() ? source.getDimSize(dim)
                                     : ShapedType::kDynamic;
  });
  return MemRefType::get(shape, source.getElementType(),
                         WindowAttr::get(source.getContext(), shape.size()),
                         source.getMemorySpace());
}

void ViewOp::build(OpBuilder &builder, OperationState &state, Value source,
                   ArrayRef<Subscript> subscripts, ArrayRef<int64_t> order) {
  SmallVector<Value> bounds;
  SmallVector<int32_t> arities;
  for (const Subscript &subscript : subscripts) {
    arities.push_back(subscript.isWhole() ? 0 : subscript.isIndex() ? 1 : 2);
    llvm::append_range(bounds,
                       ArrayRef<Value>({subscript.offset, subscript.size})
                           .take_front(arities.back()));
  }
  SmallVector<int64_t> dims = getKeptDims(subscripts);
  if (!order.empty())
    applyPermutationToVector(dims, order);
  build(builder, state,
        getViewType(cast<MemRefType>(source.getType()), subscripts, dims),
        source, bounds, builder.getDenseI32ArrayAttr(arities),
        order.empty() ? nullptr : builder.getDenseI64ArrayAttr(order));
}

SmallVector<Subscript> ViewOp::getSubscripts() {
  ValueRange bounds = getBounds();
  return llvm::map_to_vector(getArities(), [&](int32_t arity) {
    Subscript subscript{arity > 0 ? bounds[0] : nullptr,
                        arity > 1 ? bounds[1] : nullptr};
    bounds = bounds.drop_front(arity);
    return subscript;
  });
}

SmallVector<int64_t> ViewOp::getSourceDims() {
  SmallVector<int64_t> dims = getKeptDims(getSubscripts());
  if (std::optional<ArrayRef<int64_t>> order = getOrder())
    applyPermutationToVector(dims, *order);
  return dims;
}

LogicalResult ViewOp::verify() {
  MemRefType source = getSource().getType();
  if (llvm::any_of(getArities(), [](int32_t n) { return n < 0 || n > 2; }) ||
      llvm::sum_of(getArities()) != static_cast<int32_t>(getBounds().size()))
    return emitOpError("has subscripts that do not match its operands");
  if (static_cast<int64_t>(getArities().size()) != source.getRank())
    return emitOpError() << "has " << getArities().size()
                         << " subscripts for a source of rank "
                         << source.getRank();
  size_t rank = getKeptDims(getSubscripts()).size();
  if (std::optional<ArrayRef<int64_t>> order = getOrder();
      order && (order->size() != rank || !isPermutationVector(*order)))
    return emitOpError() << "has order [" << *order
                         << "], which is no permutation of its " << rank
                         << " dimensions";
  MemRefType expected = getViewType(source, getSubscripts(), getSourceDims());
  if (getType() != expected)
    return emitOpError() << "gives " << expected << ", not " << getType();
  return success();
}

OpFoldResult ViewOp::fold(FoldAdaptor) {
  bool isWhole = getBounds().empty() && isIdentityPermutation(getSourceDims());
  return isWhole && getSource().getType() == getType() ? getSource() : Value();
}
