#include "Conversion/LinalgToTile/KernelBuilder.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace weft::tile::from_linalg {

KernelBuilder::KernelBuilder(const KernelPlan &plan, Graph &graph)
    : TileBuilder(plan.root->loc, OpBuilder(graph.program), plan.axes),
      plan(plan), graph(graph), starts(plan.axes.size()) {
  kernel = KernelOp::create(*this, graph.program.getSymName(), TypeRange());
  kernel.setArgNamesAttr(getArrayAttr({}));
  setInsertionPointToEnd(kernel.getBody());
  prologueEnd = arith::ConstantIndexOp::create(*this, 0);

  // Extents come from the kernel's own arrays if any has them.
  for (const KernelPlan::Access &access :
       llvm::concat<const KernelPlan::Access>(plan.reads, plan.writes)) {
    Value memory = getArgument(access.tensor->memory);
    InsertionGuard guard(*this);
    setInsertionPoint(prologueEnd);
    for (auto [dim, given] : llvm::enumerate(access.tensor->extents))
      if (Value extent = graph.getCanonical(given);
          !graph.getStatic(extent) && !copies.contains(extent))
        copies[extent] =
            memref::DimOp::create(*this, memory, static_cast<int64_t>(dim));
  }

  SmallVector<unsigned> parallel;
  SmallVector<OpFoldResult> lower, upper, steps;
  for (auto [number, axis] : llvm::enumerate(plan.axes)) {
    if (axis.role != Axis::Role::Parallel)
      continue;
    parallel.push_back(number);
    lower.push_back(getIndexAttr(0));
    upper.push_back(getAsOpFoldResult(getScalar(axis.extent)));
    steps.push_back(getIndexAttr(axis.tile));
  }
  if (parallel.empty())
    return;
  auto space = scf::ForallOp::create(*this, lower, upper, steps, ValueRange(),
                                     std::nullopt);
  for (auto [axis, start] : llvm::zip(parallel, space.getInductionVars()))
    starts[axis] = start;
  setInsertionPoint(space.getTerminator());
}

Value KernelBuilder::getArgument(Value value) {
  if (Value known = copies.lookup(value))
    return known;
  Value root = value;
  while (auto alias = root.getDefiningOp<AliasOp>())
    root = alias.getSource();
  unsigned number = kernel.getNumArguments();
  auto given = dyn_cast<BlockArgument>(root);
  SmallVector<Attribute> names(kernel.getArgNamesAttr().getValue());
  names.push_back(getStringAttr(
      given ? graph.program.getArgumentName(given.getArgNumber())
      : isa<MemRefType>(value.getType()) ? "temporary" + std::to_string(number)
                                         : "extent" + std::to_string(number)));
  kernel.setArgNamesAttr(getArrayAttr(names));
  (void)kernel.insertArgument(
      number, value.getType(),
      given ? graph.program.getArgAttrDict(given.getArgNumber()) : nullptr,
      value.getLoc());
  operands.push_back(value);
  return copies[value] = kernel.getArgument(number);
}

Value KernelBuilder::getScalar(Value value) {
  if (value.getType().isIndex())
    value = graph.getCanonical(value);
  if (Value known = copies.lookup(value))
    return known;
  Operation *op = value.getDefiningOp();
  if (!op || isa<memref::DimOp>(op))
    return getArgument(value);
  IRMapping mapping;
  for (Value operand : op->getOperands())
    mapping.map(operand, getScalar(operand));
  OpBuilder(prologueEnd).clone(*op, mapping);
  return copies[value] = mapping.lookup(value);
}

Value KernelBuilder::getStart(AffineExpr expression) {
  auto getLeaf = [&](AffineExpr leaf) -> Tile {
    if (auto symbol = dyn_cast<AffineSymbolExpr>(leaf))
      return {getScalar(graph.symbols[symbol.getPosition()])};
    return {starts[cast<AffineDimExpr>(leaf).getPosition()]};
  };
  return evaluate(expression, getLeaf).value;
}

