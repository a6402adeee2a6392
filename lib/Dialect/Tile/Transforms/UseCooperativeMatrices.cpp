#include "Dialect/Tile/Transforms/Passes.h"

using namespace mlir;

namespace weft::tile {

#define GEN_PASS_DEF_TILEUSECOOPERATIVEMATRICES
#include "Dialect/Tile/Transforms/Passes.h.inc"

namespace {
struct UseCooperativeMatricesPass
    : impl::TileUseCooperativeMatricesBase<UseCooperativeMatricesPass> {
  void runOnOperation() override {}
};
} // namespace

} // namespace weft::tile
