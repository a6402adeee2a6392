#include "Dialect/Tile/Analysis/Distributions.h"
#include "Dialect/Tile/Analysis/Memory.h"
#include "Dialect/Tile/Transforms/Passes.h"
#include "Dialect/Tile/Transforms/Reloading.h"

#include <numeric>

using namespace mlir;

namespace weft::tile {

#define GEN_PASS_DEF_TILESLICE
#include "Dialect/Tile/Transforms/Passes.h.inc"

/// The depth that one issue, or one wide load of an operand, covers.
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

static void sliceProduct(MmaOp mma) {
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

/// A narrow load takes a register for each element, so a large tile of them
/// goes into its buffer a slice at a time.
static void sliceFill(StoreOp store) {
  constexpr int64_t kMaxLoadsInFlight = 32;
  auto load = store.getValue().getDefiningOp<LoadOp>();
  std::optional<Distribution> distribution = getDistribution(store.getValue());
  if (!load || !distribution || !load->hasOneUse() ||
      isShared(load.getSource().getType()) ||
      !isShared(store.getDestination().getType()) ||
      !isReloadable(load, store) ||
      !liesInside({load, store.getDestination(), store.getIndices()}))
    return;
  ArrayRef<int64_t> shape = getShapeOf(load.getType());
  Contiguity contiguity =
      getContiguity(load.getSource(), load.getIndices(), shape);
  int64_t loads = llvm::size(
      TileAccess::vectors(*distribution, contiguity.dim, contiguity.width)
          .steps);
  int dim = contiguity.dim == 0 ? static_cast<int>(shape.size()) - 1 : 0;
  int64_t extent = shape[dim];
  for (; loads > kMaxLoadsInFlight && extent % 2 == 0 &&
         canReloadSlice(load, dim, extent / 2);
       loads /= 2)
    extent /= 2;
  if (extent == shape[dim])
    return;

  ImplicitLocOpBuilder builder(store.getLoc(), store);
  auto loop = scf::ForOp::create(builder, Int(0).asIndex(builder),
                                 Int(shape[dim]).asIndex(builder),
                                 Int(extent).asIndex(builder));
  loop->setAttr(kSlicesAttr, builder.getUnitAttr());
  builder.setInsertionPointToStart(loop.getBody());
  Int offset(builder, loop.getInductionVar());
  Value part = reloadSlice(builder, load, dim, extent, offset);
  SmallVector<Value> indices = store.getIndices();
  Value &index = indices[indices.size() - shape.size() + dim];
  index = (Int(builder, index) + offset).asIndex(builder);
  StoreOp::create(builder, part, store.getDestination(), indices)
      ->setAttr(kInBoundsAttr, builder.getUnitAttr());
  store.erase();
  load.erase();
}

namespace {
struct SlicePass : impl::TileSliceBase<SlicePass> {
  void runOnOperation() override {
    SmallVector<MmaOp> products;
    getOperation().walk([&](MmaOp mma) { products.push_back(mma); });
    llvm::for_each(products, sliceProduct);
    getOperation().walk(sliceFill);
  }
};
} // namespace

} // namespace weft::tile
