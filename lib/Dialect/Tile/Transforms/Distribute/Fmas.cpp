// Matrix products that each thread computes alone.

#include "Dialect/Tile/Transforms/Distribute/Distributor.h"
#include "Dialect/Tile/Transforms/Numbers.h"

using namespace mlir;

namespace weft::tile {

Elements multiplyByFmas(Distributor &state, MmaOp op,
                        const MmaDistributions &tiles, Elements a, Elements b) {
  ImplicitLocOpBuilder &builder = state.builder;
  Type type = op.getType().getElementType();
  for (Value &element : a)
    element = convertNumber(builder, element, type, op.getAUnsigned());
  for (Value &element : b)
    element = convertNumber(builder, element, type, op.getBUnsigned());

  int64_t width = isPaired(type) && tiles.c.valueCount() % 2 == 0 ? 2 : 1;
  Elements sums = toVectors(builder, state.getElements(op.getC()), width);
  for (int64_t k : llvm::seq(op.getA().getType().getDimSize(1)))
    for (auto [index, sum] : llvm::enumerate(sums)) {
      Elements left;
      Elements right;
      for (int64_t lane : llvm::seq(width)) {
        Coord coord =
            tiles.c.valueCoord(static_cast<int64_t>(index) * width + lane);
        left.push_back(a[tiles.a.valueOf(Coord{coord[0], k})]);
        right.push_back(b[tiles.b.valueOf(Coord{k, coord[1]})]);
      }
      Value factor = toVectors(builder, left, width).front();
      sum = multiplyAdd(builder, factor,
                        toVectors(builder, right, width).front(), sum);
    }
  return fromVectors(builder, sums);
}

} // namespace weft::tile
