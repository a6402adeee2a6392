#include "weft/Dialect/Tile/IR/PortableOps.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace weft::tile;

using Operand = OpAsmParser::UnresolvedOperand;

static ParseResult parseSubscripts(OpAsmParser &parser,
                                   SmallVectorImpl<Operand> &bounds,
                                   DenseI32ArrayAttr &aritiesAttr) {
  SmallVector<int32_t> arities;
  auto parseSubscript = [&]() -> ParseResult {
    int32_t &arity = arities.emplace_back(0);
    if (succeeded(parser.parseOptionalColon()))
      return success();
    arity = 1;
    if (parser.parseOperand(bounds.emplace_back()))
      return failure();
    if (failed(parser.parseOptionalKeyword("for")))
      return success();
    arity = 2;
    return parser.parseOperand(bounds.emplace_back());
  };
  if (parser.parseCommaSeparatedList(AsmParser::Delimiter::Square,
                                     parseSubscript))
    return failure();
  aritiesAttr = parser.getBuilder().getDenseI32ArrayAttr(arities);
  return success();
}

static void printSubscripts(OpAsmPrinter &printer, ViewOp view, ValueRange,
                            DenseI32ArrayAttr) {
  printer << '[';
  llvm::interleaveComma(view.getSubscripts(), printer,
                        [&](Subscript subscript) {
                          if (subscript.isWhole())
                            printer << ':';
                          else
                            printer << subscript.offset;
                          if (subscript.size)
                            printer << " for " << subscript.size;
                        });
  printer << ']';
}

static ParseResult parsePaddingType(OpAsmParser &,
                                    const std::optional<Operand> &padding,
                                    Type result, Type &paddingType) {
  if (padding)
    paddingType = getElementTypeOrSelf(result);
  return success();
}

static void printPaddingType(OpAsmPrinter &, Operation *, Value, Type, Type) {}

static ParseResult parseFmaResult(OpAsmParser &parser, Type addend,
                                  Type &result) {
  result = addend;
  return succeeded(parser.parseOptionalArrow()) ? parser.parseType(result)
                                                : success();
}

static void printFmaResult(OpAsmPrinter &printer, Operation *, Type addend,
                           Type result) {
  if (result != addend)
    printer << " -> " << result;
}

#define GET_OP_CLASSES
#include "weft/Dialect/Tile/IR/PortableOps.cpp.inc"

void TileDialect::registerPortableOps() {
  addOperations<
#define GET_OP_LIST
#include "weft/Dialect/Tile/IR/PortableOps.cpp.inc"
      >();
}

static LogicalResult verifyAccess(Operation *op, MemRefType memory,
                                  ValueRange indices, Type tile) {
  if (static_cast<int64_t>(indices.size()) != memory.getRank())
    return op->emitOpError()
           << "has " << indices.size() << " indices for a memref of rank "
           << memory.getRank();
  if (getShapeOf(tile).size() > indices.size())
    return op->emitOpError() << "has a tile of rank " << getShapeOf(tile).size()
                             << " in a memref of rank " << memory.getRank();
  if (getElementTypeOrSelf(tile) != memory.getElementType())
    return op->emitOpError()
           << "has a tile of " << getElementTypeOrSelf(tile)
           << " in a memref of " << memory.getElementType()
           << "; loads and stores never convert, so use an 'arith' cast";
  return success();
}

LogicalResult LoadOp::verify() {
  Type element = getElementTypeOrSelf(getType());
  if (getPadding() && getPadding().getType() != element)
    return emitOpError() << "pads " << element << " with "
                         << getPadding().getType();
  return verifyAccess(*this, getSource().getType(), getIndices(), getType());
}

OpFoldResult LoadOp::fold(FoldAdaptor adaptor) {
  Attribute padding = adaptor.getPadding();
  if (!padding || !(matchPattern(padding, m_Zero()) ||
                    matchPattern(padding, m_PosZeroFloat())))
    return {};
  getPaddingMutable().clear();
  return getResult();
}

LogicalResult StoreOp::verify() {
  return verifyAccess(*this, getDestination().getType(), getIndices(),
                      getValue().getType());
}

static LogicalResult verifyBroadcast(Operation *op, StringRef role, Type source,
                                     Type result) {
  ArrayRef<int64_t> from = getShapeOf(source);
  ArrayRef<int64_t> to = getShapeOf(result);
  if (from.size() <= to.size() &&
      llvm::all_of_zip(from, to.take_back(from.size()),
                       [](int64_t part, int64_t whole) {
                         return part > 0 && whole % part == 0;
                       }))
    return success();
  return op->emitOpError() << "can't broadcast " << role << " of shape ["
                           << from << "] to [" << to
                           << "]; counting from the last, each extent must "
                              "divide the result's";
}

LogicalResult BroadcastOp::verify() {
  if (getElementTypeOrSelf(getSource()) != getType().getElementType())
    return emitOpError("must keep the element type");
  return verifyBroadcast(*this, "its source", getSource().getType(), getType());
}

