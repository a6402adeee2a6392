#include "Dialect/Tile/Transforms/Occupancy.h"

#include "Dialect/Tile/IR/Annotations.h"

using namespace mlir;

namespace weft::tile {

bool isNarrow(MmaOp mma) {
  constexpr int64_t kNarrowExtent = 64;
  constexpr int64_t kMaxSums = kNarrowExtent * 256;
  return *llvm::min_element(mma.getType().getShape()) <= kNarrowExtent &&
         mma.getType().getNumElements() <= kMaxSums;
}

int64_t getResidentBlocks(KernelOp kernel) {
  auto blocks = kernel->getAttrOfType<IntegerAttr>(kResidentsAttr);
  return blocks ? blocks.getInt() : 1;
}

int64_t getSharedLimit(KernelOp kernel, const Target &target) {
  // The driver keeps this much of each block's share.
  constexpr int64_t kReservedBytes = 1024;
  return (target.maxSharedBytes + kReservedBytes) / getResidentBlocks(kernel) -
         kReservedBytes;
}

SmallVector<int64_t> listStageCounts(KernelOp kernel, int64_t most) {
  if (auto pin = kernel->getAttrOfType<IntegerAttr>(kStagesAttr))
    return {pin.getInt()};
  return llvm::to_vector(llvm::reverse(llvm::seq_inclusive<int64_t>(1, most)));
}

} // namespace weft::tile
