// Hands copies to producers, which run ahead of the consumers through rings of
// stages:
//
//   scf.for ... {                  %pipe = tile.pipe 4
//     tile.copy %x[..], %a         tile.roles producers {
//     tile.group_mma %a, ...         scf.for ... { pipe_acquire; bulk_load }
//   }                              } consumers {
//                                    scf.for ... {
//                                      pipe_wait; group_mma; pipe_release
//                                    }
//                                  }

#include "Dialect/Tile/Analysis/AddressSlice.h"
#include "Dialect/Tile/Analysis/BulkCopies.h"
#include "Dialect/Tile/Analysis/Distributions.h"
#include "Dialect/Tile/Analysis/SharedLayout.h"
#include "Dialect/Tile/Analysis/Stages.h"
#include "Dialect/Tile/Transforms/Loops/Producers.h"
#include "Dialect/Tile/Transforms/Passes.h"
#include "Dialect/Tile/Utils/Buffers.h"
#include "Dialect/Tile/Utils/DeadCode.h"

using namespace mlir;

namespace weft::tile {

#define GEN_PASS_DEF_TILESPECIALIZE
#include "Dialect/Tile/Transforms/Passes.h.inc"

/// The plan has made sure of all this, unless the IR was edited since.
static bool suitsProducer(CopyOp copy, const Plan &plan) {
  Transport transport = getTransport(copy);
  if (plan.producerThreads == 0 || !canStartEarly(copy) ||
      AddressSlice().add(copy, copy->getOperands().drop_back()))
    return false;
  return transport.by == TransportKind::CpAsync ||
         (transport.by == TransportKind::Tma && !copy.gathers() &&
          getBulkRegion(copy.getSource(), copy.getIndices(),
                        copy.getDestination().getType().getShape()));
}

static std::pair<Operation *, Operation *>
getReaderSpan(const StageFill &fill) {
  auto [first, last] = getReaderSpan(fill.copies.front());
  for (CopyOp copy : fill.copies) {
    auto [from, to] = getReaderSpan(copy);
    first = from->isBeforeInBlock(first) ? from : first;
    last = last->isBeforeInBlock(to) ? to : last;
  }
  return {first, last};
}

/// Brings the copies together just before their first reader, so that producers
/// and consumers take the rings in one order.
static LogicalResult gatherCopies(const StageFill &fill) {
  Operation *anchor = getReaderSpan(fill).first;
  for (CopyOp copy : fill.copies) {
    std::optional<SmallVector<Operation *>> ops =
        listOpsToHoist(copy, copy->getOperands().drop_back(), anchor);
    if (!ops || copy == anchor)
      return copy.emitOpError("can't start with the others of its ring; run "
                              "--tile-plan-pipelines again");
    copy.getDestination().getDefiningOp()->moveBefore(anchor);
    for (Operation *op : *ops)
      op->moveBefore(anchor);
  }
  return success();
}

/// Makes the pipe and the staged buffers for the first fill of a ring.
static void createRing(StageFill &fill, RolesOp roles, const Target &target) {
  ImplicitLocOpBuilder builder(fill.copies.front().getLoc(), roles);
  llvm::SmallDenseSet<int64_t> producers;
  int64_t copyThreads = 0;
  bool isMulticast = false;
  int64_t stages = getTransport(fill.copies.front()).stages;
  for (CopyOp copy : fill.copies) {
    Transport transport = getTransport(copy);
    if (int64_t threads = roles.getThreads()[*transport.producer];
        producers.insert(*transport.producer).second && threads > 1)
      copyThreads += threads;
    isMulticast |= transport.multicast;
  }
  fill.pipe = PipeOp::create(builder, builder.getType<PipeType>(), stages,
                             target.subgroupSize, nullptr, producers.size(),
                             copyThreads, isMulticast);
  for (CopyOp copy : fill.copies) {
    fill.buffers.push_back(
        cast<AllocOp>(builder.clone(*copy.getDestination().getDefiningOp())));
    setStageCount(fill.buffers.back(), stages);
  }
}

/// The copies that producers make are about to leave the consumers.
static bool isArithmeticOrCopy(Operation *op) {
  return isa<AllocOp>(op) || getTransport(op).producer ||
         (isMemoryEffectFree(op) &&
          (op->getNumRegions() == 0 || isa<ReduceOp>(op)));
}

/// Puts the readers between a wait for the stage and its release.
static void consumeStage(const StageFill &fill) {
  auto [first, last] = getReaderSpan(fill);
  // A wait ends a basic block. The arithmetic that makes a left operand has to
  // be in its product's, or ptxas can't overlap the two.
  if (auto product = dyn_cast<GroupMmaOp>(first);
      product && !isShared(product.getA().getType()))
    while (first->getPrevNode() && isArithmeticOrCopy(first->getPrevNode()))
      first = first->getPrevNode();
  ImplicitLocOpBuilder builder(fill.copies.back()->getLoc(), first);
  PipeOp pipe = fill.pipe;
  auto wait = PipeWaitOp::create(builder, pipe, /*fence=*/false);
  SmallVector<Operation *> threadReads;
  for (auto [number, buffer] : llvm::enumerate(fill.buffers)) {
    CopyOp copy = fill.copies[number];
    Value own = copy.getDestination();
    Value view = getStage(builder, buffer, wait);
    own.replaceAllUsesExcept(view, copy);
    // wgmma and TMA are ordered with the threads' accesses only by a fence.
    for (Operation *reader : view.getUsers())
      if (isa<GroupMmaOp>(reader) && isFilledBy<CopyOp>(view))
        wait.setFence(true);
      else if (isa<LoadOp>(reader) && isFilledBy<BulkLoadOp>(view))
        threadReads.push_back(reader);
    // racecheck, which users run, takes a lane's arrival to cover only that
    // lane's reads of what `cp.async` wrote.
    if (isFilledBy<CopyOp>(view) &&
        llvm::any_of(view.getUsers(), llvm::IsaPred<LoadOp>))
      pipe.setGroupThreads(1);
  }
  if (isa<GroupMmaOp>(last) && isa_and_present<MmaWaitOp>(last->getNextNode()))
    last = last->getNextNode();
  // The arithmetic of an epilogue then takes each value as it is read.
  while (getTransport(fill.copies.front()).early && last->getNextNode() &&
         !last->getNextNode()->hasTrait<OpTrait::IsTerminator>() &&
         isMemoryEffectFree(last->getNextNode()))
    last = last->getNextNode();
  builder.setInsertionPointAfter(last);
  PipeReleaseOp::create(builder, pipe, 0,
                        !llvm::all_of(threadReads, [&](Operation *read) {
                          return endsInProduct(read, pipe);
                        }));
}

static RolesOp createRoles(KernelOp kernel, ArrayRef<StageFill> fills,
                           const Plan &plan) {
  SmallVector<int32_t> threads;
  for (const StageFill &fill : fills)
    for (CopyOp copy : fill.copies) {
      Transport transport = getTransport(copy);
      threads.resize(std::max<size_t>(threads.size(), *transport.producer + 1),
                     1);
      if (transport.by == TransportKind::CpAsync)
        threads[*transport.producer] =
            static_cast<int32_t>(plan.producerThreads);
    }
  auto builder =
      ImplicitLocOpBuilder::atBlockEnd(kernel.getLoc(), kernel.getBody());
  auto roles = RolesOp::create(builder, plan.producerThreads, threads, nullptr,
                               threads.size());
  if (plan.producerRegisters != 0)
    roles.setRegisters(
        ArrayRef<int32_t>({static_cast<int32_t>(plan.producerRegisters),
                           static_cast<int32_t>(plan.registers)}));
  Block &consumers = roles.getConsumers().emplaceBlock();
  consumers.getOperations().splice(
      consumers.end(), kernel.getBody()->getOperations(),
      kernel.getBody()->begin(), roles->getIterator());
  return roles;
}

static bool fillAlike(const StageFill &a, const StageFill &b) {
  return llvm::equal(a.copies, b.copies, [](CopyOp x, CopyOp y) {
    return x.getDestination().getType() == y.getDestination().getType();
  });
}

static LogicalResult specialize(KernelOp kernel, const Plan &plan,
                                const Target &target) {
  llvm::MapVector<std::pair<Block *, int64_t>, StageFill> byRing;
  WalkResult found = kernel.walk([&](CopyOp copy) -> WalkResult {
    if (!getTransport(copy).producer || copy.getAsync())
      return WalkResult::advance();
    if (!suitsProducer(copy, plan))
      return copy.emitOpError(
          "can't be made by a producer; run --tile-plan again");
    byRing[{copy->getBlock(), getTransport(copy).ring}].copies.push_back(copy);
    return WalkResult::advance();
  });
  if (found.wasInterrupted() || byRing.empty())
    return failure(found.wasInterrupted());
  if (holds<scf::ForallOp, RolesOp>(kernel))
    return emitError(kernel.getLoc(),
                     "the kernel still has its tile space, or has roles "
                     "already; run --tile-walk first");
  SmallVector<StageFill> fills(llvm::make_second_range(byRing));
  DenseMap<int64_t, StageFill *> rings;
  for (StageFill &fill : fills) {
    if (!fillAlike(
            *rings.try_emplace(getTransport(fill.copies.front()).ring, &fill)
                 .first->second,
            fill))
      return fill.copies.front().emitOpError(
          "shares a ring with copies of other shapes; run "
          "--tile-plan-pipelines first");
    if (failed(gatherCopies(fill)))
      return failure();
  }

  RolesOp roles = createRoles(kernel, fills, plan);
  for (StageFill &fill : fills) {
    StageFill *owner = rings.at(getTransport(fill.copies.front()).ring);
    if (owner == &fill)
      createRing(fill, roles, target);
    fill.pipe = owner->pipe;
    fill.buffers = owner->buffers;
  }
  for (unsigned number : llvm::seq(roles.getProducers().size()))
    buildProducer(roles, number, fills, plan);
  llvm::for_each(fills, consumeStage);
  SmallVector<Value> operands;
  for (const StageFill &fill : fills)
    for (CopyOp copy : fill.copies) {
      llvm::append_range(operands, copy->getOperands());
      copy.erase();
    }
  eraseIfDead(operands);
  return success();
}

namespace {
struct SpecializePass : impl::TileSpecializeBase<SpecializePass> {
  void runOnOperation() override {
    KernelOp kernel = getOperation();
    FailureOr<Target> target = getTarget(kernel);
    FailureOr<Plan> plan =
        succeeded(target) ? getPlan(kernel) : FailureOr<Plan>();
    if (failed(plan) || failed(specialize(kernel, *plan, *target)))
      signalPassFailure();
  }
};
} // namespace

} // namespace weft::tile
