// A product's left factor may need reductions along its own K, of scores that
// another product made. All of them run in the product's loop if the factor is
// a term that needs no reduction, times what is the same all along K:
//
//   sum(exp(s - c) / r * v)  =  sum(exp(s - top) * v) * exp(top - c) / r
//
// `top` is the running maximum of `s`. Nothing here knows that `c` is one too,
// or that `r` is a sum: those are reductions that factor in the same way.

#include "Conversion/LinalgToTile/Rewrite/Masks.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace weft::tile::from_linalg {

/// The most nodes between the two products.
constexpr size_t kMaxNodes = 96;
/// Past this head size, the scores would be computed too many times over.
constexpr int64_t kMaxWidth = 512;

namespace {
class OnlineRewriter {
public:
  /// `side` is the factor of `outer` that follows from `inner`. With
  /// `mayShareTop`, `top` may stand for a maximum that ignores NaN.
  OnlineRewriter(const Node &outer, unsigned side, Node &inner, Graph &graph,
                 bool mayShareTop);

  bool run(const Uses &uses);

private:
  /// `term`, which needs no reduction, and the rest as a function of its sum.
  struct Factored {
    Value term;
    std::function<Value(Value)> finish = std::identity();
    bool decays = false;
    /// Whether a reduction decides if `finish` gives zero, even for a NaN sum.
    bool isGuarded = false;
  };

  bool follows(Tensor *tensor, bool orPositions = false);
  Value read(Tensor *tensor, const Index &index);
  Value readScores(const Index &index);
  Value readReduction(Tensor *tensor, const Index &index);
  bool reaches(Value value, function_ref<bool(Value)> test);
  bool needsReductions(Value value);
  bool isSameAlongK(Value value);
  bool setScore(Value score);
  Value getScaled(Value top);
  std::optional<Factored> factor(Value value);
  std::optional<Factored> factorExponential(Value exponent);
  Value giveUp(Type type);

  const Node &outer;
  unsigned side;
  Node &inner;
  Graph &graph;
  bool mayShareTop;
  bool sharesTop = false;
  NodeBuilder node;
  Online online;
  Type f32;
  /// As the source computes it, before masks and scales are taken out.
  Value wholeScore;
  Node *nested = nullptr;
  bool hasFailed = false;
  llvm::SmallPtrSet<Node *, 16> inlined;
  DenseMap<std::pair<Tensor *, int>, bool> followers;
  DenseMap<std::pair<Tensor *, AffineMap>, Value> known;
};
} // namespace

static bool isHalf(Type type) { return type.isF16() || type.isBF16(); }

static bool passesScores(const Node *node) {
  return node && (node->kind == Node::Kind::Pointwise ||
                  node->kind == Node::Kind::Reduction);
}

OnlineRewriter::OnlineRewriter(const Node &outer, unsigned side, Node &inner,
                               Graph &graph, bool mayShareTop)
    : outer(outer), side(side), inner(inner), graph(graph),
      mayShareTop(mayShareTop), node(graph, outer.loc, outer.loops),
      f32(graph.builder.getF32Type()) {
  node.node.kind = Node::Kind::Contraction;
  node.node.reduced = outer.reduced;
  node.node.m = side == 0 ? outer.m : outer.n;
  node.node.n = side == 0 ? outer.n : outer.m;
  node.node.k = outer.k;
}

Value OnlineRewriter::giveUp(Type type) {
  hasFailed = true;
  return node.addArgument(type);
}

/// Whether it follows from the scores or, with `orPositions`, from nothing but
/// its own subscripts, as a causal mask does.
bool OnlineRewriter::follows(Tensor *tensor, bool orPositions) {
  const Node *producer = tensor->producer;
  if (producer == &inner && !orPositions)
    return true;
  if (!passesScores(producer) || followers.size() > 4 * kMaxNodes)
    return false;
  if (auto found = followers.find({tensor, orPositions});
      found != followers.end())
    return found->second;
  followers[{tensor, orPositions}] = false;
  auto test = [&](const Node::Input &input) {
    return follows(input.tensor, orPositions);
  };
  bool result = orPositions
                    ? producer->reduced.empty() && producer->tables.empty() &&
                          llvm::all_of(producer->inputs, test)
                    : llvm::any_of(producer->inputs, test);
  return followers[{tensor, orPositions}] = result;
}

/// A positive constant that the factor is multiplied by, which it then loses.
static double stripScale(Factor &factor) {
  auto product = factor.value.getDefiningOp<arith::MulFOp>();
  std::optional<double> scale =
      product ? getScale(product.getRhs()) : std::nullopt;
  if (!scale || !product.getType().isF32())
    return 1;
  factor.value = product.getLhs();
  return *scale;
}

