#include "weft/Dialect/Tile/IR/ThreadOps.h"

#include "mlir/IR/Builders.h"

using namespace mlir;
using namespace weft::tile;

#define GET_OP_CLASSES
#include "weft/Dialect/Tile/IR/ThreadOps.cpp.inc"

void TileDialect::registerThreadOps() {
  addOperations<
#define GET_OP_LIST
#include "weft/Dialect/Tile/IR/ThreadOps.cpp.inc"
      >();
}
