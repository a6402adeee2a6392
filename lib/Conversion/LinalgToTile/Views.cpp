// Reads the ops that only rearrange a tensor, and checks computed subscripts.

#include "Conversion/LinalgToTile/Importer.h"
#include "Conversion/LinalgToTile/Tiles.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace weft::tile::from_linalg {

namespace {
struct Interval {
  Value low;
  Value high;
};
} // namespace

/// Holds every value of `subscript`, and perhaps more if a loop is in it twice.
static Interval getInterval(TileBuilder &builder, Graph &graph,
                            ArrayRef<Value> loops, AffineExpr subscript) {
  Value zero = graph.getConstant(0);
  if (auto dim = dyn_cast<AffineDimExpr>(subscript))
    return {zero, builder.createOrFold<arith::SubIOp>(
                      graph.getCanonical(loops[dim.getPosition()]),
                      graph.getConstant(1))};
  auto binary = dyn_cast<AffineBinaryOpExpr>(subscript);
  if (!binary) {
    Value value =
        builder
            .evaluate(subscript,
                      [&](AffineExpr symbol) -> Tile {
                        return {graph.symbols[cast<AffineSymbolExpr>(symbol)
                                                  .getPosition()]};
                      })
            .value;
    return {value, value};
  }
  Interval a = getInterval(builder, graph, loops, binary.getLHS());
  Interval b = getInterval(builder, graph, loops, binary.getRHS());
  auto apply = [&]<typename Op>() -> Interval {
    return {builder.createOrFold<Op>(a.low, b.low),
            builder.createOrFold<Op>(a.high, b.high)};
  };
  // Except in a sum, the right side is a constant.
  switch (binary.getKind()) {
  case AffineExprKind::Add:
    return apply.operator()<arith::AddIOp>();
  case AffineExprKind::Mul:
    if (getConstantIntValue(b.low) < 0)
      std::swap(a.low, a.high);
    return apply.operator()<arith::MulIOp>();
  case AffineExprKind::FloorDiv:
    return apply.operator()<arith::FloorDivSIOp>();
  case AffineExprKind::CeilDiv:
    return apply.operator()<arith::CeilDivSIOp>();
  default:
    Interval periods = apply.operator()<arith::FloorDivSIOp>();
    Value start = builder.createOrFold<arith::MulIOp>(periods.low, b.low);
    Value staysInOne = builder.createOrFold<arith::CmpIOp>(
        arith::CmpIPredicate::eq, periods.low, periods.high);
    auto pick = [&](Value end, Value otherwise) {
      return builder.createOrFold<arith::SelectOp>(
          staysInOne, builder.createOrFold<arith::SubIOp>(end, start),
          otherwise);
    };
    return {pick(a.low, zero), pick(a.high, builder.createOrFold<arith::SubIOp>(
                                                b.low, graph.getConstant(1)))};
  }
}

LogicalResult Importer::requireInside(Operation *op, ArrayRef<Value> loops,
                                      AffineExpr subscript, Value extent) {
  using Predicate = arith::CmpIPredicate;
  TileBuilder builder(op->getLoc(), graph.builder);
  Value zero = graph.getConstant(0);
  auto isInside = [&](Value position) {
    return builder.createOrFold<arith::CmpIOp>(Predicate::ult, position,
                                               graph.getCanonical(extent));
  };
  auto [low, high] = getInterval(builder, graph, loops, subscript);
  Value startsInside = isInside(low);
  Value holds =
      builder.createOrFold<arith::AndIOp>(startsInside, isInside(high));
  for (Value size : loops)
    holds = builder.createOrFold<arith::OrIOp>(
        builder.createOrFold<arith::CmpIOp>(Predicate::eq,
                                            graph.getCanonical(size), zero),
        holds);
  return graph.require(holds, op->getLoc(),
                       quote(op) + " reads past the edge of an operand");
}

