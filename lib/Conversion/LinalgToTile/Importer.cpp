#include "Conversion/LinalgToTile/Importer.h"

#include "Conversion/LinalgToTile/Tiles.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace weft::tile::from_linalg {

constexpr size_t kMaxCallDepth = 64;

std::string quote(Operation *op) {
  return "'" + op->getName().getStringRef().str() + "'";
}

InFlightDiagnostic refuse(Operation *op) {
  return op->emitOpError("can't be converted: ");
}

static bool isNumber(Type type) { return type.isSignlessIntOrIndexOrFloat(); }

static bool isSupported(Type type) {
  if (auto tensor = dyn_cast<RankedTensorType>(type))
    return isNumber(tensor.getElementType()) && !tensor.getEncoding();
  if (auto memory = dyn_cast<MemRefType>(type))
    return isNumber(memory.getElementType());
  return isNumber(type);
}

constexpr StringLiteral kSupportedTypes =
    "; use signless integers and floats, alone or in memrefs and tensors that "
    "have a rank and no encoding";

static bool isArithmetic(Operation *op) {
  return isa_and_present<arith::ArithDialect, math::MathDialect>(
             op->getDialect()) &&
         (isa<arith::ConstantOp>(op) ||
          OpTrait::hasElementwiseMappableTraits(op));
}

bool isScalarArithmetic(Operation *op) {
  return isArithmetic(op) && llvm::all_of(op->getResultTypes(), isNumber);
}

FailureOr<ProgramOp> declareProgram(Operation *op, ModuleOp module) {
  auto function = cast<FunctionOpInterface>(op);
  auto builder = OpBuilder::atBlockEnd(module.getBody());
  auto program =
      ProgramOp::create(builder, op->getLoc(), function.getName(), TypeRange());
  SmallVector<Attribute> names;
  auto add = [&](Type type, Location loc, const Twine &name,
                 DictionaryAttr given, bool isResult) -> LogicalResult {
    if (!isSupported(type))
      return emitError(loc)
             << "'" << name << "' has type " << type << kSupportedTypes;
    auto shaped = dyn_cast<ShapedType>(type);
    if (isResult && !shaped)
      return emitError(loc)
             << "'" << name << "' is a scalar; return a tensor of rank 0";
    NamedAttrList marks;
    for (StringRef mark : {KernelOp::kUnsignedAttr, KernelOp::kConstantAttr})
      if (given && given.contains(mark))
        marks.set(mark, builder.getUnitAttr());
    if (isResult || isa<TensorType>(type)) {
      if (shaped.getElementType().isInteger(1))
        marks.set(KernelOp::kUnsignedAttr, builder.getUnitAttr());
      type = MemRefType::get(
          shaped.getShape(), getStorageType(shaped.getElementType()),
          StridedLayoutAttr::get(
              op->getContext(), ShapedType::kDynamic,
              SmallVector<int64_t>(shaped.getRank(), ShapedType::kDynamic)));
    }
    names.push_back(builder.getStringAttr(name));
    return program.insertArgument(program.getNumArguments(), type,
                                  marks.getDictionary(op->getContext()), loc);
  };

  for (BlockArgument argument : function.getArguments()) {
    unsigned number = argument.getArgNumber();
    auto named = dyn_cast<NameLoc>(argument.getLoc());
    if (failed(
            add(argument.getType(), argument.getLoc(),
                named ? named.getName().str() : "arg" + std::to_string(number),
                function.getArgAttrDict(number), /*isResult=*/false)))
      return failure();
  }
  for (auto [number, type] : llvm::enumerate(function.getResultTypes()))
    if (failed(add(type, op->getLoc(), "result" + Twine(number),
                   function.getResultAttrDict(number), /*isResult=*/true)))
      return failure();
  program.setArgNamesAttr(builder.getArrayAttr(names));
  return program;
}

LogicalResult importFunction(Operation *function, Graph &graph) {
  graph.nodes.clear();
  graph.results.clear();
  if (failed(
          Importer(graph).importFunction(cast<FunctionOpInterface>(function))))
    return failure();
  // Only now are all static extents known.
  for (Node &node : graph.nodes)
    if (!node.reduced.empty())
      classifyReduction(node, graph);
  return success();
}

