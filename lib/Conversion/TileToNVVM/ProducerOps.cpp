// Warp roles, the mbarrier rings between them, and TMA.

#include "Conversion/TileToNVVM/KernelLowering.h"
#include "Dialect/Tile/Analysis/BulkCopies.h"
#include "Dialect/Tile/Analysis/Distributions.h"
#include "Dialect/Tile/Analysis/Resources.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;

namespace weft::tile {

constexpr int64_t kWarpThreads = 32;
constexpr int64_t kBarrierBytes = 8;

/// An election shows ptxas that the thread is alone, so that TMA needs no loop
/// over lanes.
static void whenElected(KernelLowering &state, function_ref<void()> body) {
  state.when(state.getInt(NVVM::ElectSyncOp::create(
                 state.builder, state.builder.getI1Type(), Value())),
             body);
}

/// Builds `body` for one thread of the producer that `op` is in.
static void issueOnce(KernelLowering &state, Operation *op,
                      function_ref<void()> body) {
  if (Value isLeadWarp = state.leadWarps.lookup(op))
    state.when(state.getInt(isLeadWarp), [&] { whenElected(state, body); });
  else
    body();
}

/// The block's number in its cluster.
static Int getRank(KernelLowering &state) {
  return state.getInt(
      NVVM::ClusterId::create(state.builder, state.builder.getI32Type()));
}

static Int getWarpgroup(KernelLowering &state) {
  return state.getThreadId() / kWarpgroupThreads;
}

/// Each warpgroup waits for its turn at a barrier of its own, at which the one
/// before it arrives. Barriers 0 and 1 are the block's and the consumers'.
static void emitTurnBarrier(KernelLowering &state, StringRef action,
                            const Int &group) {
  state.emitAsm(
      ("bar." + action + " $0, " + Twine(2 * kWarpgroupThreads) + ";").str(),
      "r,~{memory}", {}, (group + 2).asI32(state.builder));
}

LogicalResult lower(KernelLowering &state, AwaitTurnOp) {
  emitTurnBarrier(state, "sync", getWarpgroup(state));
  return success();
}

LogicalResult lower(KernelLowering &state, PassTurnOp) {
  emitTurnBarrier(state, "arrive",
                  (getWarpgroup(state) + 1) %
                      (state.tileThreads / kWarpgroupThreads));
  return success();
}

static void moveHere(ImplicitLocOpBuilder &builder, Region &role) {
  builder.getInsertionBlock()->getOperations().splice(
      builder.getInsertionPoint(), role.front().getOperations());
}

/// For the threads of the producer's own warps.
static void runProducer(KernelLowering &state, Region &role, int64_t threads,
                        const Int &isLeadWarp) {
  // A descriptor's first use would otherwise wait for memory.
  llvm::SetVector<Value> maps;
  role.walk([&](BulkLoadOp load) { maps.insert(state.getParameter(load)); });
  auto run = [&] {
    for (Value map : maps)
      state.emitAsm("prefetch.tensormap [$0];", "l", {}, map);
    moveHere(state.builder, role);
  };
  if (threads == 1)
    return whenElected(state, run);
  role.walk([&](Operation *op) {
    if (isa<PipeAcquireOp, BulkLoadOp>(op))
      state.leadWarps[op] = isLeadWarp.asMask(state.builder);
  });
  run();
  state.emitAsm("cp.async.wait_all;", "~{memory}", {}, {});
}

LogicalResult lower(KernelLowering &state, RolesOp op) {
  ImplicitLocOpBuilder &builder = state.builder;
  if (failed(openCluster(state)))
    return failure();

  // The producers come last, so that consumers count from 0. The
  // shuffle shows ptxas that warps don't diverge here.
  Value warp = NVVM::ShflOp::create(
      builder, builder.getI32Type(), state.getI32(-1),
      (state.getThreadId() / kWarpThreads).asI32(builder), state.getI32(0),
      state.getI32(kWarpThreads - 1), NVVM::ShflKind::idx, nullptr);
  Value isConsumer = less(state.getInt(warp), state.tileThreads / kWarpThreads)
                         .asMask(builder);
  auto branch = scf::IfOp::create(builder, isConsumer, /*withElseRegion=*/true);
  std::optional<ArrayRef<int32_t>> registers = op.getRegisters();

  builder.setInsertionPointToStart(branch.thenBlock());
  if (registers)
    NVVM::SetMaxRegisterOp::create(builder, registers->back(),
                                   NVVM::SetMaxRegisterAction::increase);
  // The last warpgroup gives the first its first turn, and the first takes up
  // the one that is left over.
  bool takesTurns = holds<AwaitTurnOp>(op);
  if (takesTurns)
    state.when(
        equal(getWarpgroup(state), state.tileThreads / kWarpgroupThreads - 1),
        [&] { emitTurnBarrier(state, "arrive", 0); });
  moveHere(builder, op.getConsumers());
  if (takesTurns)
    state.when(equal(getWarpgroup(state), 0),
               [&] { emitTurnBarrier(state, "sync", 0); });

  builder.setInsertionPointToStart(branch.elseBlock());
  if (registers)
    NVVM::SetMaxRegisterOp::create(builder, registers->front(),
                                   NVVM::SetMaxRegisterAction::decrease);
  auto getFirstWarp = [&](unsigned number) {
    return (state.tileThreads + op.getFirstThread(number, kWarpThreads)) /
           kWarpThreads;
  };
  for (auto [number, role] : llvm::enumerate(op.getProducers())) {
    Value isOwn =
        less(state.getInt(warp), getFirstWarp(number + 1)).asMask(builder);
    auto choice = scf::IfOp::create(builder, isOwn, /*withElseRegion=*/true);
    builder.setInsertionPointToStart(choice.thenBlock());
    runProducer(state, role, op.getThreads()[number],
                equal(state.getInt(warp), getFirstWarp(number)));
    builder.setInsertionPointToStart(choice.elseBlock());
  }
  return success();
}

namespace {
/// A pipe has a "full" barrier for each stage, and then an "empty" one for
/// each.
class Ring {
public:
  Ring(KernelLowering &state, Value pipe)
      : state(state), stages(pipe.getDefiningOp<PipeOp>().getStages()),
        barriers(state.pointers.at(pipe)), cursor(state.cursors.at(pipe)) {}

