// Arithmetic on tiles whose dimensions are named by the axes of a kernel.

#ifndef WEFT_LIB_CONVERSION_LINALGTOTILE_TILES_H
#define WEFT_LIB_CONVERSION_LINALGTOTILE_TILES_H

#include "mlir/IR/Builders.h"

namespace weft::tile::from_linalg {

/// Along N and K, the least tile that suits most matrix instructions.
inline constexpr int64_t kMinProductTile = 16;

/// One loop of a kernel.
struct Axis {
  enum class Role : uint8_t {
    /// Of the tile space.
    Parallel,
    /// Of the result, but walked by each block, which then reduces only once.
    Repeated,
    Reduced,
  };

  mlir::Value extent;
  Role role = Role::Parallel;
  /// The step. With 1, no tile has a dimension for the axis.
  int64_t tile = 1;
  /// The dimensions of a tile ascend by this.
  int rank = 0;
};

using Axes = llvm::SmallVector<unsigned, 3>;

/// It is the same all along the axes that it lacks; with none it is a scalar.
struct Tile {
  mlir::Value value;
  Axes axes;
  /// It is zero past the end of the reduced axis that it has.
  bool zeroPadded = false;
};

class TileBuilder : public mlir::ImplicitLocOpBuilder {
public:
  TileBuilder(mlir::Location loc, const mlir::OpBuilder &builder,
              llvm::ArrayRef<Axis> axes = {})
      : ImplicitLocOpBuilder(loc, builder), axes(axes) {}

  mlir::Type getTileType(const Axes &along, mlir::Type element) const;
  Axes getUnion(llvm::ArrayRef<Tile> tiles) const;
  Axes sort(Axes along) const;

  /// Reorders the dimensions.
  Tile transpose(const Tile &tile, const Axes &order);
  /// Adds a dimension of extent 1 for each missing axis after its first.
  mlir::Value makeBroadcastable(const Tile &tile, const Axes &along);
  mlir::Value broadcast(const Tile &tile, const Axes &along);

  /// The results of a pointwise `op` for other operands.
  llvm::SmallVector<Tile> map(mlir::Operation *op,
                              llvm::ArrayRef<Tile> operands);

  /// The result has the operands' type, or else holds `element`.
  Tile map(llvm::StringRef name, llvm::ArrayRef<Tile> operands,
           mlir::Type element = {});
  template <typename Op>
  Tile map(llvm::ArrayRef<Tile> operands, mlir::Type element = {}) {
    return map(Op::getOperationName(), operands, element);
  }

  /// Between floats, or between integers as signed ones.
  Tile convert(const Tile &tile, mlir::Type element);

  /// `getLeaf` gives each dimension, none of them negative, and each symbol.
  Tile evaluate(mlir::AffineExpr expression,
                llvm::function_ref<Tile(mlir::AffineExpr)> getLeaf);

private:
  mlir::Value fold(mlir::Operation *op);

  llvm::ArrayRef<Axis> axes;
};

} // namespace weft::tile::from_linalg

#endif // WEFT_LIB_CONVERSION_LINALGTOTILE_TILES_H
