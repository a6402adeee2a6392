#include "Dialect/Tile/Transforms/Passes.h"

using namespace mlir;

namespace weft::tile {

#define GEN_PASS_DEF_TILEPEELEDGES
#include "Dialect/Tile/Transforms/Passes.h.inc"

namespace {
struct PeelEdgesPass : impl::TilePeelEdgesBase<PeelEdgesPass> {
  void runOnOperation() override {}
};
} // namespace

} // namespace weft::tile
