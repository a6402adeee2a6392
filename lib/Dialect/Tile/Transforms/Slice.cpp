#include "Dialect/Tile/Analysis/Distributions.h"
#include "Dialect/Tile/Analysis/Memory.h"
#include "Dialect/Tile/Transforms/Passes.h"
#include "Dialect/Tile/Transforms/Reloading.h"

#include <numeric>

using namespace mlir;

namespace weft::tile {

#define GEN_PASS_DEF_TILESLICE
#include "Dialect/Tile/Transforms/Passes.h.inc"

/// The depth that one wide load of an operand, or one issue, covers.
static int64_t getPreferredDepth(MmaOp mma) {
  MmaPlanAttr plan = mma.getPlanAttr();
  if (plan.getInstruction() != kFmaInstruction)
    return plan.getShape()[2];
  int64_t bytes = std::min(getElementBytes(mma.getA().getType()),
                           getElementBytes(mma.getB().getType()));
  return std::gcd(mma.getA().getType().getDimSize(1), kVectorBytes / bytes);
}

static void eraseIfDead(ArrayRef<Value> tiles) {
  llvm::SetVector<Operation *> work;
  for (Value tile : tiles)
    work.insert(tile.getDefiningOp());
  while (!work.empty()) {
    Operation *op = work.pop_back_val();
    if (!isOpTriviallyDead(op))
      continue;
    for (Value operand : op->getOperands())
      if (isa<TensorType>(operand.getType()))
        work.insert(operand.getDefiningOp());
    op->erase();
  }
}

static void slice(MmaOp mma) {
  if (!mma.getPlan() || !isReloadable(mma.getA(), mma) ||
      !isReloadable(mma.getB(), mma))
    return;
  int64_t whole = mma.getA().getType().getDimSize(1);
  int64_t depth = getPreferredDepth(mma);
  while (depth < whole && !(canReloadSlice(mma.getA(), 1, depth) &&
                            canReloadSlice(mma.getB(), 0, depth)))
    depth += getPreferredDepth(mma);
  if (depth >= whole)
    return;

  ImplicitLocOpBuilder builder(mma.getLoc(), mma);
  auto addSlice = [&](const Int &offset, Value sum) {
    Value a = reloadSlice(builder, mma.getA(), 1, depth, offset);
    Value b = reloadSlice(builder, mma.getB(), 0, depth, offset);
    Operation *part = builder.clone(*mma);
    part->setOperands({a, b, sum});
    return part->getResult(0);
  };
  Value sum = mma.getC();
  // A slice of FMAs is hundreds of instructions, so those stay in a loop.
  if (mma.getPlanAttr().getInstruction() == kFmaInstruction) {
    auto loop = scf::ForOp::create(builder, Int(0).asIndex(builder),
                                   Int(whole).asIndex(builder),
                                   Int(depth).asIndex(builder), sum);
    builder.setInsertionPointToStart(loop.getBody());
    scf::YieldOp::create(builder, addSlice(Int(builder, loop.getInductionVar()),
                                           loop.getRegionIterArg(0)));
    sum = loop.getResult(0);
  } else {
    for (int64_t offset = 0; offset < whole; offset += depth)
      sum = addSlice(offset, sum);
  }
  SmallVector<Value> operands{mma.getA(), mma.getB()};
  mma.replaceAllUsesWith(sum);
  mma.erase();
  eraseIfDead(operands);
}

namespace {
struct SlicePass : impl::TileSliceBase<SlicePass> {
  void runOnOperation() override {
    SmallVector<MmaOp> products;
    getOperation().walk([&](MmaOp mma) { products.push_back(mma); });
    llvm::for_each(products, slice);
  }
};
} // namespace

} // namespace weft::tile
