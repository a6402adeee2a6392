#include "Dialect/Tile/Transforms/Distribute/Distributor.h"

using namespace mlir;

namespace weft::tile {

LogicalResult distribute(Distributor &state, GatherOp op) {
  return emitMismatch(op);
}

LogicalResult distribute(Distributor &state, ScatterOp op) {
  return emitMismatch(op);
}

LogicalResult distribute(Distributor &state, AtomicOp op) {
  return emitMismatch(op);
}

} // namespace weft::tile
