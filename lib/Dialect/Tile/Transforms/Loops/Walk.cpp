#include "Dialect/Tile/Analysis/Distributions.h"
#include "Dialect/Tile/Analysis/Host/Launch.h"
#include "Dialect/Tile/Analysis/Host/Signature.h"
#include "Dialect/Tile/IR/Plan.h"
#include "Dialect/Tile/Transforms/Loops/StreamShares.h"
#include "Dialect/Tile/Transforms/Passes.h"
#include "Dialect/Tile/Utils/HostValues.h"
#include "Dialect/Tile/Utils/Int.h"
#include "Target/Target.h"
#include "Tiling/Sharing.h"
#include "weft/Dialect/Tile/IR/ScheduledOps.h"

using namespace mlir;

namespace weft::tile {

#define GEN_PASS_DEF_TILEWALK
#include "Dialect/Tile/Transforms/Passes.h.inc"

/// Blocks that run together then cover a roughly square part of the result, and
/// so read the fewest operand tiles.
constexpr int64_t kGroupRows = 16;
/// Stream-K idles the blocks that are left over from whole teams.
constexpr int64_t kMaxTeam = 10;

/// The place of tile number `id`, the last dimension fastest. With a `group`,
/// the last two go down that many rows before they go across.
static SmallVector<Int> getPlace(Int id, ArrayRef<Int> counts,
                                 const std::optional<Int> &group) {
  SmallVector<Int> place(counts.size());
  size_t dim = counts.size();
  if (group) {
    dim -= 2;
    const Int &rows = counts[dim];
    const Int &columns = counts[dim + 1];
    Int inPlane = dim == 0 ? id : id % (rows * columns);
    Int groupRows = min(rows, *group);
    Int firstRow = inPlane / (columns * groupRows) * groupRows;
    Int inGroup = inPlane % (columns * groupRows);
    Int height = min(rows - firstRow, *group);
    place[dim] = firstRow + inGroup % height;
    place[dim + 1] = inGroup / height;
    id = dim == 0 ? id : id / (rows * columns);
  }
  while (dim-- > 0) {
    place[dim] = dim == 0 ? id : id % counts[dim];
    id = dim == 0 ? id : id / counts[dim];
  }
  return place;
}

namespace {
/// Builds the code that gives a block its tiles, and ends inside it.
struct Walker {
  /// Both return the number of the tile at hand.
  Int walkPersistently(ArrayRef<Expr> counts);
  Int takeOneTile(const Target &target);
  Expr formTeams(ArrayRef<Expr> counts);

