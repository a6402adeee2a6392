// Frontends flatten a batch for a matmul, and expand its result before the bias
// and the activation. Upstream's fusion moves that reshape past them.

#include "Conversion/LinalgToTile/Graph.h"

#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

using namespace mlir;

namespace weft::tile::from_linalg {

static bool isPointwise(Operation *op) {
  auto structured = dyn_cast_if_present<linalg::LinalgOp>(op);
  return structured && structured.hasPureTensorSemantics() &&
         structured.getNumReductionLoops() == 0;
}

/// Whether `value` is a product, or pointwise in one.
static bool followsProduct(Value value) {
  llvm::SetVector<Value> found;
  found.insert(value);
  for (size_t next = 0; next < found.size(); ++next) {
    // Each op that has moved reads a collapse of the expansion.
    if (auto collapse = found[next].getDefiningOp<tensor::CollapseShapeOp>())
      if (auto expand =
              collapse.getSrc().getDefiningOp<tensor::ExpandShapeOp>())
        found.insert(expand.getSrc());
    auto op = found[next].getDefiningOp<linalg::LinalgOp>();
    if (op && linalg::isaContractionOpInterface(op))
      return true;
    if (isPointwise(op))
      found.insert_range(op.getDpsInputs());
  }
  return false;
}

/// An epilogue ends at a value that a reduction needs.
static bool endsProduct(tensor::ExpandShapeOp expand) {
  return followsProduct(expand.getSrc()) &&
         llvm::all_of(expand->getUsers(), [](Operation *user) {
           return isPointwise(user) ||
                  isa<tensor::DimOp, tensor::CollapseShapeOp>(user);
         });
}

static bool shouldCollapse(OpOperand *operand) {
  Operation *producer = operand->get().getDefiningOp();
  if (auto expand = dyn_cast_if_present<tensor::ExpandShapeOp>(producer))
    return isPointwise(operand->getOwner()) && endsProduct(expand);
  // A fill, or the broadcast of a bias, would otherwise have to be stored.
  size_t rank = getShapeOf(operand->get().getType()).size();
  return isPointwise(producer) && producer->getNumResults() == 1 &&
         llvm::all_of(cast<linalg::LinalgOp>(producer).getDpsInputs(),
                      [&](Value input) {
                        return getShapeOf(input.getType()).size() < rank &&
                               !input.getDefiningOp<linalg::LinalgOp>();
                      });
}

OwningOpRef<ModuleOp> sinkReshapes(ModuleOp module) {
  if (!module
           .walk([](tensor::ExpandShapeOp expand) {
             return WalkResult(failure(endsProduct(expand)));
           })
           .wasInterrupted())
    return nullptr;
  OwningOpRef<ModuleOp> copy = module.clone();
  IRRewriter rewriter(module.getContext());
  copy->walk([&](linalg::LinalgOp op) {
    rewriter.setInsertionPoint(op);
    if (isPointwise(op))
      (void)linalg::generalizeNamedOp(rewriter, op);
  });
  RewritePatternSet patterns(module.getContext());
  linalg::populateFoldReshapeOpsByCollapsingPatterns(patterns, shouldCollapse);
  // Whether or not it converges, the functions mean what they did.
  (void)applyPatternsGreedily(
      *copy, std::move(patterns),
      GreedyRewriteConfig()
          .setUseTopDownTraversal()
          .enableFolding(false)
          .enableConstantCSE(false)
          .setRegionSimplificationLevel(GreedySimplifyRegionLevel::Disabled));
  return copy;
}

} // namespace weft::tile::from_linalg
