// Checks that several ops' verifiers share.

#ifndef WEFT_LIB_DIALECT_TILE_IR_VERIFIERS_H
#define WEFT_LIB_DIALECT_TILE_IR_VERIFIERS_H

#include "mlir/IR/Operation.h"

namespace weft::tile {

/// That `part`, a tile or a scalar, can lie at `indices` in a memref or a tile.
mlir::LogicalResult verifyPart(mlir::Operation *op, mlir::ShapedType whole,
                               mlir::ValueRange indices, mlir::Type part);

mlir::LogicalResult verifyBroadcast(mlir::Operation *op, llvm::StringRef role,
                                    mlir::Type source, mlir::Type result);

mlir::LogicalResult verifyDimension(mlir::Operation *op, uint32_t dim,
                                    mlir::ShapedType tile);

} // namespace weft::tile

#endif // WEFT_LIB_DIALECT_TILE_IR_VERIFIERS_H
