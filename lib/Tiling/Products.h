// Chooses the tile of a matrix product, for `weft.ops`, linalg and bundles.
//
// A kind of product has a short list of tiles on each target, since each is a
// kernel to compile. A problem takes the one whose estimate is least. That is
// an expression, so a bundle can carry it.

#ifndef WEFT_LIB_TILING_PRODUCTS_H
#define WEFT_LIB_TILING_PRODUCTS_H

#include "Bundle/Expr.h"
#include "Tiling/Trips.h"

namespace weft {

/// What is known of `left @ right` before its extents are.
struct ProductKind {
  /// Of an operand as it is multiplied.
  int64_t bits = 16;
  bool isFloat = true;
  bool isBfloat = false;
  /// Of one element of a packed right operand; 0 if it is plain.
  int64_t codeBits = 0;
  /// What it takes to turn one of those into a number.
  double decodeInstructions = kDecodeInstructions;
  /// Its scales may be applied to the sums instead, which saves this many.
  double scalingInstructions = 0;
  /// The rows come in runs, each with a right operand of its own.
  bool isGrouped = false;
  /// Two products share the left operand. Their columns count together.
  bool isPaired = false;
  /// Gathers, or arithmetic that is not counted above, make an operand.
  bool computesOperands = false;
  /// Many leading dimensions take registers.
  bool hasDeepBatch = false;
};

struct ProductTile {
  int64_t rows;
  int64_t columns;
  int64_t depth;
  /// Whether blocks may share K. That costs every launch some time.
  bool mayShare = true;
  /// Pins, or 0.
  int64_t threads = 0;
  int64_t residentBlocks = 0;
  bool scalesSums = false;
  /// Each product of a pair has its own loop, so one weight is live at a time.
  bool splitsPair = false;
};

struct ProductSizes {
  Expr rows;
  Expr depth;
  Expr columns;
  /// The experts of a grouped product, and otherwise how many products it is.
  Expr count = 1;
};

/// Their rows ascend. The columns of a pair are those of each product.
llvm::SmallVector<ProductTile> listProductTiles(const ProductKind &kind,
                                                const Target &target);

/// The position of the best of those on a device with these `cores`.
Expr chooseProductTile(const ProductKind &kind, const Target &target,
                       const ProductSizes &sizes, const Expr &cores);

/// What would multiply a tile of these rows.
Multiplier chooseMultiplier(const ProductKind &kind, int64_t rows,
                            const Target &target);

} // namespace weft

#endif // WEFT_LIB_TILING_PRODUCTS_H