Value OnlineRewriter::readScores(const Index &index) {
  const Node::Output &output = inner.outputs.front();
  Index loops = inner.getLoopsAt(output, index);
  auto getLoop = [&](unsigned loop) {
    return graph.builder.getAffineDimExpr(loop);
  };
  const Node &own = node.node;
  bool isAligned =
      std::ranges::is_permutation(std::array{loops[inner.m], loops[inner.n]},
                                  std::array{getLoop(own.m), getLoop(own.k)});
  for (auto [number, loop] : llvm::enumerate(loops))
    isAligned &= number == inner.m || number == inner.n ||
                 llvm::none_of(std::array{own.m, own.n, own.k},
                               [&, loop = loop](unsigned tiled) {
                                 return loop.isFunctionOfDim(tiled);
                               });
  if (nested || !isAligned)
    return giveUp(output.tensor->element);

  Factor left = Factor::find(inner, 0, graph);
  Factor right = Factor::find(inner, 1, graph);
  double scale = stripScale(left) * stripScale(right);
  Value init = inner.findInput(output.accumulator)->tensor->uniform;
  auto isNarrow = [&](unsigned number) {
    return isHalf(stripWidening(output.product->getOperand(number)).getType());
  };
  bool movesScale = online.isNarrow && isHalf(left.getNarrowType()) &&
                    isHalf(right.getNarrowType()) && init &&
                    matchPattern(init, m_AnyZeroFloat()) && scale != 1;
  online.isNarrow &= movesScale || (isNarrow(0) && isNarrow(1));
  Tensor *scores =
      movesScale ? addProduct(graph, inner, left, right) : output.tensor;
  nested = scores->producer;
  Value value = node.read(scores, index);
  return movesScale ? node.add<arith::MulFOp>(value, node.getFloat(f32, scale))
                    : value;
}

Value OnlineRewriter::readReduction(Tensor *tensor, const Index &index) {
  const Node &from = *tensor->producer;
  const Node::Output &output = from.outputs[from.getOutputNumber(tensor)];
  std::optional<TypedAttr> neutral = arith::getNeutralElement(output.combiner);
  if (from.reduced.size() != 1 || dependsOn(index, outer.k) || !neutral ||
      tensor->element.isF64() ||
      !graph.scalars.isEqual(from.loops[from.reduced[0]], outer.loops[outer.k]))
    return giveUp(tensor->element);
  Index loops = from.getLoopsAt(output, index);
  loops[from.reduced[0]] = graph.builder.getAffineDimExpr(outer.k);
  auto reader = [&](Tensor *input, const Index &at) { return read(input, at); };
  Value term = node.inlineValue(from, loops, output.term, reader);
  Value init = node.inlineValue(from, loops, output.accumulator, reader);
  StringRef combiner = output.combiner->getName().getStringRef();

  Value total;
  auto compare = term.getDefiningOp<arith::CmpFOp>();
  if (isa<arith::MaximumFOp>(output.combiner) && setScore(term)) {
    total = getScaled(online.top);
  } else if (isa<arith::MaxNumFOp>(output.combiner) && mayShareTop &&
             setScore(term)) {
    total = getScaled(online.top);
    sharesTop = true;
  } else if (isa<arith::AndIOp, arith::OrIOp>(output.combiner) && compare &&
             compare.getPredicate() == (isa<arith::AndIOp>(output.combiner)
                                            ? arith::CmpFPredicate::OEQ
                                            : arith::CmpFPredicate::UNE) &&
             matchPattern(compare.getRhs(), m_NegInfFloat()) &&
             setScore(compare.getLhs())) {
    // All are -inf just where the greatest is, and else some is not.
    total = node.copy(compare, {online.top, node.getFloat(f32, -HUGE_VAL)})[0];
  } else if (isa<arith::AddFOp>(output.combiner)) {
    std::optional<Factored> parts = factor(term);
    if (!parts)
      return giveUp(tensor->element);
    online.rows.push_back({node.addArgument(f32), combiner,
                           graph.builder.getF32FloatAttr(0), parts->term,
                           parts->decays});
    total = parts->finish(online.rows.back().result);
  } else if (!needsReductions(term) && isSameAlongK(init)) {
    total = node.addArgument(tensor->element);
    online.rows.push_back({total, combiner, *neutral, term});
  } else {
    return giveUp(tensor->element);
  }
  return node.copy(output.combiner,
                   {init, node.convert(total, tensor->element)})[0];
}

Value OnlineRewriter::read(Tensor *tensor, const Index &index) {
  std::pair key(tensor,
                AffineMap::get(outer.loops.size(), graph.scalars.symbols.size(),
                               index, f32.getContext()));
  if (Value value = known.lookup(key))
    return value;
  if (hasFailed || known.size() > kMaxNodes)
    return giveUp(tensor->element);
  Value value;
  bool isInlined = follows(tensor);
  if (isInlined)
    inlined.insert(tensor->producer);
  if (tensor->producer == &inner)
    value = readScores(index);
  else if (isInlined && tensor->producer->kind == Node::Kind::Reduction)
    value = readReduction(tensor, index);
  else if (isInlined || follows(tensor, /*orPositions=*/true))
    value =
        node.inlineProducer(tensor, index, [&](Tensor *input, const Index &at) {
          return read(input, at);
        });
  else
    value = node.read(tensor, index);
  return known[key] = value;
}

