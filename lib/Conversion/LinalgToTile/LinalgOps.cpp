// Reads linalg ops into a graph. Their headers are slow to compile, so the
// other ops are read elsewhere.

#include "Conversion/LinalgToTile/Importer.h"
#include "Conversion/LinalgToTile/LinalgToTile.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;

namespace weft::tile {

void registerLinalgToTileDialects(DialectRegistry &registry) {
  registry
      .insert<arith::ArithDialect, cf::ControlFlowDialect, func::FuncDialect,
              linalg::LinalgDialect, math::MathDialect, memref::MemRefDialect,
              scf::SCFDialect, tensor::TensorDialect, TileDialect>();
}

namespace from_linalg {

static std::string describeDimension(OpOperand &operand, size_t dim) {
  return "dimension " + std::to_string(dim) + " of operand " +
         std::to_string(operand.getOperandNumber());
}

/// Takes each loop's extent from the first operand that has it.
static LogicalResult findLoops(linalg::LinalgOp op, Node &node,
                               Importer &importer) {
  Graph &graph = importer.graph;
  node.loops.resize(op.getNumLoops());
  SmallVector<std::string> origins(op.getNumLoops());
  for (OpOperand &operand : op->getOpOperands())
    for (auto [dim, subscript] :
         llvm::enumerate(op.getMatchingIndexingMap(&operand).getResults())) {
      auto loop = dyn_cast<AffineDimExpr>(subscript);
      if (!loop)
        continue;
      Value extent = importer.getTensor(operand.get())->extents[dim];
      Value &known = node.loops[loop.getPosition()];
      std::string &origin = origins[loop.getPosition()];
      if (!known) {
        known = extent;
        origin = describeDimension(operand, dim);
      } else if (failed(graph.requireEqual(
                     known, extent, op.getLoc(),
                     quote(op) + " needs equal extents in " + origin + " and " +
                         describeDimension(operand, dim)))) {
        return failure();
      }
    }
  return success();
}

static LogicalResult addBody(linalg::LinalgOp op, Node &node,
                             Importer &importer) {
  Block *body = op.getBlock();
  auto capture = [&](Value value) {
    if (value.getParentBlock() != body)
      node.scalars[value] = importer.getScalar(value);
  };
  for (Operation &inner : body->without_terminator()) {
    if (auto counter = dyn_cast<linalg::IndexOp>(inner)) {
      node.counters[counter] = counter.getDim();
    } else if (isa<tensor::DimOp, memref::DimOp>(inner)) {
      FailureOr<Value> extent = importer.getExtent(&inner);
      if (failed(extent))
        return failure();
      node.scalars[inner.getResult(0)] = *extent;
    } else if (auto extract = dyn_cast<tensor::ExtractOp>(inner)) {
      node.tables[extract.getTensor()] =
          importer.getTensor(extract.getTensor());
      llvm::for_each(extract.getIndices(), capture);
      node.ops.push_back(extract);
    } else if (isScalarArithmetic(&inner)) {
      llvm::for_each(inner.getOperands(), capture);
      node.ops.push_back(&inner);
    } else {
      return refuse(&inner)
             << "the body of a linalg op may hold only 'arith' and 'math' ops "
                "on scalars, 'linalg.index', 'tensor.dim' and 'tensor.extract'";
    }
  }
  llvm::for_each(body->getTerminator()->getOperands(), capture);
  return success();
}

/// Every element of each result must come from iterations of its own.
static LogicalResult findReducedLoops(linalg::LinalgOp op, Node &node,
                                      Importer &importer) {
  std::optional<llvm::SmallBitVector> common;
  for (OpOperand &init : op.getDpsInitsMutable()) {
    if (!isa<ShapedType>(init.get().getType()))
      return refuse(op) << "its outputs must be tensors or memrefs";
    AffineMap map = op.getMatchingIndexingMap(&init);
    llvm::SmallBitVector kept(node.loops.size());
    for (auto [subscript, extent] :
         llvm::zip(map.getResults(), importer.getTensor(init.get())->extents)) {
      auto loop = dyn_cast<AffineDimExpr>(subscript);
      if (loop ? kept.test(loop.getPosition())
               : !(subscript == 0) || !importer.graph.isUnit(extent))
        return refuse(op) << "it writes through " << AffineMapAttr::get(map)
                          << ", but each subscript of an output must be a loop "
                             "of its own, or 0 in a dimension of extent 1";
      if (loop)
        kept.set(loop.getPosition());
    }
    if (common && *common != kept)
      return refuse(op) << "its outputs depend on different loops; give each "
                           "an op of its own";
    common = kept;
  }
  if (!common)
    return refuse(op) << "it has no output";
  for (auto [loop, type] : llvm::enumerate(op.getIteratorTypesArray())) {
    if (common->test(loop))
      continue;
    if (type == utils::IteratorType::parallel &&
        !importer.graph.isUnit(node.loops[loop]))
      return refuse(op) << "loop " << loop
                        << " is parallel, but all its iterations write the "
                           "same element; make it a reduction";
    node.reduced.push_back(loop);
  }
  return success();
}

/// An op on memrefs is read as if it took a copy of its operands first, which
/// is the same only if no iteration reads what another wrote.
static LogicalResult checkAliasing(linalg::LinalgOp op, const Node &node,
                                   Importer &importer) {
  for (OpOperand &init : op.getDpsInitsMutable())
    for (OpOperand &other : op->getOpOperands())
      if (&other != &init && isa<MemRefType>(other.get().getType()) &&
          importer.isSameMemory(init.get(), other.get()) &&
          (op.isDpsInit(&other) || !node.reduced.empty() ||
           op.getMatchingIndexingMap(&other) !=
               op.getMatchingIndexingMap(&init)))
        return refuse(op) << "operands " << other.getOperandNumber() << " and "
                          << init.getOperandNumber()
                          << " are the same memref, so the result would depend "
                             "on the order of the loops; write to another";
  return success();
}

static LogicalResult importStructured(linalg::LinalgOp op, Importer &importer) {
  Graph &graph = importer.graph;
  Node node{.loc = op.getLoc()};
  if (failed(findLoops(op, node, importer)) ||
      failed(findReducedLoops(op, node, importer)) ||
      failed(checkAliasing(op, node, importer)) ||
      failed(addBody(op, node, importer)))
    return failure();
  auto getIndex = [&](OpOperand &operand) {
    return Index(op.getMatchingIndexingMap(&operand).getResults());
  };

  DenseMap<OpOperand *, Value> arguments;
  for (auto [operand, argument] : llvm::zip(op.getOpOperandsMatchingBBargs(),
                                            op.getBlock()->getArguments())) {
    arguments[operand] = argument;
    if (!isa<ShapedType>(operand->get().getType())) {
      node.scalars[argument] = importer.getScalar(operand->get());
      continue;
    }
    // A reduction of nothing gives its init, whatever the body reads.
    if (argument.use_empty() &&
        (!op.isDpsInit(operand) || node.reduced.empty()))
      continue;
    Tensor *tensor = importer.getTensor(operand->get());
    node.inputs.push_back({tensor, getIndex(*operand), argument});
    for (auto [subscript, extent] :
         llvm::zip(node.inputs.back().index, tensor->extents))
      if (!isa<AffineDimExpr>(subscript) &&
          failed(importer.requireInside(op, node.loops, subscript, extent)))
        return failure();
  }

  Node &added = graph.nodes.emplace_back(std::move(node));
  for (auto [number, init] : llvm::enumerate(op.getDpsInitsMutable())) {
    Tensor *before = importer.getTensor(init.get());
    Tensor *after =
        graph.addTensor(op.getLoc(), before->element, before->extents);
    after->producer = &added;
    added.outputs.push_back({after, getIndex(init),
                             op.getBlock()->getTerminator()->getOperand(number),
                             arguments.lookup(&init)});
    if (failed(importer.setOutput(op, number, init.get(), after)))
      return failure();
  }
  return success();
}

/// Upstream decomposes only a softmax of tensors, so it is given one.
static LogicalResult importSoftmax(linalg::SoftmaxOp op, Importer &importer) {
  Type element = op.getInputOperandType().getElementType();
  if (!isa<FloatType>(element) ||
      element != op.getOutputOperandType().getElementType())
    return refuse(op) << "its input and output must hold one float type";
  Tensor *input = importer.getTensor(op.getInput());
  if (failed(importer.requireSameShape(op, input,
                                       importer.getTensor(op.getOutput()))))
    return failure();

  Location loc = op.getLoc();
  auto builder =
      OpBuilder::atBlockEnd(importer.graph.decompositions->getBody());
  auto type =
      RankedTensorType::get(op.getInputOperandType().getShape(), element);
  Block *body = func::FuncOp::create(builder, loc, "softmax",
                                     builder.getFunctionType(type, type))
                    .addEntryBlock();
  builder.setInsertionPointToEnd(body);
  Value argument = body->getArgument(0);
  auto copy = linalg::SoftmaxOp::create(builder, loc, TypeRange(type), argument,
                                        argument, op.getDimension());
  FailureOr<SmallVector<Value>> results = copy.decomposeOperation(builder);
  if (failed(results))
    return refuse(op) << "it doesn't decompose into reductions";
  copy.erase();
  func::ReturnOp::create(builder, loc, *results);
  return failure(
      failed(importer.setTensor(argument, input)) ||
      failed(importer.importBlock(*body)) ||
      failed(importer.setOutput(op, 0, op.getOutput(),
                                importer.getTensor(results->front()))));
}

std::optional<LogicalResult> importLinalgOp(Operation *op, Importer &importer) {
  if (auto structured = dyn_cast<linalg::LinalgOp>(op))
    return importStructured(structured, importer);
  if (auto softmax = dyn_cast<linalg::SoftmaxOp>(op))
    return importSoftmax(softmax, importer);
  return std::nullopt;
}

} // namespace from_linalg
} // namespace weft::tile
