// Which transfers the copy engine can do, and how it cuts them up.

#ifndef WEFT_LIB_DIALECT_TILE_ANALYSIS_BULKCOPIES_H
#define WEFT_LIB_DIALECT_TILE_ANALYSIS_BULKCOPIES_H

#include "Bundle/Bundle.h"
#include "Target/Target.h"
#include "weft/Dialect/Tile/IR/ScheduledOps.h"

namespace weft::tile {

/// Extents stay under this, so that clamping a coordinate to it loses nothing.
inline constexpr int64_t kMaxBulkExtent = int64_t{1} << 30;
inline constexpr int64_t kMaxBulkRank = 5;

/// Registers are traded by groups of four warps, so a producer takes a whole
/// one.
inline constexpr int64_t kProducerThreads = 128;

/// Whether the engine moves a tile of `shape` in swizzled panels. It moves any
/// other as one row-major box.
bool fitsPanels(llvm::ArrayRef<int64_t> shape, int64_t contiguousDim);

/// A tile's place in the argument beneath its views.
struct BulkRegion {
  mlir::Value array;
  llvm::SmallVector<mlir::Value> indices;
  /// For each dimension of the tile, the array's.
  llvm::SmallVector<int64_t> dims;
};

/// Nothing unless a tensor map can describe the transfer. It clips only at the
/// argument's edges, so views may select and transpose but not narrow.
std::optional<BulkRegion> getBulkRegion(mlir::Value memory,
                                        mlir::ValueRange indices,
                                        llvm::ArrayRef<int64_t> shape);

/// The scalar values and the ops that a producer must repeat to reach some ops.
struct ScalarSlice {
  llvm::DenseSet<mlir::Value> values;
  llvm::DenseSet<mlir::Operation *> ops;

  /// Adds the control flow around `op`, and `operands`. Fails if they depend on
  /// a tile or on memory that the kernel writes.
  mlir::LogicalResult add(mlir::Operation *op, mlir::ValueRange operands);
};

/// The copies that a producer should hand to the copy engine.
llvm::SmallVector<CopyOp> getBulkLoads(KernelOp kernel, const Target &target);

struct BulkBoxes {
  TensorMapParameter map;
  /// For each dimension of the map, the array's.
  llvm::SmallVector<int64_t> arrayDims;

  struct Box {
    /// Added to the op's indices.
    Coord offsets;
    int64_t sharedBytes;
  };
  std::vector<Box> boxes;
};

/// For a `tile.bulk_load` or `tile.bulk_store`; reports one that the engine
/// can't do.
mlir::FailureOr<BulkBoxes> getBulkBoxes(mlir::Operation *op);

} // namespace weft::tile

#endif // WEFT_LIB_DIALECT_TILE_ANALYSIS_BULKCOPIES_H