LogicalResult Importer::importFunction(FunctionOpInterface function) {
  auto describe = [&](BlockArgument memory, Type type) {
    SmallVector<Value> extents;
    for (auto [dim, extent] : llvm::enumerate(getShapeOf(type)))
      extents.push_back(ShapedType::isStatic(extent)
                            ? graph.getConstant(extent)
                            : memref::DimOp::create(graph.builder,
                                                    memory.getLoc(), memory,
                                                    graph.getConstant(dim)));
    Tensor *tensor = graph.addTensor(
        memory.getLoc(), cast<ShapedType>(type).getElementType(), extents);
    tensor->memory = memory;
    return tensor;
  };
  ArrayRef<BlockArgument> arrays = graph.program.getArguments();
  for (auto [argument, given] : llvm::zip(function.getArguments(), arrays))
    if (!isa<ShapedType>(argument.getType()))
      scalars.map(Value(argument), Value(given));
    else if (failed(setTensor(argument, describe(given, argument.getType()))))
      return failure();
  callers.push_back(function);
  if (failed(importBlock(function.front())))
    return failure();

  for (auto [argument, given] : llvm::zip(function.getArguments(), arrays))
    if (isa<MemRefType>(argument.getType()) &&
        getTensor(argument)->memory != given)
      graph.results.push_back({getTensor(argument), given});
  Operation *end = function.front().getTerminator();
  for (auto [value, given] : llvm::zip(
           end->getOperands(), arrays.drop_front(function.getNumArguments()))) {
    Tensor *tensor = getTensor(value);
    Tensor *wanted = describe(given, value.getType());
    for (size_t dim : llvm::seq(tensor->extents.size()))
      if (failed(graph.requireEqual(
              tensor->extents[dim], wanted->extents[dim], end->getLoc(),
              "'" + graph.program.getArgumentName(given.getArgNumber()) +
                  "' needs the extent of the returned value in dimension " +
                  Twine(dim))))
        return failure();
    graph.results.push_back({tensor, given});
  }
  return success();
}

LogicalResult Importer::importBlock(Block &block) {
  for (Operation &op : block.without_terminator()) {
    for (Type type : op.getResultTypes())
      if (!isSupported(type))
        return refuse(&op) << "it makes a " << type << kSupportedTypes;
    if (failed(importOp(&op)))
      return failure();
  }
  Operation *end = block.getTerminator();
  if (!end->hasTrait<OpTrait::ReturnLike>())
    return refuse(end) << "a function must be one block; choose between values "
                          "with 'arith.select'";
  return success();
}

LogicalResult Importer::importOp(Operation *op) {
  if (std::optional<LogicalResult> result = importLinalgOp(op, *this))
    return *result;
  if (isScalarArithmetic(op) || isa<cf::AssertOp>(op)) {
    if (op->getNumResults() != 1) {
      graph.builder.clone(*op, scalars);
      return success();
    }
    auto operands = llvm::map_to_vector(
        op->getOperands(), [&](Value value) { return Tile{getScalar(value)}; });
    scalars.map(op->getResult(0), TileBuilder(op->getLoc(), graph.builder)
                                      .map(op, operands)
                                      .front()
                                      .value);
    return success();
  }
  return TypeSwitch<Operation *, LogicalResult>(op)
      .Case(
          [&](arith::ConstantOp constant) { return importConstant(constant); })
      .Case([&](CallOpInterface call) { return importCall(call); })
      .Case<tensor::DimOp, memref::DimOp>([&](auto) {
        FailureOr<Value> extent = getExtent(op);
        if (succeeded(extent))
          scalars.map(op->getResult(0), *extent);
        return LogicalResult(extent);
      })
      .Case<tensor::EmptyOp, memref::AllocOp, memref::AllocaOp>(
          [&](auto fresh) {
            return setUniform(op->getResult(0), fresh.getDynamicSizes());
          })
      .Case([&](tensor::SplatOp splat) {
        return setUniform(splat, splat.getDynamicSizes(),
                          getScalar(splat.getInput()));
      })
      .Case<tensor::CastOp, memref::CastOp>(
          [&](auto) { return setAlias(op->getResult(0), op->getOperand(0)); })
      .Case([&](tensor::ExtractSliceOp) { return importSlice(op); })
      .Case<tensor::CollapseShapeOp, tensor::ExpandShapeOp>(
          [&](auto) { return importReshape(op); })
      .Case([&](memref::CopyOp copy) {
        Tensor *source = getTensor(copy.getSource());
        return failure(
            failed(requireSameShape(op, source, getTensor(copy.getTarget()))) ||
            failed(setOutput(op, 0, copy.getTarget(), source)));
      })
      .Case([&](memref::DeallocOp) { return success(); })
      .Default([&](Operation *) -> LogicalResult {
        if (isArithmetic(op) && isa<TensorType>(op->getResultTypes().front()))
          return importPointwise(op);
        if (op->getNumRegions() != 0 &&
            !isa_and_present<tensor::TensorDialect>(op->getDialect()))
          return refuse(op) << "the host runs no loops or conditions; unroll "
                               "it, or write a 'tile.kernel'";
        if (llvm::any_of(op->getResultTypes(), llvm::IsaPred<MemRefType>))
          return refuse(op) << "a memref must be a whole argument or "
                               "allocation; use tensors, which may be sliced "
                               "and reshaped";
        return refuse(op) << "Weft has no kernel for it; write it as a "
                             "'linalg.generic' that computes each element, "
                             "with 'linalg.index' and 'tensor.extract'";
      });
}

