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

static int getLoopDepth(Block *block) {
  Operation *parent = block->getParentOp();
  return isa<KernelOp>(parent) ? 0
                               : getLoopDepth(parent->getBlock()) +
                                     (isa<scf::ForOp>(parent) ? 1 : 0);
}

/// For blocks that load alike. A producer's stages last for the whole kernel.
static bool canShareStages(Block *a, Block *b, const Target &target) {
  return !target.bulkCopies || (getLoopDepth(a) == getLoopDepth(b) &&
                                !a->getParent()->isAncestor(b->getParent()) &&
                                !b->getParent()->isAncestor(a->getParent()));
}

StagingSize estimateStaging(ArrayRef<MmaOp> products, const Target &target) {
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
  StagingSize size{.wholeBytes =
                       countBytes(ValueRange(whole.getArrayRef()).getTypes())};
  for (auto &entry : leaves)
    if (std::none_of(&leaves.front(), &entry, [&](const auto &earlier) {
          return earlier.second == entry.second &&
                 canShareStages(earlier.first, entry.first, target);
        }))
      size.stageBytes += countBytes(entry.second);
  return size;
}

int64_t estimateStagingPeak(KernelOp kernel, ArrayRef<MmaOp> products) {
  DenseMap<Value, Operation *> lastReaders;
  for (MmaOp mma : products)
    visitBuffers(mma, [&](Value tile, bool) {
      lastReaders[tile] = tile.getParentBlock()->findAncestorOpInBlock(*mma);
    });
  DenseMap<Operation *, int64_t> freed;
  for (auto [tile, reader] : lastReaders)
    freed[reader] += getBufferBytes(tile.getType());
  int64_t live = 0;
  int64_t peak = 0;
  auto define = [&](ValueRange values) {
    for (Value value : values)
      if (lastReaders.contains(value))
        live += getBufferBytes(value.getType());
    peak = std::max(peak, live);
  };
  kernel.walk([&](Operation *op) {
    if (!op->getPrevNode() && op != kernel)
      define(op->getBlock()->getArguments());
    live -= freed.lookup(op);
    define(op->getResults());
  });
  return peak;
}

} // namespace weft::tile
