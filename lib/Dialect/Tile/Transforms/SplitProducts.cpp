#include "Dialect/Tile/Transforms/SplitProducts.h"

#include "Dialect/Tile/Analysis/IndexFacts.h"
#include "Dialect/Tile/Analysis/Memory.h"
#include "Dialect/Tile/Analysis/Signature.h"
#include "Dialect/Tile/Analysis/SplitSums.h"
#include "Dialect/Tile/IR/Annotations.h"
#include "Dialect/Tile/Transforms/Accumulation.h"
#include "Dialect/Tile/Transforms/HostValues.h"
#include "Dialect/Tile/Transforms/Int.h"
#include "Dialect/Tile/Transforms/Numbers.h"
#include "Dialect/Tile/Transforms/Occupancy.h"
#include "weft/Dialect/Tile/IR/ScheduledOps.h"

#include "mlir/IR/Matchers.h"
#include "mlir/Interfaces/ControlFlowInterfaces.h"

using namespace mlir;

namespace weft::tile {

/// A warp holds this many rows of an accumulator.
constexpr int64_t kShareGranule = 16;
/// Fewer would not repay the trip through the cluster.
constexpr int64_t kMinTripsPerBlock = 4;

static Value makeZeros(ImplicitLocOpBuilder &builder, Type tile) {
  return arith::ConstantOp::create(builder, builder.getZeroAttr(tile));
}

static Value add(ImplicitLocOpBuilder &builder, Value a, Value b) {
  if (isa<FloatType>(getElementTypeOrSelf(a)))
    return builder.createOrFold<arith::AddFOp>(a, b);
  return builder.createOrFold<arith::AddIOp>(a, b);
}

LogicalResult joinUnits(MmaOp mma, int64_t threads, const Target &target) {
  MmaPlanAttr plan = mma.getPlanAttr();
  if (getDepthUnits(plan) == 1)
    return success();
  FailureOr<MmaDistributions> tiles = getMmaDistributions(mma, threads, target);
  if (failed(tiles))
    return failure();
  std::optional<Distribution> separate = separateParts(tiles->c, plan);
  if (!separate || getDistribution(mma))
    return mma.emitOpError("splits K, so its sums can't be pinned");

  Accumulation sums(mma);
  RankedTensorType type = mma.getType();
  ImplicitLocOpBuilder builder(mma.getLoc(), sums.start->getOwner());
  Value before = sums.start->get();
  sums.start->set(makeZeros(builder, type));
  builder.setInsertionPointAfterValue(sums.end);
  auto parts = PartialSumsOp::create(
      builder,
      withDistribution(type.clone({getDepthUnits(plan), type.getDimSize(0),
                                   type.getDimSize(1)}),
                       *separate),
      sums.end, plan);
  auto total = ReduceOp::create(
      builder,
      TypeRange{type.clone({1, type.getDimSize(0), type.getDimSize(1)})},
      ValueRange{parts}, 0);
  Value result = ReshapeOp::create(builder, type, total.getResult(0));
  sums.end.replaceAllUsesExcept(add(builder, result, before), parts);
  Block *combiner = builder.createBlock(
      &total.getCombiner(), {}, SmallVector<Type>(2, type.getElementType()),
      SmallVector<Location>(2, mma.getLoc()));
  YieldOp::create(builder, add(builder, combiner->getArgument(0),
                               combiner->getArgument(1)));
  return success();
}

/// For each store that the sums reach, the dimension that their rows lie along.
using Epilogue = llvm::MapVector<Operation *, int64_t>;

/// Fails unless each element of `tile` goes only to its own place in a result.
static LogicalResult followRows(Value tile, int64_t dim, Epilogue &reached) {
  for (Operation *user : tile.getUsers()) {
    int64_t next =
        isa<TransposeOp>(user) ? cast<TransposeOp>(user).getOrder()[dim] : dim;
    auto [known, isNew] = reached.try_emplace(user, next);
    if (known->second != next)
      return failure();
    if (auto store = dyn_cast<StoreOp>(user)) {
      if (isShared(store.getDestination().getType()) ||
          !isNonNegative(store.getIndices().take_back(2)[dim]))
        return failure();
    } else if (isNew &&
               (!(isPointwise(user) || isa<TransposeOp>(user)) ||
                user->getNumResults() != 1 ||
                failed(followRows(user->getResult(0), next, reached)))) {
      return failure();
    }
  }
  return success();
}

/// Every block of the cluster runs the rest of the kernel whole.
static bool mayRepeat(KernelOp kernel) {
  SmallVector<Access> accesses = getAccesses(kernel);
  return llvm::all_of(accesses, [&](const Access &access) {
    if (isShared(access.root.getType()) || !isWritten(access.root))
      return true;
    return isa<StoreOp>(access.op) &&
           !access.op->getParentOfType<scf::ForOp>() &&
           !access.op->getParentOfType<scf::WhileOp>() &&
           llvm::all_of(accesses, [&](const Access &other) {
             return other.op == access.op ||
                    !llvm::is_contained(getAliases(access.root), other.root) ||
                    insideMutuallyExclusiveRegions(access.op, other.op);
           });
  });
}

static bool canSplit(MmaOp mma, const Accumulation &sums, const Target &target,
                     Epilogue &epilogue) {
  auto kernel = mma->getParentOfType<KernelOp>();
  scf::ForOp loop = sums.loop;
  return loop && target.maxClusterBlocks > 1 &&
         !kernel->hasAttr(kClusterAttr) && loop.getNumResults() == 1 &&
         loop.getInductionVar().getType().isIndex() && !loop.getUnsignedCmp() &&
         loop->getParentOfType<scf::ForallOp>() &&
         !loop->getParentOfType<scf::ForOp>() &&
         !loop->getParentOfType<scf::WhileOp>() &&
         getElementBytes(mma.getType()) == 4 &&
         getDepthUnits(mma.getPlanAttr()) == 1 && !hasPinnedTiles(kernel) &&
         mayRepeat(kernel) && succeeded(followRows(sums.end, 0, epilogue));
}

/// As many as fill the GPU, if the host can tell.
static std::optional<Expr> chooseBlocks(scf::ForOp loop, int64_t shares,
                                        const Target &target) {
  auto countTrips = [](OpFoldResult lower, OpFoldResult upper,
                       OpFoldResult step) -> std::optional<Expr> {
    std::optional<Expr> first = tryHostExpr(lower);
    std::optional<Expr> last = tryHostExpr(upper);
    std::optional<Expr> stride = tryHostExpr(step);
    if (!first || !last || !stride)
      return std::nullopt;
    return ceilDiv(*last - *first, max(*stride, 1));
  };
  auto space = loop->getParentOfType<scf::ForallOp>();
  Expr tiles = 1;
  for (auto [lower, upper, step] :
       llvm::zip(space.getMixedLowerBound(), space.getMixedUpperBound(),
                 space.getMixedStep()))
    tiles = tiles * max(countTrips(lower, upper, step).value_or(1), 1);
  std::optional<Expr> trips =
      countTrips(loop.getLowerBound(), loop.getUpperBound(), loop.getStep());
  if (!trips)
    return std::nullopt;
  Expr slots =
      Expr::smCount() * getResidentBlocks(loop->getParentOfType<KernelOp>());
  return max(min(min(slots / tiles, *trips / kMinTripsPerBlock),
                 std::min(shares, target.maxClusterBlocks)),
             1);
}

/// The accumulator's values in each thread, dead ones included.
static int64_t countSums(MmaOp mma) {
  MmaPlanAttr plan = mma.getPlanAttr();
  int64_t count = getFragments(plan).c.valueCount();
  for (int dim : {0, 1})
    count *=
        llvm::divideCeilSigned(mma.getType().getDimSize(dim),
                               plan.getShape()[dim] * plan.getUnits()[dim]);
  return count;
}

static void narrowStore(StoreOp store, int64_t tileDim, Value first,
                        Value count) {
  ImplicitLocOpBuilder builder(store.getLoc(), store);
  SmallVector<Subscript> subscripts(store.getIndices().size());
  size_t dim = subscripts.size() - 2 + tileDim;
  Int start(builder, first);
  subscripts[dim] = {
      (Int(builder, store.getIndices()[dim]) + start).asIndex(builder), count};
  store.getDestinationMutable().assign(
      ViewOp::create(builder, store.getDestination(), subscripts));
  store.getIndicesMutable()[dim].set((0 - start).asIndex(builder));
}

LogicalResult splitAcrossBlocks(MmaOp mma, int64_t threads,
                                const Target &target) {
  auto kernel = mma->getParentOfType<KernelOp>();
  auto pin = kernel->getAttrOfType<IntegerAttr>(kSplitsAttr);
  if (pin ? pin.getInt() == 1 : !isNarrow(mma))
    return success();
  Accumulation sums(mma);
  Epilogue epilogue;
  if (!canSplit(mma, sums, target, epilogue) ||
      (pin && pin.getInt() > target.maxClusterBlocks)) {
    if (!pin || target.maxClusterBlocks == 1)
      return success();
    return mma.emitOpError()
           << "can't be split " << pin.getInt() << " ways; up to "
           << target.maxClusterBlocks
           << " blocks can share a loop that only accumulates it, if its sums "
              "reach the results "
              "element by element and the kernel reads nothing that it writes";
  }
  int64_t shares =
      llvm::divideCeilSigned(mma.getType().getDimSize(0), kShareGranule);
  std::optional<Expr> count =
      pin ? Expr(pin.getInt()) : chooseBlocks(sums.loop, shares, target);
  if (!count || *count == Expr(1))
    return success();
  kernel->setAttr(kClusterAttr,
                  StringAttr::get(mma.getContext(), count->str()));

  ImplicitLocOpBuilder builder(mma.getLoc(), sums.loop);
  Int blocks = getOnDevice(builder, *count);
  Int rank = Int(builder, BlockIdOp::create(builder, 0)) % blocks;
  Int step(builder, sums.loop.getStep());
  sums.loop.setLowerBound(
      (Int(builder, sums.loop.getLowerBound()) + rank * step).asIndex(builder));
  sums.loop.setStep((blocks * step).asIndex(builder));
  if (Value before = sums.start->get();
      !matchPattern(before, m_AnyZeroFloat()) &&
      !matchPattern(before, m_Zero()))
    sums.start->set(arith::SelectOp::create(
        builder, equal(rank, 0).as(builder, builder.getI1Type()), before,
        makeZeros(builder, mma.getType())));

  builder.setInsertionPointAfter(sums.loop);
  Int share =
      getOnDevice(builder, ceilDiv(Expr(shares), *count)) * kShareGranule;
  Value first = (rank * share).asIndex(builder);
  Value rows = share.asIndex(builder);
  Value buffer =
      AllocOp::create(builder, ArrayRef<int64_t>(countSums(mma) * threads),
                      builder.getI32Type());
  auto total = ClusterSumOp::create(builder, sums.end, buffer,
                                    blocks.asIndex(builder), first, rows);
  sums.end.replaceAllUsesExcept(total, total);
  for (auto [op, dim] : epilogue)
    if (auto store = dyn_cast<StoreOp>(op))
      narrowStore(store, dim, first, rows);
  return success();
}

} // namespace weft::tile
