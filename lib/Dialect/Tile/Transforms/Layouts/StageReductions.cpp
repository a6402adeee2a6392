#include "Dialect/Tile/Analysis/Rearranging.h"
#include "Dialect/Tile/Analysis/Remarks.h"
#include "Dialect/Tile/Transforms/Passes.h"
#include "Dialect/Tile/Utils/Coordinates.h"
#include "Dialect/Tile/Utils/Numbers.h"
#include "Layout/Combining.h"
#include "Layout/Reshaping.h"

#include "mlir/IR/IRMapping.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace weft::tile {

#define GEN_PASS_DEF_TILESTAGEREDUCTIONS
#include "Dialect/Tile/Transforms/Passes.h.inc"

/// Shorter blocks would leave nearly as many totals to scan as elements.
constexpr int64_t kMinBlock = 4;

namespace {
/// One tile for each source, all of one shape and distribution.
struct Tiles : SmallVector<Value> {
  Coord getShape() const { return getShapeOf(front().getType()); }
  Distribution getDistribution() const {
    return *tile::getDistribution(front());
  }
};

/// Rewrites a reduction or a scan as ones that need only shuffles, with
/// exchanges between them.
class CombinationStager {
public:
  CombinationStager(Operation *op, uint32_t dim, int64_t lanes)
      : builder(op->getLoc(), op), op(op), dim(static_cast<int>(dim)),
        lanes(lanes) {}

  void stageReduction();
  void stageScan();

private:
  Tiles getSources() const { return {{op->getOperands()}}; }
  template <typename Op, typename... Arguments>
  Tiles apply(const Tiles &tiles, const Coord &shape,
              const Distribution &distribution, Arguments... arguments);
  Tiles redistribute(const Tiles &tiles, const Distribution &distribution);
  Tiles reshape(const Tiles &tiles, const Coord &shape);
  Tiles slice(const Tiles &tiles, int along, int64_t offset, const Coord &shape,
              const Distribution &distribution);
  Operation *repeat(const Tiles &tiles, int along, const Coord &shape,
                    const Distribution &distribution);
  Tiles combine(const Tiles &first, const Tiles &second);
  Tiles scanAsIs(const Tiles &tiles, int along);
  Tiles scanBlocks(const Tiles &blocks);
  Tiles scan(const Tiles &tiles);

  ImplicitLocOpBuilder builder;
  Operation *op;
  int dim;
  int64_t lanes;
};
} // namespace

static Type getTileType(Value model, const Coord &shape,
                        const Distribution &distribution) {
  return withDistribution(
      RankedTensorType::get(shape, getElementTypeOrSelf(model)), distribution);
}

template <typename Op, typename... Arguments>
Tiles CombinationStager::apply(const Tiles &tiles, const Coord &shape,
                               const Distribution &distribution,
                               Arguments... arguments) {
  Tiles results;
  for (Value tile : tiles)
    results.push_back(Op::create(
        builder, getTileType(tile, shape, distribution), tile, arguments...));
  return results;
}

Tiles CombinationStager::redistribute(const Tiles &tiles,
                                      const Distribution &distribution) {
  return tiles.getDistribution() == distribution
             ? tiles
             : apply<RedistributeOp>(tiles, tiles.getShape(), distribution);
}

/// Only ever splits a dimension between two digits, or joins it again.
Tiles CombinationStager::reshape(const Tiles &tiles, const Coord &shape) {
  return apply<ReshapeOp>(
      tiles, shape,
      *reshaped(tiles.getDistribution(), tiles.getShape(), shape));
}

Tiles CombinationStager::slice(const Tiles &tiles, int along, int64_t offset,
                               const Coord &shape,
                               const Distribution &distribution) {
  if (offset == 0 && shape == tiles.getShape())
    return redistribute(tiles, distribution);
  SmallVector<Value> indices(shape.size(), Int(0).asIndex(builder));
  indices[along] = Int(offset).asIndex(builder);
  return apply<SliceOp>(tiles, shape, distribution, ValueRange(indices));
}

