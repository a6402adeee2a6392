#include "Compiler/Pipelines.h"

#include "Conversion/ExpandArithmetic/Canonicalizer.h"
#include "Conversion/ExpandArithmetic/ExpandArithmetic.h"
#include "Dialect/Tile/Transforms/Passes.h"

#include "mlir/Transforms/Passes.h"

using namespace mlir;
using namespace weft::tile;

namespace weft {

static void addCleanUp(OpPassManager &kernel) {
  kernel.addPass(createTileFoldArithmetic());
  kernel.addPass(createSoundCanonicalizer());
  kernel.addPass(createCSEPass());
}

void addVariantPasses(OpPassManager &passes, StringRef target) {
  passes.addPass(createTileAttachTarget({.target = target.str()}));
  OpPassManager &kernel = passes.nest<KernelOp>();
  kernel.addPass(createTileContract());
  kernel.addPass(createTileNormalize());
  passes.addPass(createTileLegalizeRanges());
  passes.addPass(createTileLegalizeContiguity());
}

void addSchedulePasses(OpPassManager &passes) {
  OpPassManager &kernel = passes.nest<KernelOp>();
  kernel.addPass(createTileLowerLog());
  kernel.addPass(createTileLegalizeInterleave());
  kernel.addPass(createTileLegalizeStorageFloats());

  kernel.addPass(createTileSimplifyShapes());
  kernel.addPass(createTileUseCooperativeMatrices());
  kernel.addPass(createTileOrientProducts());
  kernel.addPass(createTilePlan());
  kernel.addPass(createTileSplitK());
  kernel.addPass(createTileStreamK());
  kernel.addPass(createTileDelayProducts());
  kernel.addPass(createTileStageTiles());
  kernel.addPass(createTileAssignLayouts());
  kernel.addPass(createTileStageReductions());
  kernel.addPass(createTileStageExchanges());
  kernel.addPass(createTilePeelEdges());
  kernel.addPass(createTileSlice());
  kernel.addPass(createTilePlanPipelines());
  kernel.addPass(createTileWalk());
  kernel.addPass(createTileSpecialize());
  kernel.addPass(createTilePipeline());
  kernel.addPass(createTilePlaceWaits());
  kernel.addPass(createTileDeferResults());
  kernel.addPass(createTileAllocate());
  kernel.addPass(createTileInsertBarriers());
  kernel.addPass(createTileVerifySchedule());
}

void addThreadPasses(OpPassManager &passes) {
  OpPassManager &kernel = passes.nest<KernelOp>();
  kernel.addPass(createTileDistribute());
  kernel.addPass(createCSEPass());
  kernel.addPass(createTileSplitAddresses());
  kernel.addPass(createLoopInvariantCodeMotionPass());
  addCleanUp(kernel);
  kernel.addPass(createTileConvertBitFields());
  kernel.addPass(createTileSimplifyMasks());
  kernel.addPass(createTileBatchReads());
  kernel.addPass(createTileExpandArithmetic());
}

} // namespace weft