Tile KernelBuilder::getPositions(AffineExpr expression) {
  return evaluate(expression, [&](AffineExpr leaf) -> Tile {
    Tile start{getStart(leaf)};
    Axes along = getTiledAxes({leaf});
    if (along.empty())
      return start;
    Value offsets =
        IotaOp::create(*this, getTileType(along, getIndexType()), 0);
    return map<arith::AddIOp>({start, {offsets, along}});
  });
}

Axes KernelBuilder::getTiledAxes(const Index &index) const {
  Axes along;
  for (AffineExpr subscript : index)
    for (auto [number, axis] : llvm::enumerate(plan.axes))
      if (axis.tile > 1 && subscript.isFunctionOfDim(number))
        along.push_back(number);
  return sort(along);
}

KernelBuilder::Values
KernelBuilder::loop(ArrayRef<unsigned> along, ValueRange inits,
                    function_ref<Values(ValueRange)> body) {
  if (along.empty())
    return body(inits);
  const Axis &axis = plan.axes[along.front()];
  Value zero = getScalar(graph.getConstant(0));
  if (std::optional<int64_t> extent = graph.getStatic(axis.extent);
      extent && *extent > 0 && *extent <= axis.tile) {
    starts[along.front()] = zero;
    return loop(along.drop_front(), inits, body);
  }
  Location loc = getLoc();
  auto op = scf::ForOp::create(*this, zero, getScalar(axis.extent),
                               getScalar(graph.getConstant(axis.tile)), inits);
  starts[along.front()] = op.getInductionVar();
  InsertionGuard guard(*this);
  setInsertionPointToStart(op.getBody());
  openLoops.emplace_back(along.front(), op);
  Values yielded = loop(along.drop_front(), op.getRegionIterArgs(), body);
  openLoops.pop_back();
  setLoc(loc);
  if (!yielded.empty())
    scf::YieldOp::create(*this, yielded);
  return Values(op.getResults());
}

void KernelBuilder::hoist(const Index &index, function_ref<void()> build) {
  InsertionGuard guard(*this);
  Location loc = getLoc();
  auto all = openLoops;
  while (!openLoops.empty() && llvm::none_of(index, [&](AffineExpr subscript) {
    return subscript.isFunctionOfDim(openLoops.back().first);
  }))
    setInsertionPoint(openLoops.pop_back_val().second);
  build();
  openLoops = all;
  setLoc(loc);
}

Value KernelBuilder::pad(const Tile &tile, const Axes &along, unsigned axis,
                         const Tile &padding) {
  int64_t size = plan.axes[axis].tile;
  std::optional<int64_t> extent = graph.getStatic(plan.axes[axis].extent);
  if (extent && *extent % size == 0)
    return broadcast(tile, along);
  Tile left =
      map<arith::SubIOp>({{getScalar(plan.axes[axis].extent)}, {starts[axis]}});
  left =
      convert(map<arith::MinSIOp>({left, {getScalar(graph.getConstant(size))}}),
              getI32Type());
  Value offsets = IotaOp::create(*this, getTileType(along, getI32Type()),
                                 llvm::find(along, axis) - along.begin());
  Value isInside = arith::CmpIOp::create(*this, arith::CmpIPredicate::slt,
                                         offsets, broadcast(left, along));
  return map<arith::SelectOp>({{isInside, along}, tile, padding}).value;
}

std::optional<KernelBuilder::Place> KernelBuilder::locate(const Tensor &tensor,
                                                          const Index &index) {
  Place place{getArgument(tensor.memory)};
  SmallVector<bool> spanned;
  for (AffineExpr subscript : index) {
    Axes along = getTiledAxes({subscript});
    // A group that is a whole number of tiles has one quotient in each, and
    // consecutive remainders.
    std::optional<int64_t> group =
        along.empty() ? std::nullopt : getGroupSize(subscript, along[0]);
    bool isInGroup = group && *group % plan.axes[along[0]].tile == 0;
    if (isInGroup && subscript.getKind() == AffineExprKind::FloorDiv)
      along.clear();
    spanned.push_back(!along.empty());
    if (along.empty())
      continue;
    AffineExpr rest =
        simplifyAffineExpr(subscript - getAffineDimExpr(along[0]),
                           plan.axes.size(), graph.symbols.size());
    if ((!isInGroup && !getTiledAxes({rest}).empty()) ||
        llvm::is_contained(place.axes, along[0]))
      return std::nullopt;
    place.axes.push_back(along[0]);
  }

  // A tile spans the last dimensions, so a view drops any others among them.
  SmallVector<Subscript> subscripts(index.size());
  for (auto [dim, subscript] : llvm::enumerate(index))
    if (spanned[dim] ||
        !llvm::is_contained(ArrayRef(spanned).take_front(dim), true))
      place.indices.push_back(getStart(subscript));
    else
      subscripts[dim].offset = getStart(subscript);
  if (place.indices.size() != index.size())
    place.memory = ViewOp::create(*this, place.memory, subscripts);
  return place;
}

