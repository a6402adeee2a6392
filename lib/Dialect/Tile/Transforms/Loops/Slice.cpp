#include "Dialect/Tile/Analysis/Distributions.h"
#include "Dialect/Tile/Analysis/InvariantOperands.h"
#include "Dialect/Tile/Analysis/Memory.h"
#include "Dialect/Tile/Analysis/Products.h"
#include "Dialect/Tile/Analysis/Resources.h"
#include "Dialect/Tile/Transforms/Passes.h"
#include "Dialect/Tile/Utils/DeadCode.h"
#include "Dialect/Tile/Utils/Reloading.h"
#include "Layout/CooperativeFragments.h"

#include <numeric>

using namespace mlir;

namespace weft::tile {

#define GEN_PASS_DEF_TILESLICE
#include "Dialect/Tile/Transforms/Passes.h.inc"

/// Unrolled slices find their addresses by adding constants. These bound the
/// code: the slices of one trip, and the multiply-adds of a thread in them.
constexpr int64_t kMaxUnrolledSlices = 8;
constexpr int64_t kMaxUnrolledProducts = 2048;
/// Small slices go past their bound until a trip outweighs its loop's counting.
constexpr int64_t kMinUnrolledProducts = 512;

/// Whether a load behind the reloadable `tile` may cross an argument's edge.
static bool needsMasks(Value tile) {
  Operation *op = tile.getDefiningOp();
  if (auto load = dyn_cast<LoadOp>(op))
    return !isShared(load.getSource().getType()) &&
           !load->hasAttr(kInBoundsAttr) && !liesInside(*asTransfer(load));
  return llvm::any_of(op->getOperands(), [](Value operand) {
    return isa<TensorType>(operand.getType()) && needsMasks(operand);
  });
}

static int64_t countSums(MmaOp mma) {
  std::optional<Distribution> sums = getDistribution(mma);
  return sums ? sums->valueCount() : 1;
}

/// The depth that one issue, or one wide load of an operand, covers.
static int64_t getPreferredDepth(MmaOp mma, bool isMasked,
                                 const Target &target) {
  MmaPlanAttr plan = mma.getPlanAttr();
  int64_t depth = plan.getShape()[2];
  if (plan.getInstruction() != kFmaInstruction)
    return depth;
  if (target.sharedBanks > 0) {
    int64_t bytes = std::min(getElementBytes(mma.getA().getType()),
                             getElementBytes(mma.getB().getType()));
    return std::gcd(mma.getA().getType().getDimSize(1), kVectorBytes / bytes);
  }
  constexpr int64_t kManyProducts = 256;
  // The plan may fill the registers, and masks need some too.
  int64_t least = suitsDotProducts(mma, target) ? kDotDepth : 1;
  auto loop = mma->getParentOfType<scf::ForOp>();
  bool isCrowded = countSums(mma) * getElementBytes(mma.getType()) >
                       target.registersPerThread ||
                   countSums(mma) * depth >= kManyProducts ||
                   (loop && loop.getNumResults() > 1);
  return isMasked && isCrowded && depth % (2 * least) == 0 ? depth / 2 : depth;
}

/// The slices in each trip of the loop that computes `mma`.
static int64_t countUnrolled(MmaOp mma, int64_t depth, bool isMasked,
                             const Target &target) {
  int64_t slices = mma.getA().getType().getDimSize(1) / depth;
  if (mma.getPlanAttr().getInstruction() != kFmaInstruction)
    return slices;
  // A slice of FMAs is hundreds of instructions.
  if (target.sharedBanks > 0 || isMasked)
    return 1;
  int64_t products = countSums(mma) * depth;
  int64_t count = std::clamp<int64_t>(
      kMaxUnrolledProducts / products, 1,
      std::max(kMaxUnrolledSlices, kMinUnrolledProducts / products));
  while (slices % count != 0)
    --count;
  return count;
}

/// Whether the left operand's fragments were loaded to last through a loop.
static bool holdsFragments(MmaOp mma) {
  return isCooperativeInstruction(mma.getPlanAttr().getInstruction()) &&
         hasInvariantLeft(mma);
}

static void sliceProduct(MmaOp mma, const Target &target) {
  if (!mma.getPlan() || holdsFragments(mma) || !isReloadable(mma.getA(), mma) ||
      !isReloadable(mma.getB(), mma))
    return;
  int64_t whole = mma.getA().getType().getDimSize(1);
  bool isMasked = needsMasks(mma.getA()) || needsMasks(mma.getB());
  int64_t preferred = getPreferredDepth(mma, isMasked, target);
  int64_t depth = preferred;
  while (depth < whole && !(canReloadSlice(mma.getA(), 1, depth) &&
                            canReloadSlice(mma.getB(), 0, depth)))
    depth += preferred;
  if (depth >= whole)
    return;

  MmaPlanAttr plan = mma.getPlanAttr();
  SmallVector<int64_t> shape(plan.getShape());
  shape[2] = std::gcd(shape[2], depth);
  mma.setPlanAttr(MmaPlanAttr::get(mma.getContext(), plan.getInstruction(),
                                   shape, plan.getUnits()));

  ImplicitLocOpBuilder builder(mma.getLoc(), mma);
  int64_t trip = depth * countUnrolled(mma, depth, isMasked, target);
  auto addTrip = [&](const Int &start, Value sum) {
    for (int64_t offset = 0; offset < trip; offset += depth) {
      Int first = start + offset;
      Value a = reloadSlice(builder, mma.getA(), 1, depth, first);
      Value b = reloadSlice(builder, mma.getB(), 0, depth, first);
      Operation *part = builder.clone(*mma);
      part->setOperands({a, b, sum});
      sum = part->getResult(0);
    }
    return sum;
  };
  Value sum = mma.getC();
  if (trip < whole) {
    auto loop = scf::ForOp::create(builder, Int(0).asIndex(builder),
                                   Int(whole).asIndex(builder),
                                   Int(trip).asIndex(builder), sum);
    // The barrier for a buffer that threads have filled then comes before it.
    if (target.sharedBanks == 0)
      loop->setAttr(kSlicesAttr, builder.getUnitAttr());
    builder.setInsertionPointToStart(loop.getBody());
    scf::YieldOp::create(builder, addTrip(Int(builder, loop.getInductionVar()),
                                          loop.getRegionIterArg(0)));
    sum = loop.getResult(0);
  } else {
    sum = addTrip(0, sum);
  }
  SmallVector<Value> operands{mma.getA(), mma.getB()};
  mma.replaceAllUsesWith(sum);
  mma.erase();
  eraseIfDead(operands);
}

/// A narrow load takes a register for each element, so a large tile of them
/// goes into its buffer a slice at a time.
static void sliceFill(StoreOp store) {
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

/// Whether `tile` follows from scalars, coordinates and what is in memory, and
/// would be the same just before `user`.
static bool canSink(Value tile, Operation *user, int depth = 0) {
  constexpr int kMaxDepth = 8;
  Operation *op = tile.getDefiningOp();
  if (!isa<TensorType>(tile.getType()) || isReloadable(tile, user))
    return true;
  return op && depth < kMaxDepth &&
         (isPointwise(op) ||
          isa<BroadcastOp, IotaOp, ReshapeOp, TransposeOp>(op)) &&
         llvm::all_of(
             op->getOperands(),
             [&](Value operand) { return canSink(operand, user, depth + 1); });
}

/// The first op in the block of `value` that is, or holds, one of its users.
static Operation *getFirstUser(Value value) {
  Operation *first = nullptr;
  for (Operation *user : value.getUsers())
    if (Operation *outer = value.getParentBlock()->findAncestorOpInBlock(*user);
        !first || outer->isBeforeInBlock(first))
      first = outer;
  return first;
}

/// A product fills the registers, so masks and scales that are made before it
/// and used after it move down to their first uses. So do those around its
/// loops.
static void sinkPast(Operation *product) {
  for (Operation *op = product->getPrevNode(), *previous = nullptr; op;
       op = previous) {
    previous = op->getPrevNode();
    if (op->getNumResults() != 1 || op->use_empty() ||
        !isa<TensorType>(op->getResult(0).getType()))
      continue;
    Operation *first = getFirstUser(op->getResult(0));
    if (product->isBeforeInBlock(first) && canSink(op->getResult(0), first))
      op->moveBefore(first);
  }
  if (Operation *outer = product->getParentOp();
      isa<scf::ForOp, scf::IfOp>(outer))
    sinkPast(outer);
}

namespace {
struct SlicePass : impl::TileSliceBase<SlicePass> {
  void runOnOperation() override {
    FailureOr<Target> target = getTarget(getOperation());
    if (failed(target))
      return signalPassFailure();
    SmallVector<MmaOp> products;
    getOperation().walk([&](MmaOp mma) { products.push_back(mma); });
    if (target->sharedBanks == 0)
      llvm::for_each(products, sinkPast);
    for (MmaOp mma : products)
      sliceProduct(mma, *target);
    getOperation().walk(sliceFill);
  }
};
} // namespace

} // namespace weft::tile
