#include "Dialect/Tile/Transforms/Passes.h"

using namespace mlir;

namespace weft::tile {

#define GEN_PASS_DEF_TILESIMPLIFYSHAPES
#include "Dialect/Tile/Transforms/Passes.h.inc"

namespace {
struct SimplifyShapesPass : impl::TileSimplifyShapesBase<SimplifyShapesPass> {
  void runOnOperation() override {}
};
} // namespace

} // namespace weft::tile
