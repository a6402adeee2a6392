#include "weft/Dialect/Tile/IR/TileDialect.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using namespace weft::tile;

#include "weft/Dialect/Tile/IR/TileDialect.cpp.inc"

void TileDialect::initialize() {
  registerAttributesAndTypes();
  registerBytecodeVersions();
  registerPortableOps();
  registerProgramOps();
  registerScheduledOps();
  registerCooperativeOps();
  registerThreadOps();
}

Operation *TileDialect::materializeConstant(OpBuilder &builder, Attribute value,
                                            Type type, Location loc) {
  return arith::ConstantOp::materialize(builder, value, type, loc);
}

bool weft::tile::isShared(Type type) {
  auto memory = dyn_cast<MemRefType>(type);
  return memory && isa_and_present<SharedAttr>(memory.getMemorySpace());
}

ArrayRef<int64_t> weft::tile::getShapeOf(Type type) {
  auto shaped = dyn_cast<ShapedType>(type);
  return shaped ? shaped.getShape() : ArrayRef<int64_t>();
}
