#include "Dialect/Tile/Transforms/Passes.h"

using namespace mlir;

namespace weft::tile {

#define GEN_PASS_DEF_TILEBATCHREADS
#include "Dialect/Tile/Transforms/Passes.h.inc"

namespace {
struct BatchReadsPass : impl::TileBatchReadsBase<BatchReadsPass> {
  void runOnOperation() override {}
};
} // namespace

} // namespace weft::tile