/// Whether `test` holds for an argument of the body that `value` follows from.
bool OnlineRewriter::reaches(Value value, function_ref<bool(Value)> test) {
  llvm::SetVector<Value> found;
  found.insert(value);
  for (size_t next = 0; next < found.size(); ++next)
    if (Operation *op = found[next].getDefiningOp())
      found.insert_range(op->getOperands());
    else if (test(found[next]))
      return true;
  return false;
}

bool OnlineRewriter::needsReductions(Value value) {
  return reaches(value, [&](Value argument) {
    return argument == online.top ||
           llvm::any_of(online.rows, [&](const Online::Row &row) {
             return row.result == argument;
           });
  });
}

bool OnlineRewriter::isSameAlongK(Value value) {
  return !reaches(value, [&](Value argument) {
    if (const Node::Input *input = node.node.findInput(argument))
      return dependsOn(input->index, outer.k);
    AffineExpr counter = node.node.counters.lookup(argument);
    return counter ? counter.isFunctionOfDim(outer.k)
                   : argument == online.weight;
  });
}

/// Whether `score` is, or now becomes, the one whose maximum the loop keeps.
bool OnlineRewriter::setScore(Value score) {
  score = stripWidening(score);
  if (wholeScore || needsReductions(score) || score.getType().isF64())
    return score == wholeScore;
  wholeScore = score;
  online.score = extractMasksAndScale(node, score, online);
  online.weight = node.addArgument(f32);
  online.top = node.addArgument(f32);
  return true;
}

Value OnlineRewriter::getScaled(Value top) {
  return node.add<arith::MulFOp>(top, node.getFloat(f32, online.scale));
}

std::optional<OnlineRewriter::Factored>
OnlineRewriter::factorExponential(Value exponent) {
  auto difference = stripWidening(exponent).getDefiningOp<arith::SubFOp>();
  if (!difference || !isSameAlongK(difference.getRhs()) ||
      !setScore(difference.getLhs()))
    return std::nullopt;
  Value rest = node.add<math::ExpOp>(node.add<arith::SubFOp>(
      getScaled(online.top), node.convert(difference.getRhs(), f32)));
  return Factored{
      online.weight,
      [this, rest](Value sum) { return node.add<arith::MulFOp>(sum, rest); },
      /*decays=*/true};
}

std::optional<OnlineRewriter::Factored> OnlineRewriter::factor(Value value) {
  if (!needsReductions(value))
    return value.getType() == f32 ? std::optional(Factored{value})
                                  : std::nullopt;
  Operation *op = value.getDefiningOp();
  if (!op || value.getType().isF64())
    return std::nullopt;
  if (isa<math::ExpOp>(op))
    return factorExponential(op->getOperand(0));
  // A weight is at most 1, so it may be rounded to any type.
  if (isa<arith::ExtFOp, arith::TruncFOp>(op)) {
    std::optional<Factored> parts = factor(op->getOperand(0));
    return parts && parts->term == online.weight && online.isNarrow
               ? parts
               : std::nullopt;
  }

  // One operand has the term, and the op moves past the sum.
  for (OpOperand &operand : op->getOpOperands()) {
    unsigned number = operand.getOperandNumber();
    bool isLinear =
        isa<arith::MulFOp>(op) || (isa<arith::DivFOp>(op) && number == 0) ||
        (isa<arith::SelectOp>(op) && number != 0 &&
         matchPattern(op->getOperand(3 - number), m_AnyZeroFloat()));
    if (!isLinear || !llvm::all_of(op->getOpOperands(), [&](OpOperand &other) {
          return &other == &operand || isSameAlongK(other.get());
        }))
      continue;
    std::optional<Factored> parts = factor(operand.get());
    if (!parts)
      return parts;
    parts->isGuarded |=
        isa<arith::SelectOp>(op) && needsReductions(op->getOperand(0));
    parts->finish = [this, op, number, first = parts->finish](Value sum) {
      SmallVector<Value> operands = op->getOperands();
      operands[number] = first(sum);
      for (Value &other : operands)
        other = other.getType().isFloat() ? node.convert(other, f32) : other;
      OperationState state(op->getLoc(), op->getName(), operands, f32);
      return node.add(Operation::create(state)).front();
    };
    return parts;
  }
  // Another factor, such as a mask of zeros, joins the term.
  if (!isa<arith::MulFOp>(op) || value.getType() != f32)
    return std::nullopt;
  unsigned plain = needsReductions(op->getOperand(0)) ? 1 : 0;
  std::optional<Factored> parts = factor(op->getOperand(1 - plain));
  if (!parts || needsReductions(op->getOperand(plain)))
    return std::nullopt;
  parts->term = node.add<arith::MulFOp>(parts->term, op->getOperand(plain));
  return parts;
}

