#include "Dialect/Tile/Transforms/Passes.h"

using namespace mlir;

namespace weft::tile {

#define GEN_PASS_DEF_TILELOWERLOG
#include "Dialect/Tile/Transforms/Passes.h.inc"

namespace {
struct LowerLogPass : impl::TileLowerLogBase<LowerLogPass> {
  void runOnOperation() override {}
};
} // namespace

} // namespace weft::tile
