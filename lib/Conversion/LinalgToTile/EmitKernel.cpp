// Computes a tile of a kernel's outputs, and on demand whatever that needs.

#include "Conversion/LinalgToTile/KernelBuilder.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace weft::tile::from_linalg {

namespace {
class Emitter {
public:
  Emitter(const KernelPlan &plan, Graph &graph)
      : builder(plan, graph), plan(plan), graph(graph) {}

  void run();

  KernelBuilder builder;

private:
  using Tiles = SmallVector<Tile, 1>;
  using Values = KernelBuilder::Values;
  /// The tile for each value of a node's body.
  using Scope = DenseMap<Value, Tile>;

  Tile get(Tensor *tensor, const Index &index);
  Tiles compute(Node &node, Index loops);
  Tiles memoize(const void *what, const Index &index,
                function_ref<Tiles()> build);
  Scope runBody(Node &node, const Index &loops, Scope scope = Scope());
  Tile getInit(Node &node, const Node::Output &output, const Index &loops);

  Tiles emitRecurrence(Node &node, const Index &loops);
  Tiles emitReduction(Node &node, const Index &loops);
  Tile reduce(const Node::Output &output, const Tile &partial, unsigned axis);
  Tile emitContraction(Node &node, const Index &loops);

  const KernelPlan &plan;
  Graph &graph;
  DenseMap<std::pair<const void *, AffineMap>, Tiles> known;
};
} // namespace

static unsigned getAxis(AffineExpr loop) {
  return cast<AffineDimExpr>(loop).getPosition();
}

static SmallVector<unsigned> getReducedAxes(const Node &node,
                                            const Index &loops) {
  return llvm::map_to_vector(
      node.reduced, [&](unsigned loop) { return getAxis(loops[loop]); });
}

/// Combining with it again changes nothing.
static bool isIdempotent(Operation *combiner) {
  return !isa<arith::AddFOp, arith::AddIOp, arith::MulFOp, arith::MulIOp,
              arith::XOrIOp>(combiner);
}

/// Sums and products of narrow floats are kept in f32.
static Type getPartialType(const Node::Output &output) {
  auto real = dyn_cast<FloatType>(output.tensor->element);
  return real && real.getWidth() < 32 && !isIdempotent(output.combiner)
             ? Float32Type::get(real.getContext())
             : output.tensor->element;
}

Emitter::Tiles Emitter::memoize(const void *what, const Index &index,
                                function_ref<Tiles()> build) {
  std::pair key(what, AffineMap::get(plan.axes.size(), graph.symbols.size(),
                                     index, builder.getContext()));
  if (!known.contains(key))
    builder.hoist(index, [&] {
      Tiles tiles = build();
      known[key] = tiles;
    });
  return known[key];
}

Tile Emitter::get(Tensor *tensor, const Index &index) {
  if (tensor->uniform)
    return {builder.getScalar(tensor->uniform)};
  if (tensor->memory)
    return memoize(tensor, index, [&]() -> Tiles {
      return {builder.load(*tensor, index)};
    })[0];
  Node &node = *tensor->producer;
  unsigned number = node.getOutputNumber(tensor);
  return compute(node, node.getLoopsAt(node.outputs[number], index))[number];
}

Emitter::Tiles Emitter::compute(Node &node, Index loops) {
  for (auto [loop, extent] : llvm::zip(loops, node.loops))
    if (graph.isUnit(extent))
      loop = builder.getAffineConstantExpr(0);
  return memoize(&node, loops, [&]() -> Tiles {
    builder.setLoc(node.loc);
    if (node.kind == Node::Kind::Pointwise) {
      Scope scope = runBody(node, loops);
      return llvm::map_to_vector<1>(
          node.outputs,
          [&](const Node::Output &output) { return scope.at(output.yielded); });
    }
    const Index &all = plan.reductions.find(&node)->second;
    if (node.kind == Node::Kind::Contraction)
      return {emitContraction(node, all)};
    return node.kind == Node::Kind::Reduction ? emitReduction(node, all)
                                              : emitRecurrence(node, all);
  });
}