bool OnlineRewriter::run(const Uses &uses) {
  const Node::Output &output = outer.outputs.front();
  auto isWide = [&](Value extent) {
    return graph.scalars.getStatic(extent).value_or(0) > kMaxWidth;
  };
  if (isWide(outer.loops[node.node.n]) || isWide(inner.loops[inner.k]))
    return false;
  Index loops = graph.getIdentity(outer.loops.size());
  online.right =
      node.inlineValue(outer, loops, output.product->getOperand(1 - side));
  online.isNarrow = isHalf(stripWidening(online.right).getType());
  std::optional<Factored> left = factor(node.inlineValue(
      outer, loops, output.product->getOperand(side),
      [&](Tensor *input, const Index &at) { return read(input, at); }));
  if (!left || hasFailed || !nested || (online.rows.empty() && !online.score))
    return false;
  // The two maxima differ only in a row with a NaN score. That must make the
  // row's results NaN with either.
  if (sharesTop && (!left->decays || left->isGuarded))
    return false;

  // Nothing else may need the scores, or anything that follows from them.
  auto isInternal = [&](const Node::Output &made) {
    return !uses.inMemory.contains(made.tensor) &&
           llvm::all_of(uses.getReaders(made.tensor), [&](Node *reader) {
             return reader == &outer || inlined.contains(reader);
           });
  };
  Value init = node.inlineValue(outer, loops, output.accumulator);
  if (llvm::any_of(inlined,
                   [&](Node *member) {
                     return !llvm::all_of(member->outputs, isInternal);
                   }) ||
      llvm::any_of(node.node.inputs,
                   [&](const Node::Input &input) {
                     return input.tensor->producer != nested &&
                            follows(input.tensor);
                   }) ||
      reaches(online.right, [&](Value argument) {
        const Node::Input *input = node.node.findInput(argument);
        return input && input->tensor->producer == nested;
      }))
    return false;

  online.left = left->term;
  online.decays = left->decays;
  online.isNarrow &= online.left == online.weight;
  // A skipped tile must be one that would have changed nothing.
  if (!online.decays || llvm::any_of(online.rows, [](const Online::Row &row) {
        return !row.decays;
      }))
    online.limits.clear();
  online.product = node.addArgument(f32);
  Value total = left->finish(online.product);
  if (!matchPattern(init, m_AnyZeroFloat()))
    total = node.add<arith::AddFOp>(total, node.convert(init, f32));
  node.node.outputs = {{output.tensor, output.index,
                        node.convert(total, output.tensor->element)}};
  node.node.online = online;
  nested->isNested = true;
  node.finish();
  return true;
}

/// The products whose results reach a factor through pointwise nodes, and
/// through at least one reduction.
static SmallVector<Node *> findScores(const Node &outer) {
  llvm::SetVector<const Node *> found;
  llvm::SmallSetVector<Node *, 4> products;
  found.insert(&outer);
  bool reduces = false;
  for (size_t next = 0; next < std::min(found.size(), kMaxNodes); ++next)
    for (const Node::Input &input : found[next]->inputs) {
      Node *producer = input.tensor->producer;
      if (passesScores(producer)) {
        found.insert(producer);
        reduces |= producer->kind == Node::Kind::Reduction;
      } else if (producer && producer->kind == Node::Kind::Contraction &&
                 !producer->online && producer->reduced.size() == 1) {
        products.insert(producer);
      }
    }
  return reduces ? llvm::to_vector(products) : SmallVector<Node *>();
}

void runReductionsOnline(Graph &graph) {
  Uses uses = graph.removeDeadCode();
  auto isCandidate = [](const Node &node) {
    Type element = node.outputs.front().tensor->element;
    return element.isF32() || isHalf(element);
  };
  for (graph.next = graph.nodes.begin(); graph.next != graph.nodes.end();
       ++graph.next) {
    const Node &outer = *graph.next;
    if (outer.kind != Node::Kind::Contraction || outer.reduced.size() != 1 ||
        !isCandidate(outer))
      continue;
    for (Node *inner : findScores(outer))
      if (isCandidate(*inner) &&
          llvm::any_of(std::array{0U, 1U}, [&](unsigned side) {
            return OnlineRewriter(outer, side, *inner, graph, true).run(uses) ||
                   OnlineRewriter(outer, side, *inner, graph, false).run(uses);
          }))
        break;
  }
}

} // namespace weft::tile::from_linalg
