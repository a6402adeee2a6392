#include "Dialect/Tile/Transforms/Passes.h"

using namespace mlir;

namespace weft::tile {

#define GEN_PASS_DEF_TILELEGALIZEINTERLEAVE
#include "Dialect/Tile/Transforms/Passes.h.inc"

namespace {
struct LegalizeInterleavePass
    : impl::TileLegalizeInterleaveBase<LegalizeInterleavePass> {
  void runOnOperation() override {}
};
} // namespace

} // namespace weft::tile
