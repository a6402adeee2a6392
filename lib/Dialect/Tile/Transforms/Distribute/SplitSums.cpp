#include "Dialect/Tile/Transforms/Distribute/SplitSums.h"

#include "Dialect/Tile/Analysis/SharedLayout.h"
#include "Dialect/Tile/Analysis/SplitSums.h"
#include "weft/Dialect/Tile/IR/ThreadOps.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;

namespace weft::tile {

constexpr int64_t kWordBytes = 4;
/// Reads of other blocks that a thread has in flight.
constexpr int64_t kReadsInFlight = 16;

LogicalResult distribute(Distributor &state, PartialSumsOp op) {
  if (separateParts(state.getDistributionOf(op.getSource()), op.getPlan()) !=
      state.getDistributionOf(op))
    return emitMismatch(op);
  Elements elements = state.getElements(op.getSource());
  state.lowered[op] = elements;
  return success();
}

namespace {
/// Each thread's values lie in runs, next to those of its neighbours.
class ClusterSummer {
public:
  ClusterSummer(Distributor &state, ClusterSumOp op)
      : state(state), builder(state.builder), op(op),
        own(state.getElements(op.getSource())),
        width(std::gcd(llvm::size(own), kVectorBytes / kWordBytes)) {}

  Elements run();

private:
  Value getAddress(int64_t run) {
    return ((state.getThreadId() + run * state.threads) * (width * kWordBytes))
        .asI32(builder);
  }
  Ints listWantedRuns();
  Elements addBlock(const Int &block, ArrayRef<Int> wanted, Elements sums);

  Distributor &state;
  ImplicitLocOpBuilder &builder;
  ClusterSumOp op;
  Elements own;
  int64_t width;
};
} // namespace

Ints ClusterSummer::listWantedRuns() {
  Distribution distribution = state.getDistributionOf(op);
  Int row = state.getCoord(distribution, state.getThreadId())[0] -
            state.getInt(op.getFirst()).toI32();
  Int rows = state.getInt(op.getRows()).toI32();
  Ints wanted(own.size() / width);
  for (int64_t value : llvm::seq(llvm::size(own)))
    wanted[value / width] =
        wanted[value / width] |
        lessUnsigned(row + distribution.valueCoord(value)[0], rows);
  return wanted;
}

Elements ClusterSummer::addBlock(const Int &block, ArrayRef<Int> wanted,
                                 Elements sums) {
  Int exists = less(block, state.getInt(op.getBlocks()).toI32());
  Type element = own.front().getType();
  for (auto [run, isWanted] : llvm::enumerate(wanted)) {
    Value bits = ClusterReadOp::create(
        builder, getBitsType(builder, width * kWordBytes),
        state.getScalar(op.getBuffer()), getAddress(static_cast<int64_t>(run)),
        block.asI32(builder),
        both(exists, isWanted).as(builder, builder.getI1Type()));
    for (auto [sum, part] : llvm::zip(llvm::drop_begin(sums, run * width),
                                      fromBits(builder, bits, element)))
      sum = isa<FloatType>(element)
                ? arith::AddFOp::create(builder, sum, part).getResult()
                : arith::AddIOp::create(builder, sum, part).getResult();
  }
  return sums;
}

Elements ClusterSummer::run() {
  Int blocks = state.getInt(op.getBlocks()).toI32();
  auto branch =
      scf::IfOp::create(builder, ValueRange(own).getTypes(),
                        less(1, blocks).as(builder, builder.getI1Type()),
                        /*withElseRegion=*/true);
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToStart(branch.elseBlock());
  scf::YieldOp::create(builder, own);

  builder.setInsertionPointToStart(branch.thenBlock());
  int64_t runs = llvm::size(own) / width;
  for (int64_t run : llvm::seq(runs))
    WriteOp::create(builder,
                    toBits(builder, ArrayRef(own).slice(run * width, width)),
                    state.getScalar(op.getBuffer()), getAddress(run), nullptr);
  ClusterArriveOp::create(builder);
  Ints wanted = listWantedRuns();
  ClusterWaitOp::create(builder);

  int64_t together = std::clamp<int64_t>(kReadsInFlight / runs, 1,
                                         state.target.maxClusterBlocks);
  Value zero = Int(0).asI32(builder);
  Elements zeros(own.size(), makeZero(builder, own.front().getType()));
  Value end = blocks.asI32(builder);
  auto loop = scf::ForOp::create(builder, zero, end,
                                 Int(together).asI32(builder), zeros);
  builder.setInsertionPointToStart(loop.getBody());
  Elements sums(loop.getRegionIterArgs());
  for (int64_t ahead : llvm::seq(together))
    sums = addBlock(Int(builder, loop.getInductionVar()) + ahead, wanted, sums);
  scf::YieldOp::create(builder, sums);

  // A block's buffer must outlast the others' reads of it.
  builder.setInsertionPointAfter(loop);
  ClusterArriveOp::create(builder);
  ClusterWaitOp::create(builder);
  scf::YieldOp::create(builder, loop.getResults());
  return branch.getResults();
}

LogicalResult distribute(Distributor &state, ClusterSumOp op) {
  AllocOp buffer = getBuffer(op.getBuffer());
  Type element = op.getType().getElementType();
  if (!buffer || state.target.maxClusterBlocks == 1 ||
      !(element.isF32() || element.isInteger(32)) ||
      getStageBytes(buffer) <
          state.getDistributionOf(op).valueCount() * state.threads * kWordBytes)
    return op.emitOpError("needs a target with clusters, 32-bit elements, and "
                          "a buffer that holds them all");
  Elements sums = ClusterSummer(state, op).run();
  state.lowered[op] = sums;
  return success();
}

} // namespace weft::tile
