#include "Dialect/Tile/Transforms/Passes.h"

using namespace mlir;

namespace weft::tile {

#define GEN_PASS_DEF_TILESTAGEREDUCTIONS
#include "Dialect/Tile/Transforms/Passes.h.inc"

namespace {
struct StageReductionsPass
    : impl::TileStageReductionsBase<StageReductionsPass> {
  void runOnOperation() override {}
};
} // namespace

} // namespace weft::tile
