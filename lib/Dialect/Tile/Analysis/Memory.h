// What a memref refers to, who accesses it, and what is known of its strides.

#ifndef WEFT_LIB_DIALECT_TILE_ANALYSIS_MEMORY_H
#define WEFT_LIB_DIALECT_TILE_ANALYSIS_MEMORY_H

#include "Bundle/Expr.h"
#include "Dialect/Tile/IR/Annotations.h"
#include "weft/Dialect/Tile/IR/ScheduledOps.h"

namespace weft::tile {

/// The kernel argument or `tile.alloc` that `memory` is a view of.
mlir::Value getRoot(mlir::Value memory);

/// For each dimension of `memory`, the root's.
llvm::SmallVector<int64_t> getRootDims(mlir::Value memory);

/// The roots that may be the same memory as `root`, itself among them.
llvm::SmallVector<mlir::Value> getAliases(mlir::Value root);

struct Access {
  mlir::Operation *op;
  mlir::Value root;
  bool writes;
};

/// The reads and writes in `scope` and its regions, in order.
llvm::SmallVector<Access> getAccesses(mlir::Operation *scope);

/// What a `tile.load` and a `tile.store` have in common.
struct TileTransfer {
  mlir::Value tile;
  mlir::Value memory;
  mlir::ValueRange indices;
};

std::optional<TileTransfer> asTransfer(mlir::Operation *op);

/// Whether constants show that all of the tile is inside the memref.
bool liesInside(const TileTransfer &transfer);

/// Whether anything in the kernel may write `root`.
bool isWritten(mlir::Value root);

/// One mode of a dimension. Either number may be dynamic.
struct ArrayMode {
  int64_t size;
  int64_t stride;
  /// The axis of the caller's array that it is.
  unsigned axis;
};

/// The modes of a root's dimension, the fastest first.
llvm::SmallVector<ArrayMode> getArrayModes(mlir::MemRefType root, int64_t dim);

/// The dimension that `kAlignmentAttr` speaks of: the last with a stride of 1.
std::optional<int64_t> getUnitStrideDim(mlir::MemRefType root);

Expr getExtentExpr(mlir::BlockArgument argument, int64_t dim);

/// Bytes that an element of a tile or memref takes in memory.
int64_t getElementBytes(mlir::Type type);

/// How an access to an argument may be widened.
struct Contiguity {
  /// The tile's dimension that is contiguous, or else most likely to be.
  int dim;
  /// Aligned runs of this many elements along it are contiguous, aligned in
  /// memory, and wholly inside or outside the memref.
  int64_t width;
  /// Why the runs are no longer.
  llvm::StringRef limit;
  /// What the kernel's author can do about that.
  llvm::StringRef remedy = "access a tile of whole bytes";
};

/// For a tile of `shape` at `indices` in a view of an argument.
Contiguity getContiguity(mlir::Value memory, mlir::ValueRange indices,
                         llvm::ArrayRef<int64_t> shape);

} // namespace weft::tile

#endif // WEFT_LIB_DIALECT_TILE_ANALYSIS_MEMORY_H