Tile KernelBuilder::decode(const Tile &stored, Type element) {
  if (!element.isInteger(1))
    return convert(stored, element);
  Value zero =
      arith::ConstantOp::create(*this, getZeroAttr(stored.value.getType()));
  return {arith::CmpIOp::create(*this, arith::CmpIPredicate::ne, stored.value,
                                zero),
          stored.axes, stored.zeroPadded};
}

Tile KernelBuilder::load(const Tensor &tensor, const Index &index) {
  std::optional<Place> place = locate(tensor, index);
  if (!place)
    return gather(tensor, llvm::map_to_vector(index, [&](AffineExpr subscript) {
                    return getPositions(subscript);
                  }));
  Type type = getTileType(place->axes, getElementTypeOrSelf(tensor.memory));
  Tile tile{LoadOp::create(*this, type, place->memory, place->indices, Value()),
            place->axes};
  for (auto [subscript, extent] : llvm::zip(index, tensor.extents))
    if (auto dim = dyn_cast<AffineDimExpr>(subscript)) {
      const Axis &axis = plan.axes[dim.getPosition()];
      tile.zeroPadded |=
          axis.role == Axis::Role::Reduced && axis.tile > 1 &&
          graph.getCanonical(axis.extent) == graph.getCanonical(extent);
    }
  return decode(transpose(tile, sort(tile.axes)), tensor.element);
}

/// Like memory, it is zero outside.
Tile KernelBuilder::gatherUniform(const Tensor &tensor,
                                  ArrayRef<Tile> subscripts) {
  Tile value{getScalar(tensor.uniform)};
  Tile zero{arith::ConstantOp::create(*this, getZeroAttr(tensor.element))};
  for (auto [subscript, extent] : llvm::zip(subscripts, tensor.extents)) {
    Axes along = subscript.axes;
    Value isInside =
        arith::CmpIOp::create(*this, arith::CmpIPredicate::ult, subscript.value,
                              broadcast({getScalar(extent)}, along));
    value =
        map<arith::SelectOp>({{isInside, along}, value, zero}, tensor.element);
  }
  return value;
}

Tile KernelBuilder::gather(const Tensor &tensor, ArrayRef<Tile> subscripts) {
  if (tensor.uniform)
    return gatherUniform(tensor, subscripts);
  Axes along = getUnion(subscripts);
  Values indices = llvm::map_to_vector(subscripts, [&](const Tile &subscript) {
    return makeBroadcastable(subscript, along);
  });
  Value memory = getArgument(tensor.memory);
  Type type = getTileType(along, getElementTypeOrSelf(memory));
  Value stored =
      along.empty()
          ? Value(LoadOp::create(*this, type, memory, indices, Value()))
          : Value(GatherOp::create(*this, type, memory, indices, Value()));
  return decode({stored, along}, tensor.element);
}

void KernelBuilder::store(const Tile &tile, const Tensor &tensor,
                          const Index &index) {
  Type element = getElementTypeOrSelf(tensor.memory);
  Tile stored = tensor.element.isInteger(1) ? map<arith::ExtUIOp>(tile, element)
                                            : convert(tile, element);
  // The subscripts of an output are axes, each of them once.
  Place place = *locate(tensor, index);
  Axes along = sort(place.axes);
  StoreOp::create(
      *this, transpose({broadcast(stored, along), along}, place.axes).value,
      place.memory, place.indices);
}

} // namespace weft::tile::from_linalg
