// The extents and strides of arguments, as the host computes them.

#ifndef WEFT_LIB_DIALECT_TILE_ANALYSIS_ARGUMENTS_H
#define WEFT_LIB_DIALECT_TILE_ANALYSIS_ARGUMENTS_H

#include "Bundle/Expr.h"
#include "weft/Dialect/Tile/IR/PortableOps.h"

namespace weft::tile {

/// Of one axis of the array behind `argument`. Strides are in its elements.
Expr getAxisExtent(mlir::BlockArgument argument, unsigned axis);
Expr getAxisStride(mlir::BlockArgument argument, unsigned axis);

/// Elements from the start of the binding to the first.
Expr getBindingOffset(mlir::BlockArgument argument);

/// Retypes `argument` as a dense, 16-byte aligned array of these extents. Its
/// users are the caller's to fix.
void setDenseType(mlir::BlockArgument argument, mlir::Type element,
                  llvm::ArrayRef<Expr> extents);

/// Appends an argument that the runtime provides for each call.
mlir::BlockArgument addWorkspace(KernelOp kernel, mlir::Type element,
                                 llvm::ArrayRef<Expr> extents, bool zeroed);

} // namespace weft::tile

#endif // WEFT_LIB_DIALECT_TILE_ANALYSIS_ARGUMENTS_H