/// A constant whose elements are all alike needs no rearranging.
static OpFoldResult foldUniform(Attribute constant, ShapedType type) {
  if (auto splat = dyn_cast_if_present<SplatElementsAttr>(constant))
    return splat.resizeSplat(type);
  if (isa_and_present<IntegerAttr, FloatAttr>(constant))
    return DenseElementsAttr::get(type, constant);
  return {};
}

OpFoldResult BroadcastOp::fold(FoldAdaptor adaptor) {
  if (getSource().getType() == getType())
    return getSource();
  return foldUniform(adaptor.getSource(), getType());
}

LogicalResult TransposeOp::verify() {
  RankedTensorType source = getSource().getType();
  if (static_cast<int64_t>(getOrder().size()) != source.getRank() ||
      !isPermutationVector(getOrder()))
    return emitOpError() << "has order [" << getOrder()
                         << "], which is no permutation of its "
                         << source.getRank() << " dimensions";
  SmallVector<int64_t> shape = applyPermutation(source.getShape(), getOrder());
  if (getType().getShape() != ArrayRef(shape) ||
      getType().getElementType() != source.getElementType())
    return emitOpError() << "gives "
                         << RankedTensorType::get(shape,
                                                  source.getElementType())
                         << ", not " << getType();
  return success();
}

OpFoldResult TransposeOp::fold(FoldAdaptor adaptor) {
  if (isIdentityPermutation(getOrder()) && getSource().getType() == getType())
    return getSource();
  if (auto first = getSource().getDefiningOp<TransposeOp>();
      first && first.getSource().getType() == getType() &&
      isIdentityPermutation(applyPermutation(first.getOrder(), getOrder())))
    return first.getSource();
  return foldUniform(adaptor.getSource(), getType());
}

/// Checks one operand of a multiply-add whose result holds `result`.
static LogicalResult verifyNumeric(Operation *op, StringRef role, Value operand,
                                   bool isUnsigned, Type result) {
  Type element = getElementTypeOrSelf(operand);
  for (Type type : {element, result})
    if (type.isIndex() || type.isInteger(1))
      return op->emitOpError() << "does not compute with " << type
                               << "; cast it to a wider integer or a float";
  if (isUnsigned && !element.isInteger())
    return op->emitOpError()
           << "marks " << role << " unsigned, but it holds " << element;
  if (result.isInteger() && !element.isInteger())
    return op->emitOpError()
           << "sums in " << result << ", but " << role << " holds " << element;
  return success();
}

LogicalResult FmaOp::verify() {
  std::array<StringRef, 3> roles = {"a", "b", "c"};
  std::array marks = {getAUnsigned(), getBUnsigned(), getCUnsigned()};
  for (auto [role, operand, isUnsigned] :
       llvm::zip(roles, getOperands(), marks))
    if (failed(verifyNumeric(*this, role, operand, isUnsigned,
                             getElementTypeOrSelf(getType()))) ||
        failed(verifyBroadcast(*this, role, operand.getType(), getType())))
      return failure();
  return success();
}

Type FmaOp::getWorkingType() {
  SmallVector<Type> types{getElementTypeOrSelf(getType())};
  if (types.front().isInteger())
    return types.front();
  for (Value operand : getOperands())
    types.push_back(getElementTypeOrSelf(operand));
  Builder builder(getContext());
  if (llvm::any_of(types, llvm::IsaPred<Float64Type>))
    return builder.getF64Type();
  bool fitsHalf = llvm::all_of(
      types, [](Type type) { return type.isF16() || type.isInteger(8); });
  return fitsHalf ? builder.getF16Type() : builder.getF32Type();
}

LogicalResult MmaOp::verify() {
  ArrayRef<int64_t> a = getA().getType().getShape();
  ArrayRef<int64_t> b = getB().getType().getShape();
  ArrayRef<int64_t> c = getC().getType().getShape();
  if (a.size() != 2 || b.size() != 2 || c.size() != 2)
    return emitOpError() << "takes tiles of rank 2, but has ranks " << a.size()
                         << ", " << b.size() << " and " << c.size();
  if (a[1] != b[0])
    return (emitOpError() << "contracts " << a[1]
                          << " columns of the left tile with " << b[0]
                          << " rows of the right")
               .attachNote(getB().getLoc())
           << "the right tile is made here; make it "
           << getB().getType().clone({a[1], b[1]});
  if (c[0] != a[0] || c[1] != b[1])
    return emitOpError() << "adds a product of " << a[0] << "x" << b[1]
                         << " to an accumulator of " << c[0] << "x" << c[1];

  Type sum = getC().getType().getElementType();
  std::array<StringRef, 2> roles = {"a", "b"};
  std::array marks = {getAUnsigned(), getBUnsigned()};
  for (auto [role, operand, isUnsigned] :
       llvm::zip(roles, getOperands(), marks)) {
    if (failed(verifyNumeric(*this, role, operand, isUnsigned, sum)))
      return failure();
    Type element = getElementTypeOrSelf(operand);
    if (element != sum &&
        element.getIntOrFloatBitWidth() >= sum.getIntOrFloatBitWidth())
      return emitOpError() << "accumulates in " << sum << ", which can't hold "
                           << "the " << element << " of " << role
                           << "; widen the accumulator or cast the operand";
  }
  return success();
}
