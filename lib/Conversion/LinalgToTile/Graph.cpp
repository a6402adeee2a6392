#include "Conversion/LinalgToTile/Graph.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace weft::tile::from_linalg {

Index Node::getLoopsAt(const Output &output, const Index &index) const {
  Index values(loops.size(), getAffineConstantExpr(0, loc.getContext()));
  for (auto [subscript, value] : llvm::zip(output.index, index))
    if (auto loop = dyn_cast<AffineDimExpr>(subscript))
      values[loop.getPosition()] = value;
  return values;
}

unsigned Node::getOutputNumber(const Tensor *tensor) const {
  return llvm::find_if(
             outputs,
             [&](const Output &output) { return output.tensor == tensor; }) -
         outputs.begin();
}

Index compose(const Index &index, const Index &loops) {
  return llvm::map_to_vector(index, [&](AffineExpr subscript) {
    return subscript.replaceDims(loops);
  });
}

std::optional<int64_t> getGroupSize(AffineExpr subscript, unsigned dim) {
  if (subscript.getKind() != AffineExprKind::FloorDiv &&
      subscript.getKind() != AffineExprKind::Mod)
    return std::nullopt;
  auto binary = cast<AffineBinaryOpExpr>(subscript);
  auto size = dyn_cast<AffineConstantExpr>(binary.getRHS());
  if (!size || size.getValue() <= 0 ||
      binary.getLHS() != getAffineDimExpr(dim, subscript.getContext()))
    return std::nullopt;
  return size.getValue();
}

Type getStorageType(Type element) {
  if (element.isIndex() || element.isInteger(1))
    return IntegerType::get(element.getContext(), element.isIndex() ? 64 : 8);
  return element;
}

Graph::Graph(ProgramOp program)
    : program(program), builder(OpBuilder::atBlockEnd(program.getBody())),
      decompositions(ModuleOp::create(program.getLoc())) {}

Value Graph::getConstant(int64_t number) {
  Value &constant = constants[number];
  if (!constant)
    constant =
        arith::ConstantIndexOp::create(builder, program.getLoc(), number);
  return constant;
}

Value Graph::getCanonical(Value extent) {
  while (Value next = equalTo.lookup(extent))
    extent = next;
  std::optional<int64_t> number = getConstantIntValue(extent);
  return number ? getConstant(*number) : extent;
}

std::optional<int64_t> Graph::getStatic(Value extent) {
  return getConstantIntValue(getCanonical(extent));
}

LogicalResult Graph::require(Value condition, Location loc,
                             const Twine &message) {
  if (matchPattern(condition, m_Zero()))
    return emitError(loc, message);
  if (matchPattern(condition, m_One()))
    return success();
  std::string text = message.str();
  if (auto place = loc->findInstanceOf<FileLineColLoc>())
    text += " (line " + std::to_string(place.getLine()) + ")";
  cf::AssertOp::create(builder, loc, condition, text);
  return success();
}

static bool isDefinedBefore(Value a, Value b) {
  if (!a.getDefiningOp() || !b.getDefiningOp())
    return !a.getDefiningOp();
  return a.getDefiningOp()->isBeforeInBlock(b.getDefiningOp());
}

LogicalResult Graph::requireEqual(Value a, Value b, Location loc,
                                  const Twine &message) {
  a = getCanonical(a);
  b = getCanonical(b);
  if (a == b)
    return success();
  if (getStatic(a) && getStatic(b))
    return emitError(loc, message)
           << ", but they are " << *getStatic(a) << " and " << *getStatic(b);
  // Each then leads to a constant or an earlier value, so none leads to itself.
  if (getStatic(b) || (!getStatic(a) && isDefinedBefore(b, a)))
    std::swap(a, b);
  equalTo[b] = a;
  return require(
      arith::CmpIOp::create(builder, loc, arith::CmpIPredicate::eq, b, a), loc,
      message);
}

Tensor *Graph::addTensor(Location loc, Type element, ArrayRef<Value> extents) {
  return &tensors.emplace_back(Tensor{loc, element, llvm::to_vector(extents)});
}

Tensor *Graph::addView(Location loc, Tensor *source, ArrayRef<Value> extents,
                       const Index &index) {
  Tensor *view = addTensor(loc, source->element, extents);
  Node &node = nodes.emplace_back(Node{.loc = loc, .loops = view->extents});
  // With no ops, a null value joins the input to the output.
  node.inputs.push_back({source, index, Value()});
  node.outputs.push_back({view, getIdentity(extents.size()), Value()});
  view->producer = &node;
  return view;
}

Index Graph::getIdentity(size_t rank) {
  return Index(builder.getMultiDimIdentityMap(rank).getResults());
}

} // namespace weft::tile::from_linalg
