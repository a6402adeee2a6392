#include "Dialect/Tile/IR/Verifiers.h"

#include "weft/Dialect/Tile/IR/TileDialect.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace weft::tile {

LogicalResult verifyPart(Operation *op, ShapedType whole, ValueRange indices,
                         Type part) {
  StringRef noun = isa<MemRefType>(whole) ? "memref" : "tile";
  if (llvm::size(indices) != whole.getRank())
    return op->emitOpError() << "has " << indices.size() << " indices for a "
                             << noun << " of rank " << whole.getRank();
  if (getShapeOf(part).size() > indices.size())
    return op->emitOpError()
           << "has a tile of rank " << getShapeOf(part).size() << " in a "
           << noun << " of rank " << whole.getRank();
  if (getElementTypeOrSelf(part) != whole.getElementType())
    return op->emitOpError()
           << "has a tile of " << getElementTypeOrSelf(part) << " in a " << noun
           << " of " << whole.getElementType()
           << "; loads and stores never convert, so use an 'arith' cast";
  return success();
}

LogicalResult verifyBroadcast(Operation *op, StringRef role, Type source,
                              Type result) {
  ArrayRef<int64_t> from = getShapeOf(source);
  ArrayRef<int64_t> to = getShapeOf(result);
  if (from.size() <= to.size() &&
      llvm::all_of_zip(from, to.take_back(from.size()),
                       [](int64_t part, int64_t whole) {
                         return part > 0 && whole % part == 0;
                       }))
    return success();
  return op->emitOpError() << "can't broadcast " << role << " of shape ["
                           << from << "] to [" << to
                           << "]; counting from the last, each extent must "
                              "divide the result's";
}

LogicalResult verifyDimension(Operation *op, uint32_t dim, ShapedType tile) {
  if (dim >= tile.getRank())
    return op->emitOpError()
           << "works along dimension " << static_cast<int32_t>(dim)
           << ", but the tile has rank " << tile.getRank();
  return success();
}

} // namespace weft::tile