LogicalResult Importer::importCall(CallOpInterface call) {
  auto callee =
      dyn_cast_if_present<FunctionOpInterface>(call.resolveCallable());
  if (!callee || callee.isExternal())
    return refuse(call) << "the function that it calls has no body here";
  if (callers.size() == kMaxCallDepth || llvm::is_contained(callers, callee))
    return refuse(call) << "calls are inlined, so they may not recurse or nest "
                           "more than "
                        << kMaxCallDepth << " deep";
  for (auto [argument, given] :
       llvm::zip(callee.getArguments(), call.getArgOperands()))
    if (failed(setAlias(argument, given)))
      return failure();
  callers.push_back(callee);
  if (failed(importBlock(callee.front())))
    return failure();
  callers.pop_back();
  for (auto [result, returned] : llvm::zip(
           call->getResults(), callee.front().getTerminator()->getOperands()))
    if (failed(setAlias(result, returned)))
      return failure();
  return success();
}

LogicalResult Importer::importConstant(arith::ConstantOp constant) {
  auto splat = dyn_cast<SplatElementsAttr>(constant.getValue());
  if (!splat)
    return refuse(constant) << "a bundle holds no data, so a constant must "
                               "have one value throughout; pass this one as an "
                               "argument";
  return setUniform(
      constant, {},
      arith::ConstantOp::create(graph.builder, constant.getLoc(),
                                splat.getSplatValue<TypedAttr>()));
}

LogicalResult Importer::importPointwise(Operation *op) {
  Node node{.loc = op->getLoc(), .ops = {op}};
  Index identity =
      graph.getIdentity(getShapeOf(op->getResultTypes().front()).size());
  for (Value operand : op->getOperands()) {
    if (!isa<TensorType>(operand.getType())) {
      node.scalars[operand] = getScalar(operand);
      continue;
    }
    node.inputs.push_back({getTensor(operand), identity, operand});
    if (failed(requireSameShape(op, node.inputs.front().tensor,
                                node.inputs.back().tensor)))
      return failure();
  }
  node.loops = node.inputs.front().tensor->extents;
  Node &added = graph.nodes.emplace_back(std::move(node));
  for (Value result : op->getResults()) {
    Tensor *tensor = graph.addTensor(op->getLoc(), getElementTypeOrSelf(result),
                                     added.loops);
    tensor->producer = &added;
    added.outputs.push_back({tensor, identity, result});
    if (failed(setTensor(result, tensor)))
      return failure();
  }
  return success();
}

FailureOr<Value> Importer::getExtent(Operation *dim) {
  Value number = dim->getOperand(1);
  std::optional<int64_t> position =
      getConstantIntValue(scalars.lookupOrDefault(number));
  ArrayRef<Value> extents = getTensor(dim->getOperand(0))->extents;
  if (!position || *position < 0 || *position >= llvm::size(extents))
    return LogicalResult(refuse(dim)
                         << "its dimension must be a constant below the rank");
  return extents[*position];
}

Value Importer::getIndex(OpFoldResult number) {
  std::optional<int64_t> constant = getConstantIntValue(number);
  return constant ? graph.getConstant(*constant)
                  : getScalar(cast<Value>(number));
}

LogicalResult Importer::setTensor(Value value, Tensor *tensor) {
  cells[value] = &contents.emplace_back(tensor);
  return setAlias(value, value);
}

LogicalResult Importer::setAlias(Value value, Value source) {
  if (!isa<ShapedType>(value.getType())) {
    scalars.map(value, getScalar(source));
    return success();
  }
  Tensor **cell = cells.at(source);
  cells[value] = cell;
  for (auto [dim, extent] : llvm::enumerate(getShapeOf(value.getType())))
    if (ShapedType::isStatic(extent) &&
        failed(graph.requireEqual(
            (*cell)->extents[dim], graph.getConstant(extent), value.getLoc(),
            "a value needs the extent that its type gives dimension " +
                Twine(dim))))
      return failure();
  return success();
}

LogicalResult Importer::setOutput(Operation *op, unsigned number, Value init,
                                  Tensor *tensor) {
  if (!isa<MemRefType>(init.getType()))
    return number < op->getNumResults()
               ? setTensor(op->getResult(number), tensor)
               : success();
  if (op->getNumResults() != 0)
    return refuse(op) << "it has both results and a memref to write";
  *cells.at(init) = tensor;
  return success();
}

LogicalResult Importer::setUniform(Value value, ValueRange dynamicExtents,
                                   Value scalar) {
  auto type = cast<ShapedType>(value.getType());
  Tensor *tensor = graph.addTensor(
      value.getLoc(), type.getElementType(),
      llvm::map_to_vector(
          getMixedValues(type.getShape(), dynamicExtents, graph.builder),
          [&](OpFoldResult extent) { return getIndex(extent); }));
  tensor->uniform = scalar
                        ? scalar
                        : arith::ConstantOp::create(
                              graph.builder, value.getLoc(),
                              graph.builder.getZeroAttr(type.getElementType()));
  return setTensor(value, tensor);
}

LogicalResult Importer::requireSameShape(Operation *op, Tensor *a, Tensor *b) {
  for (size_t dim : llvm::seq(a->extents.size()))
    if (failed(graph.requireEqual(
            a->extents[dim], b->extents[dim], op->getLoc(),
            quote(op) + " needs operands with equal extents in dimension " +
                Twine(dim))))
      return failure();
  return success();
}

} // namespace weft::tile::from_linalg