  Value getFull(const Int &stage) {
    return state.advance(barriers, stage * kBarrierBytes);
  }
  Value getEmpty(const Int &stage) { return getFull(stage + stages); }

  Int read(Value variable) {
    return state.getInt(LLVM::LoadOp::create(
        state.builder, state.builder.getI32Type(), variable));
  }
  void write(Value variable, const Int &value) {
    LLVM::StoreOp::create(state.builder, value.asI32(state.builder), variable);
  }
  Int getNext(const Int &stage) const {
    return select(equal(stage, stages - 1), 0, stage + 1);
  }

  /// Waits for the cursor's stage to be full, or empty, and moves past it.
  Int take(bool full) {
    Int stage = read(cursor.stage);
    Int parity = read(cursor.parity);
    // A new barrier counts as having finished a phase of parity 1, so the
    // producer's first lap doesn't wait.
    Value barrier = full ? getFull(stage) : getEmpty(stage);
    state.awaitPhase(barrier, full ? parity : parity ^ 1);
    write(cursor.stage, getNext(stage));
    write(cursor.parity, select(equal(stage, stages - 1), parity ^ 1, parity));
    return stage;
  }

  KernelLowering &state;
  int64_t stages;
  Value barriers;
  KernelLowering::PipeCursor cursor;
};
} // namespace

LogicalResult lower(KernelLowering &state, PipeOp op) {
  ImplicitLocOpBuilder &builder = state.builder;
  std::optional<uint64_t> offset = op.getOffset();
  int64_t group = op.getGroupThreads();
  if (!offset || (group != 1 && group != kWarpThreads) ||
      op->getParentOp() != state.function)
    return op.emitOpError(
        "must be at top level, allocated, and released by warps or threads");
  state.cursors[op] = {state.makeVariable(), state.makeVariable(),
                       state.makeVariable(), state.makeVariable()};
  state.pointers[op] = state.getSharedPointer(static_cast<int64_t>(*offset));
  Ring ring(state, op);
  // The variables must stay in the entry block to become registers.
  builder.setInsertionPoint(op->getBlock()->getTerminator()->getPrevNode());
  state.when(equal(state.getThreadId(), 0), [&] {
    for (int64_t stage : llvm::seq(ring.stages)) {
      NVVM::MBarrierInitOp::create(
          builder, ring.getFull(stage),
          state.getI32(op.getProducers() + op.getCopyThreads()), nullptr);
      // Another block's consumers always arrive by warps.
      Int others = op.getMulticast() ? state.getClusterBlocks() - 1 : 0;
      NVVM::MBarrierInitOp::create(
          builder, ring.getEmpty(stage),
          (others * (state.tileThreads / kWarpThreads) +
           state.tileThreads / group)
              .asI32(builder),
          nullptr);
    }
  });
  return success();
}

LogicalResult lower(KernelLowering &state, PipeAcquireOp op) {
  Ring ring(state, op.getPipe());
  Int stage = ring.take(/*full=*/false);
  issueOnce(state, op, [&] {
    NVVM::MBarrierArriveExpectTxOp::create(
        state.builder, Type(), ring.getFull(stage), state.getI32(op.getBytes()),
        NVVM::MemScopeKind::CTA, /*relaxed=*/false, nullptr);
  });
  op.replaceAllUsesWith(stage.asIndex(state.builder));
  return success();
}

LogicalResult lower(KernelLowering &state, PipeCommitOp op) {
  // With `noinc`, the arrival is one of those that the barrier expects.
  NVVM::CpAsyncMBarrierArriveOp::create(
      state.builder,
      Ring(state, op.getPipe()).getFull(state.getInt(op.getStage()).toI32()),
      /*noinc=*/true);
  return success();
}

LogicalResult lower(KernelLowering &state, PipeWaitOp op) {
  Ring ring(state, op.getPipe());
  op.replaceAllUsesWith(ring.take(/*full=*/true).asIndex(state.builder));
  ring.write(ring.cursor.held, ring.read(ring.cursor.held) + 1);
  if (op.getFence())
    state.fenceAsyncProxy();
  return success();
}

LogicalResult lower(KernelLowering &state, PipeReleaseOp op) {
  ImplicitLocOpBuilder &builder = state.builder;
  Ring ring(state, op.getPipe());
  Int held = ring.read(ring.cursor.held);
  Int oldest = ring.read(ring.cursor.oldest);
  Int releases = less(op.getKeep(), held);
  if (op.getFence())
    state.fenceAsyncProxy();
  // One lane may speak for the warp, once all its lanes have read the stage.
  NVVM::SyncWarpOp::create(builder, state.getI32(-1));
  Int lane = state.getThreadId() % kWarpThreads;
  Value empty = ring.getEmpty(oldest);
  auto arriveAt = [&](const Int &block, const Int &speaks) {
    state.emitAsm("@$1 mbarrier.arrive.shared::cluster.b64 _, [$0];",
                  "r,b,~{memory}", {},
                  {state.mapToBlock(empty, block),
                   both(releases, speaks).asMask(builder)});
  };
  auto pipe = op.getPipe().getDefiningOp<PipeOp>();
  bool isByWarps = pipe.getGroupThreads() == kWarpThreads;
  if (pipe.getMulticast() && isByWarps)
    arriveAt(lane & 1, less(lane, state.getClusterBlocks()));
  else
    state.emitAsm(
        "@$1 mbarrier.arrive.shared::cta.b64 _, [$0];", "l,b,~{memory}", {},
        {empty,
         both(releases, isByWarps ? equal(lane, 0) : 1).asMask(builder)});
  if (pipe.getMulticast() && !isByWarps) {
    Int isPaired = less(1, state.getClusterBlocks());
    arriveAt(getRank(state) ^ 1, both(equal(lane, 0), isPaired));
  }
  ring.write(ring.cursor.oldest,
             select(releases, ring.getNext(oldest), oldest));
  ring.write(ring.cursor.held, select(releases, held - 1, held));
  return success();
}

/// Calls `issue(shared pointer, coordinates)` for each box of a bulk op.
static LogicalResult forEachBox(KernelLowering &state, Operation *op,
                                Value buffer, ValueRange indices,
                                function_ref<void(Value, ValueRange)> issue) {
  FailureOr<BulkBoxes> bulk = getBulkBoxes(op);
  if (failed(bulk))
    return failure();
  SmallVector<Int> origin = llvm::map_to_vector(indices, [&](Value index) {
    return min(max(state.getInt(index), -kMaxBulkExtent), kMaxBulkExtent)
        .toI32();
  });
  for (const BulkBoxes::Box &box : bulk->boxes)
    issue(state.advance(state.pointers.at(buffer), box.sharedBytes),
          llvm::map_to_vector(bulk->arrayDims, [&](int64_t dim) {
            return (origin[dim] + box.offsets[dim]).asI32(state.builder);
          }));
  return success();
}

LogicalResult lower(KernelLowering &state, BulkLoadOp op) {
  ImplicitLocOpBuilder &builder = state.builder;
  Value barrier =
      Ring(state, op.getPipe()).getFull(state.getInt(op.getStage()).toI32());
  auto fetch = [&](Value shared, ValueRange coordinates, Value receivers) {
    // A block's shared address is also its own address in its cluster.
    auto cluster = LLVM::LLVMPointerType::get(
        op.getContext(),
        static_cast<unsigned>(NVVM::NVVMMemorySpace::SharedCluster));
    NVVM::CpAsyncBulkTensorGlobalToSharedClusterOp::create(
        builder, LLVM::AddrSpaceCastOp::create(builder, cluster, shared),
        state.getParameter(op), coordinates, barrier, ValueRange(), receivers,
        nullptr, NVVM::TMALoadMode::TILE, /*isCTAOnly=*/false, nullptr,
        nullptr);
  };
  int64_t number = 0;
  auto fetchBox = [&](Value shared, ValueRange coordinates) {
    if (!op.getMulticast())
      return fetch(shared, coordinates, nullptr);
    Int isPaired = less(1, state.getClusterBlocks());
    Int rank = getRank(state);
    state.when(isPaired ^ 1, [&] { fetch(shared, coordinates, nullptr); });
    state.when(both(isPaired, equal(rank, number++ % 2)), [&] {
      fetch(shared, coordinates, Int(0b11).as(builder, builder.getI16Type()));
    });
  };
  LogicalResult result = success();
  issueOnce(state, op, [&] {
    result = forEachBox(state, op, op.getBuffer(), op.getIndices(), fetchBox);
  });
  return result;
}

LogicalResult lower(KernelLowering &state, BulkStoreOp op) {
  LogicalResult result = success();
  state.when(equal(state.getThreadId(), 0), [&] {
    result = forEachBox(state, op, op.getBuffer(), op.getIndices(),
                        [&](Value shared, ValueRange coordinates) {
                          NVVM::CpAsyncBulkTensorSharedCTAToGlobalOp::create(
                              state.builder, state.getParameter(op), shared,
                              coordinates, nullptr, NVVM::TMAStoreMode::TILE,
                              nullptr);
                        });
    NVVM::CpAsyncBulkCommitGroupOp::create(state.builder);
  });
  return result;
}

} // namespace weft::tile
