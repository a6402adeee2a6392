#include "Dialect/Tile/Transforms/StagingSize.h"

#include "Dialect/Tile/Analysis/Memory.h"
#include "Dialect/Tile/Transforms/Staging.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;

namespace weft::tile {

int64_t getTileBytes(Type tile) {
  return cast<ShapedType>(tile).getNumElements() * getElementBytes(tile);
}

static int64_t getBufferBytes(Type tile) {
  constexpr int64_t kStageAlignment = 1024;
  return llvm::alignTo(getTileBytes(tile), kStageAlignment);
}

/// Visits each tile that would get a buffer for `mma`, and says if it is staged
/// whole.
static void visitBuffers(MmaOp mma, function_ref<void(Value, bool)> visit) {
  for (Value tile : {mma.getA(), mma.getB()}) {
    SmallVector<LoadOp> loads = listLeaves(tile);
    for (LoadOp load : loads)
      visit(load, false);
    if (isa_and_present<LoadOp, GatherOp>(tile.getDefiningOp())
            ? loads.empty()
            : tile == mma.getB())
      visit(tile, true);
  }
}

StagingSize estimateStaging(ArrayRef<MmaOp> products) {
  llvm::MapVector<Block *, SmallVector<Type>> leaves;
  llvm::SetVector<Value> whole;
  for (MmaOp mma : products)
    visitBuffers(mma, [&](Value tile, bool isWhole) {
      if (isWhole)
        whole.insert(tile);
      else
        leaves[mma->getBlock()].push_back(tile.getType());
    });
  auto countBytes = [](TypeRange tiles) {
    return llvm::sum_of(llvm::map_range(tiles, getBufferBytes), int64_t{0});
  };
  // Loops that load alike share their stages.
  llvm::DenseSet<ArrayRef<Type>> distinct(llvm::from_range,
                                          llvm::make_second_range(leaves));
  return {llvm::sum_of(llvm::map_range(distinct, countBytes), int64_t{0}),
          countBytes(ValueRange(whole.getArrayRef()).getTypes())};
}

std::optional<int64_t> estimateStagingPeak(KernelOp kernel,
                                           ArrayRef<MmaOp> products) {
  DenseMap<Value, MmaOp> lastReaders;
  for (MmaOp mma : products) {
    if (mma->getParentOfType<scf::ForOp>() ||
        mma->getParentOfType<scf::WhileOp>())
      return std::nullopt;
    visitBuffers(mma, [&](Value tile, bool) { lastReaders[tile] = mma; });
  }
  DenseMap<Operation *, int64_t> freed;
  for (auto [tile, mma] : lastReaders)
    freed[mma] += getBufferBytes(tile.getType());
  int64_t live = 0;
  int64_t peak = 0;
  kernel.walk([&](Operation *op) {
    live -= freed.lookup(op);
    for (Value result : op->getResults())
      if (lastReaders.contains(result))
        live += getBufferBytes(result.getType());
    peak = std::max(peak, live);
  });
  return peak;
}

} // namespace weft::tile
