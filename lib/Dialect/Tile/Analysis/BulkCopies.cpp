#include "Dialect/Tile/Analysis/BulkCopies.h"

#include "Dialect/Tile/Analysis/Arguments.h"
#include "Dialect/Tile/Analysis/Distributions.h"
#include "Dialect/Tile/Analysis/Memory.h"
#include "Dialect/Tile/Analysis/SharedLayout.h"
#include "Dialect/Tile/IR/Pins.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Transforms/RegionUtils.h"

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
  return contiguousDim + 1 == llvm::size(shape) &&
         *llvm::max_element(shape) <= kMaxBoxExtent;
}

std::optional<BulkRegion> getBulkRegion(Value memory, ValueRange indices,
                                        ArrayRef<int64_t> shape) {
  Contiguity contiguity = getContiguity(memory, indices, shape);
  if (shape.empty() || !hasTensorMap(getRoot(memory)) ||
      contiguity.width * getElementBytes(memory.getType()) != kVectorBytes ||
      !(fitsPanels(shape, contiguity.dim) || fitsOneBox(shape, contiguity.dim)))
    return std::nullopt;
  BulkRegion region{
      getRoot(memory), indices,
      llvm::to_vector(ArrayRef(getRootDims(memory)).take_back(shape.size()))};
  while (auto view = memory.getDefiningOp<ViewOp>()) {
    SmallVector<Value> outer;
    for (Subscript subscript : view.getSubscripts()) {
      if (subscript.size)
        return std::nullopt;
      outer.push_back(subscript.offset);
    }
    for (auto [dim, index] : llvm::zip(view.getSourceDims(), region.indices))
      outer[dim] = index;
    region.indices = outer;
    memory = view.getSource();
  }
  return region;
}

/// Whether one thread can repeat `scope`, at any time, with the same results.
static bool isScalarCode(Operation *scope) {
  auto look = [](Operation *op) {
    auto load = dyn_cast<LoadOp>(op);
    bool repeats = load ? !isShared(load.getSource().getType()) &&
                              !isWritten(getRoot(load.getSource()))
                        : op->getNumRegions() != 0 || isMemoryEffectFree(op);
    return repeats && llvm::none_of(llvm::concat<Type>(op->getOperandTypes(),
                                                       op->getResultTypes()),
                                    llvm::IsaPred<TensorType>)
               ? WalkResult::advance()
               : WalkResult::interrupt();
  };
  return !scope->walk(look).wasInterrupted();
}

LogicalResult ScalarSlice::add(Operation *op, ValueRange operands) {
  SmallVector<Value> work(operands);
  auto addEnclosing = [&](Operation *inner) {
    for (; !isa<KernelOp, RolesOp>(inner) && ops.insert(inner).second;
         inner = inner->getParentOp()) {
      if (auto loop = dyn_cast<scf::ForOp>(inner))
        work.append(
            {loop.getLowerBound(), loop.getUpperBound(), loop.getStep()});
      else if (isa<scf::IfOp, scf::ForallOp>(inner))
        llvm::append_range(work, inner->getOperands());
      else if (inner->getNumRegions() != 0)
        return false;
    }
    return true;
  };
  if (!addEnclosing(op))
    return failure();

  while (!work.empty()) {
    Value value = work.pop_back_val();
    if (!values.insert(value).second)
      continue;
    Operation *owner = isa<OpResult>(value)
                           ? value.getDefiningOp()
                           : value.getParentBlock()->getParentOp();
    // A search, say, is repeated whole.
    if (isa<scf::WhileOp>(owner) && isa<OpResult>(value) &&
        isScalarCode(owner)) {
      ops.insert(owner);
      llvm::append_range(work, owner->getOperands());
      visitUsedValuesDefinedAbove(owner->getRegions(), [&](OpOperand *use) {
        work.push_back(use->get());
      });
      if (!addEnclosing(owner->getParentOp()))
        return failure();
      continue;
    }
    if (isa<TensorType>(value.getType()) || !addEnclosing(owner))
      return failure();
    if (auto loop = dyn_cast<scf::ForOp>(owner);
        loop && value != loop.getInductionVar()) {
      auto result = dyn_cast<OpResult>(value);
      unsigned i = result ? result.getResultNumber()
                          : cast<BlockArgument>(value).getArgNumber() - 1;
      work.append({loop.getInitArgs()[i], loop.getRegionIterArg(i),
                   loop.getYieldedValues()[i], loop.getResult(i)});
    } else if (auto branch = dyn_cast<scf::IfOp>(owner)) {
      unsigned i = cast<OpResult>(value).getResultNumber();
      work.append(
          {branch.thenYield().getOperand(i), branch.elseYield().getOperand(i)});
    } else if (owner->getNumRegions() == 0) {
      if (!isScalarCode(owner))
        return failure();
      llvm::append_range(work, owner->getOperands());
    }
  }
  return success();
}

SmallVector<CopyOp> getBulkLoads(KernelOp kernel, const Target &target) {
  // A producer takes a whole group of threads, which only a group's matrix
  // instruction or a narrow product's stream of weights is fast enough to
  // repay.
  SmallVector<CopyOp> copies;
  auto threads = kernel->getAttrOfType<IntegerAttr>(kThreadsAttr);
  if (!target.bulkCopies || !threads || kernel->hasAttr(kReusesBuffersAttr) ||
      threads.getInt() + kProducerThreads > target.maxThreads ||
      !kernel.getBody()->getOps<RolesOp>().empty() ||
      !(holds<GroupMmaOp>(kernel) || kernel->hasAttr(kResidentsAttr)))
    return copies;
  kernel.walk([&](CopyOp copy) {
    std::optional<BulkRegion> region =
        getBulkRegion(copy.getSource(), copy.getIndices(),
                      copy.getDestination().getType().getShape());
    if (region && canStartEarly(copy) &&
        succeeded(ScalarSlice().add(copy, region->indices)))
      copies.push_back(copy);
  });
  return copies;
}

template <typename BulkOp>
static FailureOr<BulkBoxes> cutIntoBoxes(BulkOp op) {
  AllocOp buffer = getBuffer(op.getBuffer());
  SharedLayout layout = buffer ? getSharedLayout(buffer) : SharedLayout();
  Coord shape = layout.shape();
  std::optional<Panels> panels =
      buffer && shape.size() == 2 ? layout.asPanels() : std::nullopt;
  int inner =
      panels ? panels->contiguousDim : static_cast<int>(shape.size()) - 1;
  bool isOneBox =
      buffer && fitsOneBox(shape, inner) && layout.swizzle.isIdentity() &&
      layout.layout ==
          SharedLayout::rows(shape, inner, shape.back(), layout.elementBytes)
              .layout;
  MemRefType type = op.getArray().getType();
  if (!(panels || isOneBox) || !hasTensorMap(op.getArray()) ||
      getUnitStrideDim(type) != op.getDims()[inner])
    return op.emitOpError(
        "needs an argument guarded for the copy engine, and a buffer in panels "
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