/// Leaves out the accumulators, combiners and products of a reduction.
Emitter::Scope Emitter::runBody(Node &node, const Index &loops, Scope scope) {
  auto isAny = [&](auto member, auto value) {
    return node.kind != Node::Kind::Pointwise &&
           llvm::any_of(node.outputs, [&](const Node::Output &output) {
             return output.*member == value;
           });
  };
  for (const Node::Input &input : node.inputs)
    if (!isAny(&Node::Output::accumulator, input.argument))
      scope[input.argument] = get(input.tensor, compose(input.index, loops));
  for (auto [value, scalar] : node.scalars)
    scope[value] = {builder.getScalar(scalar)};
  for (auto [value, loop] : node.counters)
    scope[value] = builder.getPositions(loops[loop]);

  for (Operation *op : node.ops) {
    if (isAny(&Node::Output::combiner, op) || isAny(&Node::Output::product, op))
      continue;
    builder.setLoc(isa<UnknownLoc>(op->getLoc()) ? node.loc : op->getLoc());
    auto extract = dyn_cast<tensor::ExtractOp>(op);
    auto operands =
        llvm::map_to_vector(op->getOperands().drop_front(extract ? 1 : 0),
                            [&](Value operand) { return scope.at(operand); });
    if (extract) {
      Tensor *table = node.tables.lookup(extract.getTensor());
      scope[extract] = builder.gather(*table, operands);
      continue;
    }
    for (auto [result, tile] :
         llvm::zip(op->getResults(), builder.map(op, operands)))
      scope[result] = tile;
  }
  builder.setLoc(node.loc);
  return scope;
}

Tile Emitter::getInit(Node &node, const Node::Output &output,
                      const Index &loops) {
  const Node::Input &init =
      *llvm::find_if(node.inputs, [&](const Node::Input &input) {
        return input.argument == output.accumulator;
      });
  return get(init.tensor, compose(init.index, loops));
}

Emitter::Tiles Emitter::emitRecurrence(Node &node, const Index &loops) {
  Axes along = builder.getTiledAxes(loops);
  Values inits;
  for (const Node::Output &output : node.outputs)
    inits.push_back(builder.broadcast(getInit(node, output, loops), along));
  Values results =
      builder.loop(getReducedAxes(node, loops), inits, [&](ValueRange carried) {
        Scope scope;
        for (auto [output, value] : llvm::zip(node.outputs, carried))
          scope[output.accumulator] = {value, along};
        scope = runBody(node, loops, scope);
        Values next;
        for (const Node::Output &output : node.outputs)
          next.push_back(builder.broadcast(scope.at(output.yielded), along));
        return next;
      });
  return llvm::map_to_vector<1>(
      results, [&](Value value) { return Tile{value, along}; });
}

Tile Emitter::reduce(const Node::Output &output, const Tile &partial,
                     unsigned axis) {
  Axes kept = partial.axes;
  llvm::erase(kept, axis);
  Type element = getElementTypeOrSelf(partial.value);
  auto op =
      ReduceOp::create(builder, TypeRange(builder.getTileType(kept, element)),
                       ValueRange(partial.value),
                       static_cast<uint32_t>(llvm::find(partial.axes, axis) -
                                             partial.axes.begin()));
  OpBuilder::InsertionGuard guard(builder);
  Block *body = builder.createBlock(&op.getCombiner(), {}, {element, element},
                                    {builder.getLoc(), builder.getLoc()});
  YieldOp::create(builder,
                  builder
                      .map(output.combiner->getName().getStringRef(),
                           {{body->getArgument(0)}, {body->getArgument(1)}})
                      .value);
  return {op.getResult(0), kept};
}

/// Each element of a tile gathers its own share of the terms, and the tile is
/// reduced once, after the loops. Combiners are made anew, since the source's
/// overflow flags don't hold in another order.
Emitter::Tiles Emitter::emitReduction(Node &node, const Index &loops) {
  SmallVector<unsigned> reduced = getReducedAxes(node, loops);
  const unsigned *tiled = llvm::find_if(
      reduced, [&](unsigned axis) { return plan.axes[axis].tile > 1; });
  Axes along = builder.getTiledAxes(loops);
  auto combine = [&](const Node::Output &output, const Tile &a, const Tile &b) {
    return builder.map(output.combiner->getName().getStringRef(), {a, b});
  };

  Tiles inits, neutrals;
  Values starts;
  for (const Node::Output &output : node.outputs) {
    Type type = getPartialType(output);
    inits.push_back(builder.convert(getInit(node, output, loops), type));
    TypedAttr neutral = isa<arith::MulFOp, arith::MulIOp>(output.combiner)
                            ? builder.getOneAttr(type)
                        : isa<FloatType>(type)
                            ? builder.getFloatAttr(type, -0.0)
                            : builder.getZeroAttr(type);
    neutrals.push_back(isIdempotent(output.combiner)
                           ? inits.back()
                           : Tile{arith::ConstantOp::create(builder, neutral)});
    starts.push_back(builder.broadcast(neutrals.back(), along));
  }

  Values partials = builder.loop(reduced, starts, [&](ValueRange carried) {
    Scope scope = runBody(node, loops);
    Values next;
    for (auto [output, neutral, partial] :
         llvm::zip(node.outputs, neutrals, carried)) {
      auto widen = [&, type = getPartialType(output)](Value value) {
        return builder.convert(scope.at(value), type);
      };
      Operation *product = output.product;
      Tile term = product ? builder.map(product->getName().getStringRef(),
                                        {widen(product->getOperand(0)),
                                         widen(product->getOperand(1))})
                          : widen(output.term);
      if (tiled != reduced.end())
        term = {builder.pad(term, along, *tiled, neutral), along};
      next.push_back(combine(output, {partial, along}, term).value);
    }
    return next;
  });

  Tiles results;
  for (auto [output, init, partial] :
       llvm::zip(node.outputs, inits, partials)) {
    Tile total{partial, along};
    if (tiled != reduced.end())
      total = reduce(output, total, *tiled);
    if (!isIdempotent(output.combiner))
      total = combine(output, init, total);
    results.push_back(builder.convert(total, output.tensor->element));
  }
  return results;
}

