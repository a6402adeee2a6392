// Finds which reductions may be reordered, and which are matrix products.

#include "Conversion/LinalgToTile/Graph.h"

#include "llvm/ADT/SmallBitVector.h"

using namespace mlir;

namespace weft::tile::from_linalg {

/// A loop shorter than this, such as a convolution's window, makes a poor side
/// for a tile.
constexpr int64_t kShortLoop = 8;

static bool findCombiner(Node::Output &output) {
  Operation *combiner = output.yielded.getDefiningOp();
  if (!isa_and_present<arith::AddFOp, arith::AddIOp, arith::MulFOp,
                       arith::MulIOp, arith::MaximumFOp, arith::MinimumFOp,
                       arith::MaxNumFOp, arith::MinNumFOp, arith::MaxSIOp,
                       arith::MinSIOp, arith::MaxUIOp, arith::MinUIOp,
                       arith::AndIOp, arith::OrIOp, arith::XOrIOp>(combiner) ||
      !combiner->hasOneUse() || !output.accumulator.hasOneUse() ||
      *output.accumulator.user_begin() != combiner)
    return false;
  output.combiner = combiner;
  output.term =
      combiner->getOperand(combiner->getOperand(0) == output.accumulator);
  Operation *product = output.term.getDefiningOp();
  if (isa<arith::AddFOp, arith::AddIOp>(combiner) &&
      isa_and_present<arith::MulFOp, arith::MulIOp>(product) &&
      product->hasOneUse() && product->getBlock() == combiner->getBlock())
    output.product = product;
  return true;
}

/// The loops along which each value of the body may change.
static DenseMap<Value, llvm::SmallBitVector> findDependences(const Node &node) {
  DenseMap<Value, llvm::SmallBitVector> loopsOf;
  llvm::SmallBitVector none(node.loops.size());
  for (const Node::Input &input : node.inputs) {
    llvm::SmallBitVector &loops = loopsOf[input.argument];
    loops = none;
    for (AffineExpr subscript : input.index)
      for (unsigned loop : llvm::seq(none.size()))
        if (subscript.isFunctionOfDim(loop))
          loops.set(loop);
  }
  for (auto [counter, loop] : node.counters)
    loopsOf[counter] = llvm::SmallBitVector(none).set(loop);
  for (auto [value, scalar] : node.scalars)
    loopsOf[value] = none;
  for (Operation *op : node.ops) {
    llvm::SmallBitVector loops = none;
    for (Value operand : op->getOperands())
      loops |= loopsOf.lookup(operand);
    for (Value result : op->getResults())
      loopsOf[result] = loops;
  }
  return loopsOf;
}

static bool findProductLoops(Node &node, Graph &graph) {
  const Node::Output &output = node.outputs.front();
  if (node.outputs.size() != 1 || !output.product ||
      !output.term.getType().isIntOrFloat() ||
      output.term.getType().isInteger(1))
    return false;
  DenseMap<Value, llvm::SmallBitVector> loopsOf = findDependences(node);
  llvm::SmallBitVector left = loopsOf[output.product->getOperand(0)];
  llvm::SmallBitVector right = loopsOf[output.product->getOperand(1)];
  SmallVector<unsigned> kept;
  for (AffineExpr subscript : output.index)
    if (auto loop = dyn_cast<AffineDimExpr>(subscript))
      kept.push_back(loop.getPosition());

  // The last is the most likely to be contiguous.
  auto choose = [&](ArrayRef<unsigned> loops, bool inLeft, bool inRight,
                    unsigned &chosen) {
    bool found = false;
    for (unsigned loop : loops) {
      int64_t extent = graph.getStatic(node.loops[loop]).value_or(kShortLoop);
      if (left.test(loop) == inLeft && right.test(loop) == inRight &&
          extent != 1 && (!found || extent >= kShortLoop)) {
        chosen = loop;
        found = true;
      }
    }
    return found;
  };
  return choose(kept, true, false, node.m) &&
         choose(kept, false, true, node.n) &&
         choose(node.reduced, true, true, node.k);
}

void classifyReduction(Node &node, Graph &graph) {
  llvm::erase_if(node.reduced,
                 [&](unsigned loop) { return graph.isUnit(node.loops[loop]); });
  if (!node.reduced.empty() && llvm::all_of(node.outputs, findCombiner)) {
    node.kind = findProductLoops(node, graph) ? Node::Kind::Contraction
                                              : Node::Kind::Reduction;
    return;
  }
  node.kind =
      node.reduced.empty() ? Node::Kind::Pointwise : Node::Kind::Recurrence;
  for (Node::Output &output : node.outputs)
    output.combiner = output.product = nullptr;
}

} // namespace weft::tile::from_linalg
