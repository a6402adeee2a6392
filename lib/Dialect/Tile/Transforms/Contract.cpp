#include "Dialect/Tile/Transforms/Passes.h"

using namespace mlir;

namespace weft::tile {

#define GEN_PASS_DEF_TILECONTRACT
#include "Dialect/Tile/Transforms/Passes.h.inc"

namespace {
struct ContractPass : impl::TileContractBase<ContractPass> {
  void runOnOperation() override {}
};
} // namespace

} // namespace weft::tile