/// The op with its combiner, on other tiles.
Operation *CombinationStager::repeat(const Tiles &tiles, int along,
                                     const Coord &shape,
                                     const Distribution &distribution) {
  Operation *copy = builder.clone(*op);
  copy->setOperands(tiles);
  copy->setAttr("dim", builder.getI32IntegerAttr(along));
  for (Value result : copy->getResults())
    result.setType(getTileType(result, shape, distribution));
  return copy;
}

/// The exchange that the reduction's only result goes straight into, if that
/// leaves a thread fewer of its elements.
static RedistributeOp findNarrowing(Operation *reduce) {
  Value result = reduce->getResult(0);
  auto change = reduce->hasOneUse() && reduce->getNumResults() == 1
                    ? dyn_cast<RedistributeOp>(*reduce->user_begin())
                    : nullptr;
  std::optional<Distribution> from = getDistribution(result);
  std::optional<Distribution> to = change ? getDistribution(change) : from;
  return from && to && to->valueCount() < from->valueCount() &&
                 to->rank() ==
                     getShapeOf(reduce->getOperand(0).getType()).size()
             ? change
             : nullptr;
}

void CombinationStager::stageReduction() {
  // Without shuffles the partial results pass through shared memory anyway, so
  // only the threads that keep a result need combine them.
  constexpr int64_t kMaxPartialsInThread = 16;
  RedistributeOp narrowing = lanes == 1 ? findNarrowing(op) : nullptr;
  Tiles tiles = getSources();
  const Distribution original = tiles.getDistribution();
  while (getFarStride(tiles.getDistribution(), dim, lanes)) {
    Coord shape = tiles.getShape();
    Partials partials =
        getPartials(tiles.getDistribution(), dim, shape[dim], lanes);
    shape[dim] = partials.count;
    Operation *partial = repeat(tiles, dim, shape, partials.distribution);
    partial->setAttr(kPartialAttr, builder.getUnitAttr());
    if (narrowing && partials.count <= kMaxPartialsInThread) {
      tiles = redistribute({{partial->getResults()}},
                           getDistribution(narrowing)->afterBroadcast(
                               getShapeOf(narrowing.getType()), shape));
      // What is left of the exchange moves nothing.
      op->getResult(0).setType(narrowing.getType());
      break;
    }
    tiles = redistribute({{partial->getResults()}},
                         gatherPartials(original, dim, shape, lanes));
  }
  op->setOperands(tiles);
}

/// The combiner, element by element.
Tiles CombinationStager::combine(const Tiles &first, const Tiles &second) {
  Block &body = op->getRegion(0).front();
  Type model = first.front().getType();
  IRMapping mapping;
  mapping.map(body.getArguments(), llvm::concat<const Value>(first, second));
  auto asTile = [&](Value original) -> Value {
    Value value = mapping.lookupOrDefault(original);
    if (isa<TensorType>(value.getType()))
      return value;
    return BroadcastOp::create(builder, withElement(model, value.getType()),
                               value);
  };
  for (Operation &inner : body.without_terminator()) {
    SmallVector<Value> operands =
        llvm::map_to_vector(inner.getOperands(), asTile);
    Operation *copy = builder.clone(inner, mapping);
    copy->setOperands(operands);
    if (!operands.empty())
      for (Value result : copy->getResults())
        result.setType(withElement(model, result.getType()));
  }
  return {llvm::map_to_vector(body.back().getOperands(), asTile)};
}

Tiles CombinationStager::scanAsIs(const Tiles &tiles, int along) {
  return {{repeat(tiles, along, tiles.getShape(), tiles.getDistribution())
               ->getResults()}};
}

