// Chooses what each variant of a kernel takes for granted about its arrays.

#ifndef WEFT_LIB_DIALECT_TILE_TRANSFORMS_VARIANTS_H
#define WEFT_LIB_DIALECT_TILE_TRANSFORMS_VARIANTS_H

#include "Target/Target.h"
#include "weft/Dialect/Tile/IR/PortableOps.h"

namespace weft::tile {

/// An array has a stride of 1 along `dim`. Of an interleaved one this says only
/// that a tensor map can describe it.
struct Assumption {
  unsigned argument;
  int64_t dim;
  /// Bytes that divide its address, pitch and row length; 0 for none.
  int64_t alignment;
  /// Its rows have any length.
  bool isFlexible = false;

  /// Whether the stride may also be 0.
  bool mayRepeat() const { return isFlexible && alignment == 0; }
  bool operator==(const Assumption &) const = default;
};
using Assumptions = llvm::SmallVector<Assumption>;

/// At most eight, the fastest first. The last assumes nothing.
llvm::SmallVector<Assumptions> listVariants(KernelOp kernel,
                                            const Target &target);

/// Writes them into a kernel that has none yet, with their guard.
void assume(KernelOp variant, const Assumptions &assumptions,
            const Target &target);

/// Makes the general variant fit one call, which no listed variant may.
/// `placements` has a word for each argument, with commas between: `-`, or the
/// dimension with a stride of 1 and then a letter. With `d` the address, pitch
/// and row length are multiples of 16 bytes; with `p` the first two; with `u`
/// neither, and the stride may be 0.
mlir::LogicalResult fitVariant(KernelOp general, llvm::StringRef placements,
                               const Target &target);

} // namespace weft::tile

#endif // WEFT_LIB_DIALECT_TILE_TRANSFORMS_VARIANTS_H
