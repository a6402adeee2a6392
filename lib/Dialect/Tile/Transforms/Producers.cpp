#include "Dialect/Tile/Transforms/Producers.h"

#include "Dialect/Tile/Analysis/BulkCopies.h"
#include "Dialect/Tile/Analysis/Memory.h"
#include "Dialect/Tile/IR/Annotations.h"
#include "Dialect/Tile/Transforms/Int.h"
#include "Dialect/Tile/Transforms/Staging.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace weft::tile {

/// Repeats the part of `block` that `slice` needs, with bulk loads for copies.
static void buildProducer(ImplicitLocOpBuilder &builder, Block &block,
                          const ScalarSlice &slice, ArrayRef<Feed> feeds,
                          IRMapping &mapping);

static void repeatControlFlow(ImplicitLocOpBuilder &builder, Operation *op,
                              const ScalarSlice &slice, ArrayRef<Feed> feeds,
                              IRMapping &mapping) {
  SmallVector<Value> results =
      llvm::filter_to_vector(ValueRange(op->getResults()), [&](Value result) {
        return slice.values.contains(result);
      });
  auto pickNeeded = [&](ValueRange values) {
    return llvm::map_to_vector(results, [&](Value result) {
      return mapping.lookupOrDefault(
          values[cast<OpResult>(result).getResultNumber()]);
    });
  };
  auto loop = dyn_cast<scf::ForOp>(op);
  OperationState state(op->getLoc(), op->getName());
  for (Value operand :
       op->getOperands().take_front(loop ? loop.getNumControlOperands() : 1))
    state.addOperands(mapping.lookupOrDefault(operand));
  if (loop)
    state.addOperands(pickNeeded(loop.getInitArgs()));
  state.addTypes(ValueRange(results).getTypes());
  state.addAttributes(op->getAttrs());
  for (Region &region : op->getRegions()) {
    Region *repeated = state.addRegion();
    if (region.empty())
      continue;
    OpBuilder::InsertionGuard guard(builder);
    Block *body = builder.createBlock(repeated);
    for (BlockArgument argument : region.getArguments())
      if (argument == loop.getInductionVar() || slice.values.contains(argument))
        mapping.map(argument,
                    body->addArgument(argument.getType(), argument.getLoc()));
    buildProducer(builder, region.front(), slice, feeds, mapping);
    scf::YieldOp::create(
        builder, pickNeeded(region.front().getTerminator()->getOperands()));
  }
  mapping.map(results, builder.OpBuilder::create(state)->getResults());
}

static void fillStage(ImplicitLocOpBuilder &builder, const Feed &feed,
                      ArrayRef<CopyOp> copies, IRMapping &mapping) {
  int64_t bytes = 0;
  for (CopyOp copy : copies) {
    MemRefType type = copy.getDestination().getType();
    bytes +=
        llvm::product_of(type.getShape().drop_front()) * getElementBytes(type);
  }
  Value stage = PipeAcquireOp::create(builder, feed.pipe, bytes);
  for (CopyOp copy : copies) {
    auto staged = copy.getDestination().getDefiningOp<AllocOp>();
    builder.setLoc(copy.getLoc());
    Value destination = getStage(builder, staged, stage);
    BulkRegion region = getBulkRegion(copy.getSource(), copy.getIndices(),
                                      getShapeOf(destination.getType()))
                            .value_or(BulkRegion());
    for (Value &index : region.indices)
      index = mapping.lookupOrDefault(index);
    BulkLoadOp::create(builder, region.array, region.indices, region.dims,
                       destination, feed.pipe, stage, copy.getMulticast());
  }
}

static void buildProducer(ImplicitLocOpBuilder &builder, Block &block,
                          const ScalarSlice &slice, ArrayRef<Feed> feeds,
                          IRMapping &mapping) {
  for (Operation &op : block) {
    if (!slice.ops.contains(&op))
      continue;
    if (isa<scf::ForOp, scf::IfOp>(op))
      repeatControlFlow(builder, &op, slice, feeds, mapping);
    else if (!isa<CopyOp>(op))
      builder.clone(op, mapping);
    for (const Feed &feed : feeds) {
      SmallVector<CopyOp> own = llvm::filter_to_vector(
          feed.copies, [&](CopyOp copy) { return slice.ops.contains(copy); });
      if (!own.empty() && own.back() == &op)
        fillStage(builder, feed, own, mapping);
    }
  }
}

static LogicalResult addCopy(ScalarSlice &slice, CopyOp copy) {
  Value buffer = copy.getDestination();
  auto shape =
      getShapeOf(buffer.getType())
          .drop_front(buffer.getDefiningOp<AllocOp>().getStaged() ? 1 : 0);
  std::optional<BulkRegion> region =
      getBulkRegion(copy.getSource(), copy.getIndices(), shape);
  return region ? slice.add(copy, region->indices) : failure();
}

bool mayRunEarly(CopyOp copy) {
  auto kernel = copy->getParentOfType<KernelOp>();
  ScalarSlice slice;
  return succeeded(addCopy(slice, copy)) &&
         llvm::all_of(slice.ops, [&](Operation *op) {
           return isa<scf::ForOp, scf::IfOp>(op) ||
                  llvm::all_of(getAccesses(op), [&](const Access &access) {
                    auto root = dyn_cast<BlockArgument>(access.root);
                    return !root || kernel.getArgAttr(root.getArgNumber(),
                                                      KernelOp::kConstantAttr);
                  });
         });
}

void buildProducers(RolesOp roles, ArrayRef<Feed> feeds) {
  bool startsEarly = roles->getParentOp()->hasAttr(kStartsEarlyAttr);
  // Weights stream in while the others wait for the launch before.
  ScalarSlice early;
  ScalarSlice late;
  for (const Feed &feed : feeds)
    for (CopyOp copy : feed.copies)
      (void)addCopy(startsEarly && mayRunEarly(copy) ? early : late, copy);

  for (const Feed &feed : feeds)
    if (!llvm::all_equal(llvm::map_range(feed.copies, [&](CopyOp copy) {
          return early.ops.contains(copy);
        })))
      feed.pipe.getDefiningOp<PipeOp>().setProducers(2);

  auto builder = ImplicitLocOpBuilder::atBlockBegin(
      roles.getLoc(), &roles.getProducer().emplaceBlock());
  auto build = [&](const ScalarSlice &slice) {
    IRMapping mapping;
    buildProducer(builder, roles.getConsumers().front(), slice, feeds, mapping);
    // A block must outlast the other's releases of its stages.
    for (const Feed &feed : feeds)
      if (auto pipe = feed.pipe.getDefiningOp<PipeOp>();
          pipe.getMulticast() && !feed.twin &&
          llvm::any_of(feed.copies,
                       [&](CopyOp copy) { return slice.ops.contains(copy); }))
        for (uint32_t stage = 0; stage < pipe.getStages(); ++stage)
          PipeAcquireOp::create(builder, pipe, 0);
  };
  if (late.ops.empty())
    return build(early);
  if (!early.ops.empty()) {
    Value isFirst = equal(Int(builder, ProducerIdOp::create(builder, 2)), 0)
                        .asMask(builder);
    auto branch = scf::IfOp::create(builder, isFirst, /*withElseRegion=*/true);
    builder.setInsertionPointToStart(branch.thenBlock());
    build(early);
    builder.setInsertionPointToStart(branch.elseBlock());
  }
  if (startsEarly)
    AwaitLaunchOp::create(builder);
  build(late);
}

} // namespace weft::tile
