#include "Dialect/Tile/Analysis/BulkCopies.h"

#include "Dialect/Tile/Analysis/Arguments.h"
#include "Dialect/Tile/Analysis/Memory.h"
#include "Dialect/Tile/Analysis/SharedLayout.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;

namespace weft::tile {

/// The most elements along one dimension of a box.
constexpr int64_t kMaxBoxExtent = 256;

static bool hasTensorMap(Value array) {
  auto argument = dyn_cast<BlockArgument>(array);
  auto kernel = argument
                    ? dyn_cast<KernelOp>(argument.getOwner()->getParentOp())
                    : nullptr;
  return kernel && kernel.getArgAttr(argument.getArgNumber(), kBulkAttr);
}

bool fitsPanels(ArrayRef<int64_t> shape, int64_t contiguousDim) {
  return shape.size() == 2 && shape[1 - contiguousDim] % 8 == 0;
}

static bool fitsOneBox(ArrayRef<int64_t> shape, int64_t contiguousDim) {
  return llvm::product_of(shape.drop_front(contiguousDim + 1)) == 1 &&
         *llvm::max_element(shape) <= kMaxBoxExtent;
}

std::optional<Obstacle> findTmaObstacle(Value memory, ValueRange indices,
                                        ArrayRef<int64_t> shape) {
  Contiguity contiguity = getContiguity(memory, indices, shape);
  if (shape.empty() ||
      contiguity.width * getElementBytes(memory.getType()) != kVectorBytes)
    return Obstacle{
        ("TMA moves aligned runs of 16 bytes, and " + contiguity.limit).str(),
        contiguity.remedy.str()};
  if (!hasTensorMap(getRoot(memory)))
    return Obstacle{
        "no tensor map describes the array in this variant",
        "pass at most 5 dimensions, with positive strides and aligned rows"};
  if (!fitsPanels(shape, contiguity.dim) && !fitsOneBox(shape, contiguity.dim))
    return Obstacle{"the tile is no box that TMA can move",
                    "give it two dimensions and a multiple of 8 rows, or "
                    "extents of at most 256"};
  for (auto view = memory.getDefiningOp<ViewOp>(); view;
       view = view.getSource().getDefiningOp<ViewOp>())
    for (Subscript subscript : view.getSubscripts())
      if (subscript.size)
        return Obstacle{
            "TMA clips only at an array's edge, and this is a slice of one",
            "index the whole array"};
  return std::nullopt;
}

std::optional<BulkRegion> getBulkRegion(Value memory, ValueRange indices,
                                        ArrayRef<int64_t> shape) {
  if (findTmaObstacle(memory, indices, shape))
    return std::nullopt;
  BulkRegion region{
      getRoot(memory), indices,
      llvm::to_vector(ArrayRef(getRootDims(memory)).take_back(shape.size()))};
  while (auto view = memory.getDefiningOp<ViewOp>()) {
    SmallVector<Value> outer;
    for (Subscript subscript : view.getSubscripts())
      outer.push_back(subscript.offset);
    for (auto [dim, index] : llvm::zip(view.getSourceDims(), region.indices))
      outer[dim] = index;
    region.indices = outer;
    memory = view.getSource();
  }
  return region;
}

template <typename BulkOp>
static FailureOr<BulkBoxes> cutIntoBoxes(BulkOp op) {
  AllocOp buffer = getBuffer(op.getBuffer());
  SharedLayout layout = buffer ? getSharedLayout(buffer) : SharedLayout();
  Coord shape = layout.shape();
  std::optional<Panels> panels =
      buffer && shape.size() == 2 ? layout.asPanels() : std::nullopt;
  MemRefType type = op.getArray().getType();
  int last = static_cast<int>(shape.size()) - 1;
  int inner = panels ? panels->contiguousDim : last;
  // A single column lies in the buffer as a row would.
  while (!panels && inner > 0 && shape[inner] == 1 &&
         getUnitStrideDim(type) != op.getDims()[inner])
    --inner;
  bool isOneBox = buffer && fitsOneBox(shape, inner) &&
                  layout.swizzle.isIdentity() &&
                  layout.layout == SharedLayout::rows(shape, last, shape.back(),
                                                      layout.elementBytes)
                                       .layout;
  if (!(panels || isOneBox) || !hasTensorMap(op.getArray()) ||
      getUnitStrideDim(type) != op.getDims()[inner])
    return op.emitOpError(
        "needs an argument guarded for TMA, and a buffer in panels "
        "or rows along its contiguous dimension");

  Coord box = shape;
  if (panels) {
    int outer = 1 - inner;
    box[inner] = panels->widthBytes / layout.elementBytes;
    box[outer] = kMaxBoxExtent;
    // Each block of a pair takes every other box.
    if (op->hasAttr("multicast") && shape[outer] % 16 == 0)
      box[outer] = std::min(box[outer], shape[outer] / 2);
    while (shape[outer] % box[outer] != 0)
      box[outer] -= 8;
  }
  SmallVector<int> order{inner};
  for (int dim : llvm::reverse(llvm::seq(static_cast<int>(shape.size()))))
    if (dim != inner)
      order.push_back(dim);

  auto argument = cast<BlockArgument>(op.getArray());
  BulkBoxes result;
  result.map.argument = argument.getArgNumber();
  result.map.elementBytes = layout.elementBytes;
  result.map.swizzleBytes = panels ? panels->swizzleBytes() : 0;
  for (int dim : order) {
    result.arrayDims.push_back(op.getDims()[dim]);
    result.map.box.push_back(box[dim]);
  }
  for (int64_t dim : llvm::reverse(llvm::seq(type.getRank())))
    if (!llvm::is_contained(result.arrayDims, dim)) {
      result.arrayDims.push_back(dim);
      result.map.box.push_back(1);
    }
  for (int64_t dim : result.arrayDims) {
    // The stride of a unit dimension reads as 0, which a map may not have.
    if (!result.map.extents.empty())
      result.map.strides.push_back(max(
          getAxisStride(argument, dim) * layout.elementBytes, kVectorBytes));
    result.map.extents.push_back(getAxisExtent(argument, dim));
  }

  Coord coord(shape.size(), 0);
  for (size_t carry = 0; carry < shape.size();) {
    Coord offsets(type.getRank(), 0);
    for (auto [dim, offset] : llvm::zip(op.getDims(), coord))
      offsets[dim] = offset;
    result.boxes.push_back({offsets, layout.unswizzledBytes(coord)});
    for (carry = 0; carry < shape.size(); coord[carry++] = 0)
      if (coord[carry] += box[carry]; coord[carry] < shape[carry])
        break;
  }
  return result;
}

FailureOr<BulkBoxes> getBulkBoxes(Operation *op) {
  auto load = dyn_cast<BulkLoadOp>(op);
  return load ? cutIntoBoxes(load) : cutIntoBoxes(cast<BulkStoreOp>(op));
}

} // namespace weft::tile
