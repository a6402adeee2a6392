#include "Dialect/Tile/Analysis/Distributions.h"
#include "Dialect/Tile/Analysis/Memory.h"
#include "Dialect/Tile/Analysis/SharedLayout.h"
#include "Dialect/Tile/Transforms/Numbers.h"
#include "Dialect/Tile/Transforms/Passes.h"
#include "Dialect/Tile/Transforms/Staging.h"

using namespace mlir;

namespace weft::tile {

#define GEN_PASS_DEF_TILESTAGEEXCHANGES
#include "Dialect/Tile/Transforms/Passes.h.inc"

/// Larger buffers would crowd out a pipeline's stages.
constexpr int64_t kMaxBandBytes = int64_t{32} * 1024;
constexpr int64_t kMinBandBytes = 1024;

/// Halves the tile until it fits, where possible along a dimension in which
/// each band is whole registers of every thread, so that none needs a mask.
static Coord chooseBand(ArrayRef<int64_t> shape, int64_t maxElements,
                        const Distribution &from, const Distribution &to) {
  Coord band = shape;
  while (llvm::product_of(band) > maxElements) {
    auto merit = [&](int dim) {
      int64_t half = llvm::divideCeilSigned(band[dim], 2);
      int whole =
          (from.sliced(dim, half) ? 1 : 0) + (to.sliced(dim, half) ? 1 : 0);
      return std::tuple(band[dim] > 1, whole, band[dim]);
    };
    int best = 0;
    for (int dim : llvm::seq(static_cast<int>(shape.size())))
      if (merit(dim) > merit(best))
        best = dim;
    band[best] = llvm::divideCeilSigned(band[best], 2);
  }
  return band;
}

/// The tile's elements as `element`s with the same bits.
static Value castBits(ImplicitLocOpBuilder &builder, Value tile, Type element) {
  Type from = cast<ShapedType>(tile.getType()).getElementType();
  Type to = withElement(tile.getType(), element);
  if (from.isIndex() || element.isIndex())
    return arith::IndexCastOp::create(builder, to, tile);
  if (from.isInteger() && element.isInteger())
    return convertNumber(builder, tile, element, /*isUnsigned=*/true);
  return builder.createOrFold<arith::BitcastOp>(to, tile);
}

static void stage(RedistributeOp op, const Distribution &from,
                  const Distribution &to, int64_t maxBytes,
                  const Target &target) {
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  ArrayRef<int64_t> shape = op.getType().getShape();
  Type element = op.getType().getElementType();
  Type bits = builder.getIntegerType(
      element.isIndex() ? target.indexBits : 8 * getElementBytes(element));
  Coord band = chooseBand(shape, maxBytes / getElementBytes(bits), from, to);
  bool isWhole = ArrayRef(band) == shape;
  Type stored = isWhole && isa<FloatType>(element) ? element : bits;

  Value source = castBits(builder, op.getSource(), stored);
  auto buffer = AllocOp::create(builder, band, stored);
  buffer->setAttr(kExchangeAttr, builder.getUnitAttr());
  // A store outside the buffer is dropped and a load there gives zero bits, so
  // the bands' loads combine by OR.
  Value result;
  Coord origin(shape.size(), 0);
  for (size_t carry = 0; carry < shape.size();) {
    storeToBuffer(builder, source, buffer, origin);
    Value part = loadFromBuffer(builder, withElement(op.getType(), stored),
                                buffer, origin);
    result = result ? arith::OrIOp::create(builder, result, part) : part;
    for (carry = 0; carry < shape.size(); origin[carry++] = 0)
      if (origin[carry] -= band[carry]; -origin[carry] < shape[carry])
        break;
  }
  op.replaceAllUsesWith(castBits(builder, result, element));
  op.erase();
}

namespace {
struct StageExchangesPass : impl::TileStageExchangesBase<StageExchangesPass> {
  void runOnOperation() override {
    KernelOp kernel = getOperation();
    FailureOr<Target> target = getTarget(kernel);
    if (failed(target))
      return signalPassFailure();
    SmallVector<RedistributeOp> changes;
    llvm::SmallDenseSet<int64_t> widths;
    kernel.walk([&](RedistributeOp op) {
      if (getExchange(op, *target).kind != Exchange::Kind::SharedMemory)
        return;
      changes.push_back(op);
      widths.insert(target->typedSharedMemory ? getElementBytes(op.getType())
                                              : 0);
    });
    if (changes.empty())
      return;

    // Both operands of a product may be live at once, in each arena.
    int64_t room =
        (target->maxSharedBytes - packSharedMemory(kernel, *target).bytes) /
        std::min<int64_t>(llvm::size(changes),
                          2 * static_cast<int64_t>(widths.size()));
    int64_t maxBytes = std::clamp<int64_t>(
        llvm::alignDown(std::max<int64_t>(room, 0), kMinBandBytes),
        kMinBandBytes, kMaxBandBytes);
    for (RedistributeOp op : changes) {
      std::optional<Distribution> from = getDistribution(op.getSource());
      std::optional<Distribution> to = getDistribution(op);
      if (from && to)
        stage(op, *from, *to, maxBytes, *target);
    }
  }
};
} // namespace

} // namespace weft::tile
