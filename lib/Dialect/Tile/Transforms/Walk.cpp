#include "Dialect/Tile/Analysis/BulkCopies.h"
#include "Dialect/Tile/Analysis/Distributions.h"
#include "Dialect/Tile/Analysis/Launch.h"
#include "Dialect/Tile/Analysis/Memory.h"
#include "Dialect/Tile/Analysis/Signature.h"
#include "Dialect/Tile/Transforms/HostValues.h"
#include "Dialect/Tile/Transforms/Int.h"
#include "Dialect/Tile/Transforms/Occupancy.h"
#include "Dialect/Tile/Transforms/Passes.h"

using namespace mlir;

namespace weft::tile {

#define GEN_PASS_DEF_TILEWALK
#include "Dialect/Tile/Transforms/Passes.h.inc"

/// Blocks that run together then cover a roughly square part of the result, and
/// so read the fewest operand tiles.
constexpr int64_t kGroupRows = 16;

/// The place of tile number `id`, the last dimension fastest. With `grouped`,
/// the last two go down a group of rows before they go across.
static SmallVector<Int> getPlace(Int id, ArrayRef<Int> counts, bool grouped) {
  SmallVector<Int> place(counts.size());
  size_t dim = counts.size();
  if (grouped) {
    dim -= 2;
    const Int &rows = counts[dim];
    const Int &columns = counts[dim + 1];
    Int inPlane = dim == 0 ? id : id % (rows * columns);
    Int groupRows = min(rows, kGroupRows);
    Int firstRow = inPlane / (columns * groupRows) * groupRows;
    Int inGroup = inPlane % (columns * groupRows);
    Int height = min(rows - firstRow, kGroupRows);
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
/// The copies that two tiles have in common if they are neighbours along `dim`.
struct Pairing {
  size_t dim;
  SmallVector<CopyOp> common;
  /// Their bytes, less those of the other copies.
  int64_t balance = 0;
};
} // namespace

/// None if the two could not run in step.
static std::optional<Pairing> pairAlong(size_t dim, scf::ForallOp space,
                                        ArrayRef<CopyOp> copies) {
  Value place = space.getInductionVar(static_cast<int64_t>(dim));
  Pairing pairing{.dim = dim};
  for (CopyOp copy : copies) {
    MemRefType type = copy.getDestination().getType();
    std::optional<BulkRegion> region =
        getBulkRegion(copy.getSource(), copy.getIndices(), type.getShape());
    ScalarSlice slice;
    if (!region || failed(slice.add(copy, {})) ||
        slice.values.contains(place) ||
        failed(slice.add(copy, region->indices)))
      return std::nullopt;
    if (!slice.values.contains(place))
      pairing.common.push_back(copy);
    pairing.balance += type.getNumElements() * getElementBytes(type) *
                       (slice.values.contains(place) ? -1 : 1);
  }
  return pairing.common.empty() ? std::nullopt : std::optional(pairing);
}

/// Marks the copies that neighbouring tiles have in common, if that saves
/// enough of their traffic. Returns the dimension along which they lie.
static std::optional<size_t>
markMulticasts(KernelOp kernel, scf::ForallOp space, ArrayRef<CopyOp> copies) {
  auto pin = kernel->getAttrOfType<IntegerAttr>(kMulticastAttr);
  size_t rank = space.getRank();
  if (rank < 2 || kernel->hasAttr(kClusterAttr) ||
      (pin ? pin.getInt() == 1 : getResidentBlocks(kernel) > 1))
    return std::nullopt;
  std::optional<Pairing> best;
  for (size_t dim : {rank - 2, rank - 1})
    if (std::optional<Pairing> pairing = pairAlong(dim, space, copies);
        pairing && (!best || pairing->balance > best->balance))
      best = pairing;
  if (!best || (!pin && best->balance < 0))
    return std::nullopt;
  for (CopyOp copy : best->common)
    copy.setMulticast(true);
  return best->dim;
}

static LogicalResult walk(KernelOp kernel, scf::ForallOp space,
                          const Target &target) {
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
  Expr launched = hasLog ? max(total, 1) : total;

  ImplicitLocOpBuilder builder(space.getLoc(), space);
  SmallVector<Int> deviceCounts = llvm::map_to_vector(
      counts, [&](const Expr &count) { return getOnDevice(builder, count); });
  // The blocks of a cluster share one tile, and take no other.
  auto cluster = kernel->getAttrOfType<StringAttr>(kClusterAttr);
  Result<Expr> sharing = Expr::parse(cluster ? cluster.getValue() : "1");
  if (!sharing)
    return emitError(kernel.getLoc())
           << "'" << kClusterAttr
           << "' is malformed: " << sharing.error().message;
  Int block(builder, BlockIdOp::create(builder, 0));
  block = block / getOnDevice(builder, *sharing);
  std::array<Expr, 3> grid = {1, 1, 1};
  Int id;
  std::optional<size_t> pairDim;
  if (SmallVector<CopyOp> copies = getBulkLoads(kernel, target);
      !copies.empty()) {
    // The host shares tiles only when they are fewer than the SMs.
    Expr walkers =
        sharing->getConstant() > 1
            ? launched
            : min(launched, Expr::smCount() * getResidentBlocks(kernel));
    // With an even count, tiles 2i and 2i + 1 are neighbours.
    if (target.maxClusterBlocks > 1)
      pairDim = markMulticasts(kernel, space, copies);
    if (pairDim) {
      Expr pair = Expr(1) + eq((counts[*pairDim] % 2) + (walkers % 2), 0);
      kernel->setAttr(kClusterAttr, builder.getStringAttr(pair.str()));
    }
    grid[0] = walkers * *sharing;
    Value end = getOnDevice(builder, total).asIndex(builder);
    Int stride = getOnDevice(builder, walkers);
    Value first = block.asIndex(builder);
    Value step = stride.asIndex(builder);
    auto loop =
        scf::ForOp::create(builder, first, end, step, Int(0).asIndex(builder));
    loop->setAttr(kWalkAttr, builder.getUnitAttr());
    builder.setInsertionPointToStart(loop.getBody());
    // Every other full round runs backwards, which evens out tiles whose costs
    // fall or rise along the way.
    Int turn(builder, loop.getRegionIterArg(0));
    id = Int(builder, loop.getInductionVar());
    id = max(id + select(less(Int(builder, end), id - block + stride), 0, turn),
             0);
    builder.setInsertionPoint(scf::YieldOp::create(
        builder, (stride - 1 - block * 2 - turn).asIndex(builder)));
  } else {
    // Tiles past the first axis's limit fold into the second.
    int64_t width =
        target.maxGridWidth / (cluster ? target.maxClusterBlocks : 1);
    grid = {min(launched, width) * *sharing, ceilDiv(launched, width), 1};
    id = block + Int(builder, BlockIdOp::create(builder, 1)) * width;
    Value exists = lessUnsigned(id, getOnDevice(builder, total))
                       .as(builder, builder.getI1Type());
    builder.setInsertionPointToStart(
        scf::IfOp::create(builder, exists).thenBlock());
  }

  bool hasProduct =
      holds<MmaOp, GroupMmaOp>(space) || kernel->hasAttr(kClusterAttr);
  // Pairs that lie along the rows walk the transposed space.
  auto turnSpace = [&](MutableArrayRef<Int> values) {
    if (pairDim == values.size() - 1)
      std::swap(values[*pairDim - 1], values[*pairDim]);
  };
  turnSpace(deviceCounts);
  SmallVector<Int> place =
      getPlace(id, deviceCounts, hasProduct && counts.size() >= 2);
  turnSpace(place);
  SmallVector<Value> lowers = space.getLowerBound(builder);
  SmallVector<Value> steps = space.getStep(builder);
  for (auto [variable, lower, step, number] :
       llvm::zip(space.getInductionVars(), lowers, steps, place))
    variable.replaceAllUsesWith(
        (Int(builder, lower) + number * Int(builder, step)).asIndex(builder));
  space.getTerminator().erase();
  builder.getInsertionBlock()->getOperations().splice(
      builder.getInsertionPoint(), space.getBody()->getOperations());
  space.erase();

  kernel->setAttr(
      kGridAttr,
      builder.getStrArrayAttr({grid[0].str(), grid[1].str(), grid[2].str()}));
  return success();
}

/// A product's launch and prologue then overlap the end of the launch before.
static void startEarly(KernelOp kernel, const Target &target) {
  if (!target.earlyLaunches || kernel->hasAttr(kStartsEarlyAttr) ||
      !holds<MmaOp, GroupMmaOp>(kernel))
    return;
  auto builder =
      ImplicitLocOpBuilder::atBlockBegin(kernel.getLoc(), kernel.getBody());
  AwaitLaunchOp::create(builder);
  kernel->setAttr(kStartsEarlyAttr, builder.getUnitAttr());
}

namespace {
struct WalkPass : impl::TileWalkBase<WalkPass> {
  void runOnOperation() override {
    KernelOp kernel = getOperation();
    FailureOr<Target> target = getTarget(kernel);
    auto spaces = kernel.getBody()->getOps<scf::ForallOp>();
    if (failed(target) ||
        (!spaces.empty() && failed(walk(kernel, *spaces.begin(), *target))))
      return signalPassFailure();
    startEarly(kernel, *target);
  }
};
} // namespace

} // namespace weft::tile
