#include "Conversion/ExpandArithmetic/FoldArithmetic.h"
#include "Conversion/ExpandArithmetic/Canonicalizer.h"
#include "Conversion/ExpandArithmetic/ExpandArithmetic.h"

#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

using namespace mlir;

namespace weft::tile {

#define GEN_PASS_DEF_TILEFOLDARITHMETIC
#include "Conversion/ExpandArithmetic/Passes.h.inc"

void rewriteLeaves(Operation *root, const FrozenRewritePatternSet &patterns,
                   Traversal traversal) {
  SmallVector<Operation *> leaves;
  root->walk([&](Operation *op) {
    if (op->getNumRegions() == 0)
      leaves.push_back(op);
  });
  // The driver starts from the last.
  if (traversal == Traversal::TopDown)
    std::ranges::reverse(leaves);
  // It fails only at a limit on rewrites, and this sets none.
  (void)applyOpPatternsGreedily(
      leaves, patterns,
      GreedyRewriteConfig()
          .setScope(&root->getRegion(0))
          .setStrictness(GreedyRewriteStrictness::ExistingAndNewOps));
}

namespace {
struct TileFoldArithmetic : impl::TileFoldArithmeticBase<TileFoldArithmetic> {
  void runOnOperation() override {
    llvm::SetVector<OperationName> names;
    getOperation().walk([&](Operation *op) {
      if (op->getNumRegions() == 0)
        names.insert(op->getName());
    });
    RewritePatternSet patterns(&getContext());
    for (OperationName name : names)
      name.getCanonicalizationPatterns(patterns, &getContext());
    rewriteLeaves(
        getOperation(),
        FrozenRewritePatternSet(std::move(patterns), getUnsoundPatterns()),
        Traversal::TopDown);
  }
};
} // namespace

} // namespace weft::tile