LogicalResult Importer::importSlice(Operation *op) {
  auto slice = cast<tensor::ExtractSliceOp>(op);
  if (llvm::any_of(slice.getStaticStrides(), ShapedType::isDynamic))
    return refuse(op) << "its strides must be constants";
  Tensor *source = getTensor(slice.getSource());
  llvm::SmallBitVector dropped = slice.getDroppedDims();
  SmallVector<Value> extents;
  Index index;
  for (auto [dim, offset, size, stride] :
       llvm::enumerate(slice.getMixedOffsets(), slice.getMixedSizes(),
                       slice.getStaticStrides())) {
    Value start = getIndex(offset);
    std::optional<int64_t> constant = graph.getStatic(start);
    index.push_back(
        constant ? graph.builder.getAffineConstantExpr(*constant)
                 : graph.builder.getAffineSymbolExpr(graph.symbols.size()));
    if (!constant)
      graph.symbols.push_back(start);
    if (dropped.test(dim))
      continue;
    index.back() =
        graph.builder.getAffineDimExpr(extents.size()) * stride + index.back();
    extents.push_back(getIndex(size));
  }
  for (auto [subscript, extent] : llvm::zip(index, source->extents))
    if (failed(requireInside(op, extents, subscript, extent)))
      return failure();
  return setTensor(slice, graph.addView(op->getLoc(), source, extents, index));
}

/// Whether `tensor` is pointwise in a narrower one of its rank, as weights are
/// in their codes.
static bool isDecoded(const Tensor &tensor) {
  const Node *node = tensor.producer;
  if (!node || !node->reduced.empty())
    return false;
  auto getBits = [](const Tensor &of) {
    return getStorageType(of.element).getIntOrFloatBitWidth();
  };
  const Tensor *next = nullptr;
  for (const Node::Input &input : node->inputs) {
    if (input.tensor->extents.size() != tensor.extents.size())
      continue;
    if (getBits(*input.tensor) < getBits(tensor))
      return true;
    next = next ? next : input.tensor;
  }
  return next && isDecoded(*next);
}

LogicalResult Importer::importReshape(Operation *op) {
  Tensor *source = getTensor(op->getOperand(0));
  auto expand = dyn_cast<tensor::ExpandShapeOp>(op);
  SmallVector<ReassociationIndices> groups =
      expand ? expand.getReassociationIndices()
             : cast<tensor::CollapseShapeOp>(op).getReassociationIndices();
  if (auto undone = op->getOperand(0).getDefiningOp<tensor::ExpandShapeOp>();
      undone && !expand && undone.getReassociationIndices() == groups)
    return setAlias(op->getResult(0), undone.getSrc());
  SmallVector<Value> parts = source->extents;
  if (expand)
    parts =
        llvm::map_to_vector(expand.getMixedOutputShape(),
                            [&](OpFoldResult size) { return getIndex(size); });

  // It reads the source through this if it only adds or drops extents of 1, or
  // joins groups of weights that are better decoded than stored.
  Index index(source->extents.size(), graph.builder.getAffineConstantExpr(0));
  bool movesElements = false;
  SmallVector<Value> wholes;
  for (auto [whole, group] : llvm::enumerate(groups)) {
    Value &product = wholes.emplace_back(graph.getConstant(1));
    auto factors = llvm::filter_to_vector(
        group, [&](int64_t part) { return !graph.isUnit(parts[part]); });
    for (int64_t part : factors) {
      product = graph.builder.createOrFold<arith::MulIOp>(
          op->getLoc(), graph.getCanonical(parts[part]), product);
      index[expand ? whole : part] =
          graph.builder.getAffineDimExpr(expand ? part : whole);
    }
    int64_t size = factors.size() == 2 && !expand
                       ? graph.getStatic(parts[factors[1]]).value_or(0)
                       : 0;
    if (size > 0 && size % kMinProductTile == 0 && isDecoded(*source)) {
      index[factors[0]] = index[factors[0]].floorDiv(size);
      index[factors[1]] = index[factors[1]] % size;
    } else {
      movesElements |= factors.size() > 1;
    }
    if (expand && failed(graph.requireEqual(
                      source->extents[whole], product, op->getLoc(),
                      quote(op) + " needs dimension " + Twine(whole) +
                          " to equal the product of its parts")))
      return failure();
  }
  // A tensor of rank 0 has no group to hold its one element.
  if (groups.empty())
    for (Value part : parts)
      if (failed(graph.requireEqual(part, graph.getConstant(1), op->getLoc(),
                                    quote(op) + " needs extents of 1")))
        return failure();

  ArrayRef<Value> extents = expand ? parts : wholes;
  if (!movesElements)
    return setTensor(op->getResult(0),
                     graph.addView(op->getLoc(), source, extents, index));
  Tensor *result = graph.addTensor(op->getLoc(), source->element, extents);
  if (source->uniform)
    result->uniform = source->uniform;
  else
    result->reshaped = source->reshaped ? source->reshaped : source;
  return setTensor(op->getResult(0), result);
}

} // namespace weft::tile::from_linalg
