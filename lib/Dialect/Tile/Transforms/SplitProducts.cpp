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

/// Fewer would not repay the trip through the cluster.
constexpr int64_t kMinTripsPerBlock = 2;

static Value makeZeros(ImplicitLocOpBuilder &builder, Type tile) {
  return arith::ConstantOp::create(builder, builder.getZeroAttr(tile));
}

static Value add(ImplicitLocOpBuilder &builder, Value a, Value b) {
  if (isa<FloatType>(getElementTypeOrSelf(a)))
    return builder.createOrFold<arith::AddFOp>(a, b);
  return builder.createOrFold<arith::AddIOp>(a, b);
}

static Value addStart(ImplicitLocOpBuilder &builder, Value sums, Value start) {
  auto turned = start.getDefiningOp<TransposeOp>();
  Value source = turned ? turned.getSource() : start;
  return matchPattern(source, m_AnyZeroFloat()) ? sums
                                                : add(builder, sums, start);
}

static Distribution getSumsDistribution(MmaOp mma, int64_t threads) {
  return layOutProduct(mma.getPlanAttr(), mma.getType().getDimSize(0),
                       mma.getType().getDimSize(1),
                       mma.getA().getType().getDimSize(1), threads)
      .c;
}

static LogicalResult joinUnits(MmaOp mma, int64_t threads) {
  MmaPlanAttr plan = mma.getPlanAttr();
  if (getDepthUnits(plan) == 1)
    return success();
  std::optional<Distribution> separate =
      separateParts(getSumsDistribution(mma, threads), plan);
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
  sums.end.replaceAllUsesExcept(addStart(builder, result, before), parts);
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

/// Every block of the cluster runs some trips of `loop`, and the rest of the
/// kernel whole.
static bool mayRepeat(KernelOp kernel, scf::ForOp loop) {
  SmallVector<Access> accesses = getAccesses(kernel);
  return llvm::all_of(accesses, [&](const Access &access) {
    if (!access.writes)
      return true;
    if (isShared(access.root.getType()))
      return !loop->isAncestor(access.op) ||
             !loop.isDefinedOutsideOfLoop(access.root);
    SmallVector<Value> aliases = getAliases(access.root);
    return isa<StoreOp>(access.op) &&
           !access.op->getParentOfType<scf::ForOp>() &&
           !access.op->getParentOfType<scf::WhileOp>() &&
           llvm::all_of(accesses, [&](const Access &other) {
             return other.op == access.op ||
                    !llvm::is_contained(aliases, other.root) ||
                    (other.writes &&
                     insideMutuallyExclusiveRegions(access.op, other.op));
           });
  });
}

static bool canSplit(MmaOp mma, const Accumulation &sums, int64_t threads,
                     const Target &target, Epilogue &epilogue) {
  auto kernel = mma->getParentOfType<KernelOp>();
  scf::ForOp loop = sums.loop;
  return loop && target.maxClusterBlocks > 1 &&
         !kernel->hasAttr(kClusterAttr) && loop.getNumResults() == 1 &&
         loop.getInductionVar().getType().isIndex() && !loop.getUnsignedCmp() &&
         loop->getParentOfType<scf::ForallOp>() &&
         !loop->getParentOfType<scf::ForOp>() &&
         !loop->getParentOfType<scf::WhileOp>() &&
         getElementBytes(mma.getType()) == 4 &&
         mma.getPlanAttr().getInstruction() != kFmaInstruction &&
         countThreads(mma.getPlanAttr()) == threads &&
         succeeded(followRows(sums.end, 0, epilogue)) &&
         !hasPinnedTiles(kernel) && mayRepeat(kernel, loop);
}

/// As many as give most SMs a block, and divide `bands`, if the host can tell.
static std::optional<Expr> chooseBlocks(scf::ForOp loop, int64_t bands,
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
  Expr most = min(Expr::smCount() / tiles, *trips / kMinTripsPerBlock);
  int64_t limit = std::gcd(bands, target.maxClusterBlocks);
  // The host evaluates this at each launch, so the usual answer comes first.
  Expr blocks = limit;
  for (int64_t count = limit; count > 1; count /= 2)
    blocks = Expr::select(lt(most, count), count / 2, blocks);
  return blocks;
}

/// A split kernel's results can't leave through the copy engine. Smaller tiles
/// are the better way to more blocks, unless each computes its operand again.
static bool isWorthSplitting(MmaOp mma) {
  constexpr int64_t kMaxSums = int64_t{128} * 128;
  return isNarrow(mma) || (!mma.getA().getDefiningOp<LoadOp>() &&
                           mma.getType().getNumElements() <= kMaxSums);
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

LogicalResult splitProduct(MmaOp mma, int64_t threads, int64_t room,
                           const Target &target) {
  auto kernel = mma->getParentOfType<KernelOp>();
  if (threads % countThreads(mma.getPlanAttr()) != 0)
    return getMmaDistributions(mma, threads, target);
  auto pin = kernel->getAttrOfType<IntegerAttr>(kSplitsAttr);
  if (target.maxClusterBlocks == 1 ||
      (pin ? pin.getInt() == 1 : !isWorthSplitting(mma)))
    return joinUnits(mma, threads);
  Accumulation sums(mma);
  Epilogue epilogue;
  Distribution distribution = getSumsDistribution(mma, threads);
  int64_t bands = distribution.shape()[0] / kBandRows;
  std::optional<Expr> count;
  if (canSplit(mma, sums, threads, target, epilogue))
    count = pin ? Expr(pin.getInt()) : chooseBlocks(sums.loop, bands, target);
  // An unpinned split must leave the operands room.
  if (!pin && 4 * distribution.valueCount() * threads > room)
    count.reset();
  if (pin && (!count || pin.getInt() > target.maxClusterBlocks ||
              bands % pin.getInt() != 0))
    return mma.emitOpError()
           << "can't be split " << pin.getInt() << " ways; up to "
           << target.maxClusterBlocks << " blocks, a divisor of " << bands
           << " here, can share a loop that only accumulates it by matrix "
              "instructions, if its sums reach the results "
              "element by element and the kernel reads nothing that it writes";
  if (!count || *count == Expr(1))
    return joinUnits(mma, threads);
  kernel->setAttr(kClusterAttr,
                  StringAttr::get(mma.getContext(), count->str()));

  ImplicitLocOpBuilder builder(mma.getLoc(), sums.loop);
  Int blocks = getOnDevice(builder, *count);
  Int rank = Int(builder, BlockIdOp::create(builder, 0)) % blocks;
  Int step(builder, sums.loop.getStep());
  sums.loop.setLowerBound(
      (Int(builder, sums.loop.getLowerBound()) + rank * step).asIndex(builder));
  sums.loop.setStep((blocks * step).asIndex(builder));
  Value before = sums.start->get();
  sums.start->set(makeZeros(builder, mma.getType()));

  // The buffer's barrier is in use from the kernel's start.
  auto atStart =
      ImplicitLocOpBuilder::atBlockBegin(mma.getLoc(), kernel.getBody());
  Value buffer = AllocOp::create(
      atStart, ArrayRef<int64_t>(distribution.valueCount() * threads + 4),
      builder.getI32Type());
  builder.setInsertionPointAfter(sums.loop);
  Int share = Int(bands) / blocks * kBandRows;
  Value first = (rank * share).asIndex(builder);
  Value rows = share.asIndex(builder);
  auto total = ClusterSumOp::create(builder, sums.end, buffer,
                                    blocks.asIndex(builder), mma.getPlanAttr());
  sums.end.replaceAllUsesExcept(addStart(builder, total, before), total);
  for (auto [op, dim] : epilogue)
    if (auto store = dyn_cast<StoreOp>(op))
      narrowStore(store, dim, first, rows);
  return success();
}

} // namespace weft::tile
