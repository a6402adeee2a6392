// A kernel under construction: its arguments, its open loops, and its accesses.

#ifndef WEFT_LIB_CONVERSION_LINALGTOTILE_KERNELBUILDER_H
#define WEFT_LIB_CONVERSION_LINALGTOTILE_KERNELBUILDER_H

#include "Conversion/LinalgToTile/Fusion.h"

namespace weft::tile::from_linalg {

/// It starts inside the tile space.
class KernelBuilder : public TileBuilder {
public:
  KernelBuilder(const KernelPlan &plan, Graph &graph);

  /// The kernel's copy of a scalar of the program.
  mlir::Value getScalar(mlir::Value value);
  /// The value of `expression` at each element of the current tile.
  Tile getPositions(mlir::AffineExpr expression);
  /// Those of the axes in `index` that tiles have a dimension for.
  Axes getTiledAxes(const Index &index) const;

  using Values = llvm::SmallVector<mlir::Value>;
  /// Nests a loop for each of `along`, which carry `inits` through `body`.
  Values loop(llvm::ArrayRef<unsigned> along, mlir::ValueRange inits,
              llvm::function_ref<Values(mlir::ValueRange)> body);
  /// Runs `build` outside the innermost loops that `index` doesn't depend on.
  void hoist(const Index &index, llvm::function_ref<void()> build);
  /// `tile` along `along`, with `padding` past the end of `axis`.
  mlir::Value pad(const Tile &tile, const Axes &along, unsigned axis,
                  const Tile &padding);

  Tile load(const Tensor &tensor, const Index &index);
  Tile gather(const Tensor &tensor, llvm::ArrayRef<Tile> subscripts);
  void store(const Tile &tile, const Tensor &tensor, const Index &index);

  KernelOp kernel;
  /// For each of its arguments, the value of the program.
  llvm::SmallVector<mlir::Value> operands;

private:
  Tile gatherUniform(const Tensor &tensor, llvm::ArrayRef<Tile> subscripts);
  /// Where a `tile.load` or `tile.store` finds a tile.
  struct Place {
    mlir::Value memory;
    Values indices;
    /// In the order of the memory's dimensions.
    Axes axes;
  };

  mlir::Value getArgument(mlir::Value value);
  mlir::Value getStart(mlir::AffineExpr expression);
  /// Nothing if the elements are no box of neighbours.
  std::optional<Place> locate(const Tensor &tensor, const Index &index);
  Tile decode(const Tile &stored, mlir::Type element);

  const KernelPlan &plan;
  Graph &graph;
  llvm::DenseMap<mlir::Value, mlir::Value> copies;
  /// Scalars go before this.
  mlir::Operation *prologueEnd = nullptr;
  /// Where the current tile starts along each axis.
  Values starts;
  llvm::SmallVector<std::pair<unsigned, mlir::Operation *>> openLoops;
};

} // namespace weft::tile::from_linalg

#endif // WEFT_LIB_CONVERSION_LINALGTOTILE_KERNELBUILDER_H
