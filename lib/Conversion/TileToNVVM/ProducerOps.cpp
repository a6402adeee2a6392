// Warp roles, the mbarrier rings between them, and TMA.

#include "Conversion/TileToNVVM/KernelLowering.h"
#include "Dialect/Tile/Analysis/BulkCopies.h"
#include "Dialect/Tile/Transforms/Producers.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;

namespace weft::tile {

constexpr int64_t kWarpThreads = 32;
constexpr int64_t kBarrierBytes = 8;

LogicalResult lower(KernelLowering &state, RolesOp op) {
  ImplicitLocOpBuilder &builder = state.builder;
  if (failed(openCluster(state)))
    return failure();

  // The producer's group comes last, so that consumers count from 0. The
  // shuffle shows ptxas that warps don't diverge here.
  Value warp = NVVM::ShflOp::create(
      builder, builder.getI32Type(), state.getI32(-1),
      (state.getThreadId() / kWarpThreads).asI32(builder), state.getI32(0),
      state.getI32(kWarpThreads - 1), NVVM::ShflKind::idx, nullptr);
  Value isConsumer = less(state.getInt(warp), state.tileThreads / kWarpThreads)
                         .asMask(builder);
  auto branch = scf::IfOp::create(builder, isConsumer, /*withElseRegion=*/true);
  auto moveHere = [&](Region &role) {
    builder.getInsertionBlock()->getOperations().splice(
        builder.getInsertionPoint(), role.front().getOperations());
  };
  std::optional<ArrayRef<int32_t>> registers = op.getRegisters();

  builder.setInsertionPointToStart(branch.thenBlock());
  if (registers)
    NVVM::SetMaxRegisterOp::create(builder, registers->back(),
                                   NVVM::SetMaxRegisterAction::increase);
  moveHere(op.getConsumers());

  builder.setInsertionPointToStart(branch.elseBlock());
  if (registers)
    NVVM::SetMaxRegisterOp::create(builder, registers->front(),
                                   NVVM::SetMaxRegisterAction::decrease);
  // Each producer is one lane of a warp. An election shows ptxas that it is
  // alone, so that its copies need no loop over lanes.
  int64_t producers = 1;
  op.getProducer().walk([&](ProducerIdOp id) { producers = id.getCount(); });
  if (producers * kWarpThreads > op.getProducerThreads())
    return op.emitOpError("has fewer warps than producers");
  Value isProducer =
      less(state.getInt(warp), state.tileThreads / kWarpThreads + producers)
          .asMask(builder);
  builder.setInsertionPointToStart(
      scf::IfOp::create(builder, isProducer).thenBlock());
  state.when(state.getInt(NVVM::ElectSyncOp::create(
                 builder, builder.getI1Type(), Value())),
             [&] {
               // A descriptor's first use would otherwise wait for memory.
               llvm::SetVector<Value> maps;
               op.getProducer().walk([&](BulkLoadOp load) {
                 maps.insert(state.getParameter(load));
               });
               for (Value map : maps)
                 state.emitAsm("prefetch.tensormap [$0];", "l", {}, map);
               moveHere(op.getProducer());
             });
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
  if (!offset || op.getGroupThreads() != kWarpThreads ||
      op->getParentOp() != state.function)
    return op.emitOpError(
        "must be at top level, allocated, and released by warps");
  state.cursors[op] = {state.makeVariable(), state.makeVariable(),
                       state.makeVariable(), state.makeVariable()};
  state.pointers[op] = state.getSharedPointer(static_cast<int64_t>(*offset));
  Ring ring(state, op);
  // The variables must stay in the entry block to become registers.
  builder.setInsertionPoint(op->getBlock()->getTerminator()->getPrevNode());
  state.when(equal(state.getThreadId(), 0), [&] {
    for (int64_t stage : llvm::seq(ring.stages)) {
      NVVM::MBarrierInitOp::create(builder, ring.getFull(stage),
                                   state.getI32(op.getProducers()), nullptr);
      NVVM::MBarrierInitOp::create(
          builder, ring.getEmpty(stage),
          ((op.getMulticast() ? state.getClusterBlocks() : 1) *
           (state.tileThreads / kWarpThreads))
              .asI32(builder),
          nullptr);
    }
  });
  return success();
}

LogicalResult lower(KernelLowering &state, PipeAcquireOp op) {
  Ring ring(state, op.getPipe());
  Int stage = ring.take(/*full=*/false);
  NVVM::MBarrierArriveExpectTxOp::create(
      state.builder, Type(), ring.getFull(stage), state.getI32(op.getBytes()),
      NVVM::MemScopeKind::CTA, /*relaxed=*/false, nullptr);
  op.replaceAllUsesWith(stage.asIndex(state.builder));
  return success();
}

LogicalResult lower(KernelLowering &state, PipeWaitOp op) {
  Ring ring(state, op.getPipe());
  op.replaceAllUsesWith(ring.take(/*full=*/true).asIndex(state.builder));
  ring.write(ring.cursor.held, ring.read(ring.cursor.held) + 1);
  return success();
}

LogicalResult lower(KernelLowering &state, PipeReleaseOp op) {
  ImplicitLocOpBuilder &builder = state.builder;
  Ring ring(state, op.getPipe());
  Int held = ring.read(ring.cursor.held);
  Int oldest = ring.read(ring.cursor.oldest);
  Int releases = less(op.getKeep(), held);
  if (op->hasAttr(kFenceAttr))
    NVVM::FenceProxyOp::create(
        builder, NVVM::ProxyKind::async_shared,
        NVVM::SharedSpaceAttr::get(op.getContext(),
                                   NVVM::SharedSpace::shared_cta));
  // One lane speaks for the warp, once all its lanes have read the stage.
  NVVM::SyncWarpOp::create(builder, state.getI32(-1));
  Int lane = state.getThreadId() % kWarpThreads;
  if (op.getPipe().getDefiningOp<PipeOp>().getMulticast())
    state.emitAsm(
        "@$1 mbarrier.arrive.shared::cluster.b64 _, [$0];", "r,b,~{memory}", {},
        {state.mapToBlock(ring.getEmpty(oldest), lane & 1),
         both(releases, less(lane, state.getClusterBlocks())).asMask(builder)});
  else
    state.emitAsm("@$1 mbarrier.arrive.shared::cta.b64 _, [$0];",
                  "l,b,~{memory}", {},
                  {ring.getEmpty(oldest),
                   both(releases, equal(lane, 0)).asMask(builder)});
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
  return forEachBox(
      state, op, op.getBuffer(), op.getIndices(),
      [&](Value shared, ValueRange coordinates) {
        if (!op.getMulticast())
          return fetch(shared, coordinates, nullptr);
        Int isPaired = less(1, state.getClusterBlocks());
        Int rank = state.getInt(
            NVVM::ClusterId::create(builder, builder.getI32Type()));
        state.when(isPaired ^ 1, [&] { fetch(shared, coordinates, nullptr); });
        state.when(both(isPaired, equal(rank, number++ % 2)), [&] {
          fetch(shared, coordinates,
                Int(0b11).as(builder, builder.getI16Type()));
        });
      });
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