/// Scans each block along `dim + 1`, and then adds the totals of those before.
Tiles CombinationStager::scanBlocks(const Tiles &blocks) {
  bool reverse = cast<ScanOp>(op).getReverse();
  Coord shape = blocks.getShape();
  Distribution distribution = blocks.getDistribution();
  Coord ends = shape;
  ends[dim + 1] = 1;
  Tiles own = scanAsIs(blocks, dim + 1);
  Tiles totals =
      scan(slice(own, dim + 1, reverse ? 0 : shape[dim + 1] - 1, ends,
                 inLongRuns(ends, dim, distribution.threadCount())));
  Tiles before = slice(totals, dim, reverse ? 1 : -1, ends,
                       *distribution.beforeBroadcast(ends, shape));
  Tiles results = combine(apply<BroadcastOp>(before, shape, distribution), own);

  SmallVector<Int> allButFirst(shape.size());
  allButFirst[dim] = reverse ? -1 : 1;
  for (auto [result, alone] : llvm::zip(results, own))
    result = selectInside(builder, allButFirst, shape, result, alone);
  return results;
}

/// The results may have another distribution than `tiles`.
Tiles CombinationStager::scan(const Tiles &tiles) {
  Coord shape = tiles.getShape();
  Distribution distribution = tiles.getDistribution();
  int64_t block = getFarStride(distribution, dim, lanes).value_or(shape[dim]);
  if (block >= shape[dim])
    return scanAsIs(tiles, dim);
  if (block < kMinBlock)
    return scan(redistribute(
        tiles, inLongRuns(shape, dim, distribution.threadCount())));

  // The padding goes where the scan meets it last.
  Coord padded = shape;
  padded[dim] = llvm::divideCeilSigned(shape[dim], block) * block;
  int64_t offset = cast<ScanOp>(op).getReverse() ? shape[dim] - padded[dim] : 0;
  Coord split = padded;
  split[dim] /= block;
  split.insert(split.begin() + dim + 1, block);
  Tiles blocks =
      reshape(slice(tiles, dim, offset, padded, distribution), split);
  return slice(reshape(scanBlocks(blocks), padded), dim, -offset, shape,
               distribution);
}

void CombinationStager::stageScan() {
  Tiles sources = getSources();
  op->replaceAllUsesWith(
      ValueRange(redistribute(scan(sources), sources.getDistribution())));
  op->erase();
}

/// Whether a loop only adds the result to a total that it carries.
static bool isAccumulated(ReduceOp reduce) {
  auto loop = dyn_cast<scf::ForOp>(reduce->getParentOp());
  Operation *step = &reduce->getRegion(0).front().front();
  Operation *user = reduce;
  while (user->hasOneUse() &&
         (user == reduce || isa<ReshapeOp, RedistributeOp>(user)))
    user = *user->user_begin();
  return loop && isa<arith::AddFOp, arith::AddIOp>(step) &&
         user->getName() == step->getName() && user->hasOneUse() &&
         *user->user_begin() == loop.getBody()->getTerminator() &&
         llvm::any_of(user->getOperands(), [](Value total) {
           return isa<BlockArgument>(total) && total.hasOneUse();
         });
}

namespace {
struct StageReductionsPass
    : impl::TileStageReductionsBase<StageReductionsPass> {
  void runOnOperation() override {
    KernelOp kernel = getOperation();
    FailureOr<Target> target = getTarget(kernel);
    if (failed(target))
      return signalPassFailure();
    kernel.walk([&](Operation *op) {
      if (!isa<ReduceOp, ScanOp>(op) || op->hasAttr(kPartialAttr))
        return;
      std::optional<Distribution> source = getDistribution(op->getOperand(0));
      if (!source ||
          !llvm::all_equal(llvm::map_range(op->getOperands(), getDistribution)))
        return;
      int64_t lanes = getShuffleLanes(source->threadCount(), *target);
      auto reduce = dyn_cast<ReduceOp>(op);
      if (!reduce)
        return CombinationStager(op, cast<ScanOp>(op).getDim(), lanes)
            .stageScan();
      if (isAccumulated(reduce) &&
          getFarStride(*source, static_cast<int>(reduce.getDim()), lanes))
        remarkMissed(op->getLoc(), "each iteration waits at barriers for a sum",
                     {"the summed elements lie in several warps",
                      "accumulate the whole tile, and sum it after the loop"});
      CombinationStager(op, reduce.getDim(), lanes).stageReduction();
    });
  }
};
} // namespace

} // namespace weft::tile