/// `tile.mma` widens its operands itself. Gives whether they are unsigned.
static bool stripExtension(Tile &factor) {
  Operation *op = factor.value.getDefiningOp();
  if (!isa_and_present<arith::ExtFOp, arith::ExtSIOp, arith::ExtUIOp>(op) ||
      getElementTypeOrSelf(op->getOperand(0)).getIntOrFloatBitWidth() < 8)
    return false;
  factor.value = op->getOperand(0);
  return isa<arith::ExtUIOp>(op);
}

Tile Emitter::emitContraction(Node &node, const Index &loops) {
  const Node::Output &output = node.outputs.front();
  unsigned m = getAxis(loops[node.m]);
  unsigned n = getAxis(loops[node.n]);
  unsigned k = getAxis(loops[node.k]);
  Value left = output.product->getOperand(0);
  Value right = output.product->getOperand(1);
  if (m > n) {
    std::swap(m, n);
    std::swap(left, right);
  }
  Type element = output.tensor->element;
  Type sum = element.isInteger() && element.getIntOrFloatBitWidth() < 32
                 ? builder.getI32Type()
                 : getPartialType(output);
  Axes along{m, n};
  auto getZero = [&](Type type) {
    return Tile{arith::ConstantOp::create(builder, builder.getZeroAttr(type))};
  };

  SmallVector<unsigned> reduced = getReducedAxes(node, loops);
  llvm::erase(reduced, k);
  reduced.push_back(k);
  Value zeros = builder.broadcast(getZero(sum), along);
  Values sums = builder.loop(reduced, zeros, [&](ValueRange carried) -> Values {
    Scope scope = runBody(node, loops);
    Tile a = scope.at(left), b = scope.at(right);
    bool isAUnsigned = stripExtension(a), isBUnsigned = stripExtension(b);
    // Sums of two fp8 operands could keep fewer bits than an f32.
    if (getElementTypeOrSelf(a.value).isFloat(8) &&
        getElementTypeOrSelf(b.value).isFloat(8)) {
      a = builder.convert(a, builder.getBF16Type());
      b = builder.convert(b, builder.getBF16Type());
    }
    // Both are padded, since zero times a NaN from past the end is no zero.
    auto pad = [&](const Tile &factor, const Axes &sides) {
      return factor.zeroPadded
                 ? builder.broadcast(factor, sides)
                 : builder.pad(factor, sides, k,
                               getZero(getElementTypeOrSelf(factor.value)));
    };
    Values operands{pad(a, {m, k}), pad(b, {k, n}), carried.front()};
    auto mma = MmaOp::create(builder, TypeRange(zeros.getType()), operands);
    mma.setAUnsigned(isAUnsigned);
    mma.setBUnsigned(isBUnsigned);
    return {mma};
  });

  Tile total{sums.front(), along};
  Tile init = getInit(node, output, loops);
  if (!matchPattern(init.value, m_AnyZeroFloat()) &&
      !matchPattern(init.value, m_Zero()))
    total = builder.map(output.combiner->getName().getStringRef(),
                        {total, builder.convert(init, sum)});
  return builder.convert(total, element);
}

void Emitter::run() {
  SmallVector<unsigned> repeated;
  for (auto [number, axis] : llvm::enumerate(plan.axes))
    if (axis.role == Axis::Role::Repeated)
      repeated.push_back(number);
  builder.loop(repeated, {}, [&](ValueRange) {
    Tiles tiles = compute(*plan.root, plan.rootLoops);
    for (const KernelPlan::Access &write : plan.writes)
      builder.store(tiles[plan.root->getOutputNumber(write.tensor)],
                    *write.tensor, *write.index);
    return Values();
  });
}

std::pair<KernelOp, SmallVector<Value>> emitKernel(const KernelPlan &plan,
                                                   Graph &graph) {
  Emitter emitter(plan, graph);
  emitter.run();
  return {emitter.builder.kernel, emitter.builder.operands};
}

} // namespace weft::tile::from_linalg