  ImplicitLocOpBuilder &builder;
  Plan &plan;
  Expr total;
  Expr launched;
  /// The blocks that share a tile equally, and take no other.
  Expr sharing;
  Int block;
  Share share;
  Expr groupRows = kGroupRows;
};
} // namespace

/// In a space that is short one way, the tiles along that way read the same
/// part of a long operand. This numbers them in a row, and gives how many there
/// are. `counts` are in the order of the walk.
Expr Walker::formTeams(ArrayRef<Expr> counts) {
  if (counts.size() < 2)
    return 1;
  const Expr &down = counts[counts.size() - 2];
  Expr height = plan.pairDim ? 2 - down % 2 : 1;
  Expr across = counts.back() * height;
  Expr isWide = le(down, across);
  Expr team = max(Expr::select(isWide, down, across), 1);
  groupRows = Expr::select(isWide || lt(kMaxTeam, team), kGroupRows, height);
  return Expr::select(le(team, kMaxTeam), team, 1);
}

/// Pairs that lie along the rows walk the transposed space.
template <typename T>
static SmallVector<T> turnSpace(ArrayRef<T> values, const Plan &plan) {
  SmallVector<T> turned(values);
  if (values.size() > 1 && plan.pairDim == llvm::size(values) - 1)
    std::swap(turned[*plan.pairDim - 1], turned[*plan.pairDim]);
  return turned;
}

Int Walker::walkPersistently(ArrayRef<Expr> counts) {
  std::optional<Expr> sharers =
      plan.streamK ? plan.streamK->blocks : std::nullopt;
  // Unless a pin says so, the host shares tiles only when they are few.
  Expr slots = Expr::smCount() * plan.occupancy;
  Expr unshared = sharing.getConstant() > 1 ? launched : min(launched, slots);
  Expr walkers = sharers ? max(unshared, *sharers) : unshared;
  // With an even count, tiles 2i and 2i + 1 are neighbours.
  Expr wanted = plan.cluster.value_or(2);
  auto countPair = [&](const Expr &blocks) {
    return plan.pairDim
               ? Expr::select((counts[*plan.pairDim] % 2) + (blocks % 2), 1,
                              wanted)
               : 1;
  };
  if (plan.pairDim)
    plan.cluster = countPair(walkers);
  plan.grid = {walkers * sharing, 1, 1};
  Int whole = getOnDevice(builder, total);
  Int stride = getOnDevice(builder, walkers);
  Int end = whole;
  std::optional<LastWave> wave;
  if (sharers) {
    Expr pair = countPair(max(unshared, getSharersIfAny(*plan.streamK)));
    Expr team = formTeams(turnSpace(counts, plan));
    Expr last = total % slots;
    wave.emplace(builder, *plan.streamK, block, last,
                 Expr::select(eq(last % team, 0), max(team, pair), pair));
    whole = whole - wave->countTiles();
    end = whole + wave->countShares() * stride;
  }
  Value first = block.asIndex(builder);
  Value last = end.asIndex(builder);
  Value step = stride.asIndex(builder);
  Value zero = Int(0).asIndex(builder);
  auto loop = scf::ForOp::create(builder, first, last, step,
                                 SmallVector<Value>(wave ? 2 : 1, zero));
  loop->setAttr(kWalkAttr, builder.getUnitAttr());
  builder.setInsertionPointToStart(loop.getBody());
  // Every other full round runs backwards, which evens out tiles whose costs
  // fall or rise along the way.
  Int turn(builder, loop.getRegionIterArg(0));
  Int counter(builder, loop.getInductionVar());
  Int id = counter + select(less(whole, counter - block + stride), 0, turn);
  SmallVector<Value> next{(stride - 1 - block * 2 - turn).asIndex(builder)};
  if (wave) {
    Int done(builder, loop.getRegionIterArg(1));
    Int isShared = less(whole - 1, counter);
    share = wave->getShareIf(isShared, done,
                             counter - whole - done * stride - block);
    id = select(isShared, whole + share.counter, id);
    next.push_back(select(isShared, done + 1, done).asIndex(builder));
  }
  id = max(id, 0);
  builder.setInsertionPoint(scf::YieldOp::create(builder, next));
  return id;
}

Int Walker::takeOneTile(const Target &target) {
  // Tiles past the first axis's limit fold into the second.
  int64_t mostSharing = plan.splitK ? target.maxClusterBlocks
                                    : sharing.getConstant().value_or(kMaxParts);
  int64_t width = std::max<int64_t>(target.maxGridWidth / mostSharing, 1);
  plan.grid = {min(launched, width) * sharing, ceilDiv(launched, width), 1};
  Int id = block + Int(builder, BlockIdOp::create(builder, 1)) * width;
  Value exists = lessUnsigned(id, getOnDevice(builder, total))
                     .as(builder, builder.getI1Type());
  builder.setInsertionPointToStart(
      scf::IfOp::create(builder, exists).thenBlock());
  return id;
}

static LogicalResult walk(KernelOp kernel, scf::ForallOp space,
                          const Target &target, Plan &plan) {
  if (plan.pairDim >= space.getRank())
    return space.emitOpError(
        "lacks the dimension along which its plan pairs blocks");
  // Without --tile-stream-k, each block runs whole loops.
  if (!holds<StreamShareOp>(space))
    plan.streamK.reset();
  std::optional<Expr> parts = plan.streamK ? plan.streamK->parts : std::nullopt;
  if (holds<StreamShareOp>(space) != plan.streamK.has_value() ||
      (parts && (plan.splitK || plan.pairDim)) ||
      (plan.streamK && !parts && plan.producerThreads == 0))
    return space.emitOpError("can't be shared as its plan says; run "
                             "--tile-plan and --tile-stream-k again");
  SmallVector<Expr> counts;
  Expr total = 1;
  for (auto [lower, upper, step] :
       llvm::zip(space.getMixedLowerBound(), space.getMixedUpperBound(),
                 space.getMixedStep())) {
    SmallVector<Expr> bounds;
    for (OpFoldResult bound : {lower, upper, step}) {
      FailureOr<Expr> onHost =
          getHostExpr(bound, space, "a bound of the tile space");
      if (failed(onHost))
        return failure();
      bounds.push_back(*onHost);
    }
    counts.push_back(max(ceilDiv(bounds[1] - bounds[0], bounds[2]), 0));
    total = total * counts.back();
  }

  // What is outside an empty space may still print or assert.
  bool hasLog =
      llvm::any_of(llvm::seq(kernel.getNumArguments()), [&](unsigned number) {
        return kernel.getArgAttr(number, kLogAttr) != nullptr;
      });
  ImplicitLocOpBuilder builder(space.getLoc(), space);
  SmallVector<Int> deviceCounts = llvm::map_to_vector(
      counts, [&](const Expr &count) { return getOnDevice(builder, count); });
  if (!plan.pairDim)
    plan.cluster = plan.splitK;
  Walker walker{builder, plan, total, hasLog ? max(total, 1) : total,
                plan.splitK.value_or(parts.value_or(1))};
  Int place(builder, BlockIdOp::create(builder, 0));
  Int sharing = getOnDevice(builder, walker.sharing);
  walker.block = place / sharing;
  Int id = plan.producerThreads > 0 ? walker.walkPersistently(counts)
                                    : walker.takeOneTile(target);
  if (plan.streamK) {
    // In a last wave, a tile has a slot for each owner and two for helpers.
    Expr counters =
        parts ? Expr::select(lt(1, *parts), total, 0) : *plan.streamK->blocks;
    if (failed(bindShare(
            kernel, builder,
            parts ? getEqualShare(id, place - walker.block * sharing, sharing,
                                  getOnDevice(builder, plan.streamK->trips))
                  : walker.share,
            counters, counters * parts.value_or(3), plan.threads)))
      return failure();
  }

  bool hasProduct = holds<MmaOp, GroupMmaOp>(space) || plan.cluster;
  std::optional<Int> group;
  if (hasProduct && counts.size() >= 2)
    group = getOnDevice(builder, walker.groupRows);
  SmallVector<Int> coordinates = turnSpace<Int>(
      getPlace(id, turnSpace<Int>(deviceCounts, plan), group), plan);
  SmallVector<Value> lowers = space.getLowerBound(builder);
  SmallVector<Value> steps = space.getStep(builder);
  for (auto [variable, lower, step, number] :
       llvm::zip(space.getInductionVars(), lowers, steps, coordinates))
    variable.replaceAllUsesWith(
        (Int(builder, lower) + number * Int(builder, step)).asIndex(builder));
  space.getTerminator().erase();
  builder.getInsertionBlock()->getOperations().splice(
      builder.getInsertionPoint(), space.getBody()->getOperations());
  space.erase();
  return success();
}

namespace {
struct WalkPass : impl::TileWalkBase<WalkPass> {
  void runOnOperation() override {
    KernelOp kernel = getOperation();
    FailureOr<Target> target = getTarget(kernel);
    FailureOr<Plan> plan =
        succeeded(target) ? getPlan(kernel) : FailureOr<Plan>();
    auto spaces = kernel.getBody()->getOps<scf::ForallOp>();
    if (failed(plan) || (!spaces.empty() &&
                         failed(walk(kernel, *spaces.begin(), *target, *plan))))
      return signalPassFailure();
    setPlan(kernel, *plan);
    if (plan->earlyLaunch && !holds<AwaitLaunchOp>(kernel)) {
      auto builder =
          ImplicitLocOpBuilder::atBlockBegin(kernel.getLoc(), kernel.getBody());
      AwaitLaunchOp::create(builder);
    }
  }
};
} // namespace

} // namespace weft::tile
