#include "weft/Dialect/Tile/IR/CooperativeOps.h"

#include "mlir/Dialect/SPIRV/IR/SPIRVTypes.h"
#include "mlir/IR/Builders.h"

using namespace mlir;
using namespace weft::tile;

#define GET_OP_CLASSES
#include "weft/Dialect/Tile/IR/CooperativeOps.cpp.inc"

void TileDialect::registerCooperativeOps() {
  addOperations<
#define GET_OP_LIST
#include "weft/Dialect/Tile/IR/CooperativeOps.cpp.inc"
      >();
}

bool weft::tile::isCooperativeMatrix(Type type) {
  return isa<spirv::CooperativeMatrixType>(type);
}

static LogicalResult verifyTransfer(Operation *op, MemRefType memory,
                                    TypeRange matrices) {
  if (!isShared(memory) || !memory.getElementType().isIntOrFloat())
    return op->emitOpError("takes a buffer of numbers in shared memory");
  for (Type type : matrices)
    if (cast<spirv::CooperativeMatrixType>(type)
            .getElementType()
            .getIntOrFloatBitWidth() != memory.getElementTypeBitWidth())
      return op->emitOpError("moves ")
             << type << ", whose elements are not as wide as the buffer's";
  return success();
}

LogicalResult CooperativeLoadOp::verify() {
  return verifyTransfer(*this, getMemory().getType(), getResult().getType());
}

LogicalResult CooperativeStoreOp::verify() {
  return verifyTransfer(*this, getMemory().getType(), getMatrices().getTypes());
}
