#include "Dialect/Tile/Transforms/Distribute/Distributor.h"

using namespace mlir;

namespace weft::tile {

LogicalResult distribute(Distributor &state, BitcastOp op) {
  return emitMismatch(op);
}

bool convertPacked(Distributor &state, Operation *op) { return false; }

} // namespace weft::tile
