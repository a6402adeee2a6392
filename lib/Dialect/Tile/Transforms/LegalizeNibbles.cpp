#include "Dialect/Tile/Transforms/Passes.h"

using namespace mlir;

namespace weft::tile {

#define GEN_PASS_DEF_TILELEGALIZENIBBLES
#include "Dialect/Tile/Transforms/Passes.h.inc"

namespace {
struct LegalizeNibblesPass
    : impl::TileLegalizeNibblesBase<LegalizeNibblesPass> {
  void runOnOperation() override {}
};
} // namespace

} // namespace weft::tile
