#include "Dialect/Tile/Analysis/Contiguity.h"

#include "Dialect/Tile/Analysis/IndexFacts.h"
#include "Dialect/Tile/Analysis/IndexRuns.h"
#include "Target/Target.h"
#include "weft/Dialect/Tile/IR/ScheduledOps.h"

#include "mlir/IR/TypeUtilities.h"

#include <numeric>

using namespace mlir;

namespace weft::tile {

int64_t getElementBits(Type type) {
  Type element = getElementTypeOrSelf(type);
  return element.isIndex() ? 64 : element.getIntOrFloatBitWidth();
}

std::optional<TileTransfer> asAccess(Operation *op) {
  if (auto gather = dyn_cast<GatherOp>(op))
    return TileTransfer{gather, gather.getSource(), gather.getIndices()};
  if (auto scatter = dyn_cast<ScatterOp>(op))
    return TileTransfer{scatter.getValue(), scatter.getDestination(),
                        scatter.getIndices()};
  if (auto atomic = dyn_cast<AtomicOp>(op))
    return TileTransfer{atomic.getValue(), atomic.getDestination(),
                        atomic.getIndices()};
  if (auto swap = dyn_cast<AtomicCasOp>(op))
    return TileTransfer{swap.getValue(), swap.getDestination(),
                        swap.getIndices()};
  return asTransfer(op);
}

bool placesEachElement(Operation *access) {
  if (auto swap = dyn_cast<AtomicCasOp>(access))
    return swap.isScattered();
  auto atomic = dyn_cast<AtomicOp>(access);
  return atomic ? atomic.isScattered() : isa<GatherOp, ScatterOp>(access);
}

static std::optional<int64_t> getFact(Value root, StringRef name) {
  auto argument = dyn_cast<BlockArgument>(root);
  auto kernel = argument
                    ? dyn_cast<KernelOp>(argument.getOwner()->getParentOp())
                    : nullptr;
  auto fact =
      kernel
          ? kernel.getArgAttrOfType<IntegerAttr>(argument.getArgNumber(), name)
          : nullptr;
  return fact ? std::optional(fact.getInt()) : std::nullopt;
}

int64_t getKnownAlignment(Value root) {
  return getFact(root, kAlignmentAttr).value_or(0);
}

std::optional<int64_t> getFlexibleDim(Value root) {
  return getFact(root, kFlexibleAttr);
}

/// A power of two that divides where each view starts and ends along `dim`.
static int64_t getViewDivisor(Value memory, int64_t dim) {
  int64_t divisor = kMaxDivisor;
  while (auto view = memory.getDefiningOp<ViewOp>()) {
    dim = view.getSourceDims()[dim];
    if (Subscript subscript = view.getSubscripts()[dim]; !subscript.isWhole())
      divisor = std::min(
          {divisor, getDivisor(subscript.offset), getDivisor(subscript.size)});
    memory = view.getSource();
  }
  return divisor;
}

static void narrow(Contiguity &runs, int64_t divisor, StringRef reason,
                   StringRef remedy) {
  if (int64_t width = std::gcd(runs.width, divisor); width < runs.width)
    runs = {runs.dim, width, reason, remedy};
}

/// The runs along the tile's `dim` and the memref's `memoryDim`, if neither the
/// array's strides nor the subscripts stood in the way.
static Contiguity getIdealRuns(Value memory, int64_t memoryDim,
                               ArrayRef<int64_t> shape, int dim) {
  Contiguity runs{dim, 8 * kVectorBytes / getElementBits(memory.getType()),
                  "that is the widest access"};
  narrow(runs, getViewDivisor(memory, memoryDim),
         "a view's bounds are not known to be multiples of more",
         "start and end the view at multiples of 16 bytes");
  narrow(runs, shape[dim], "the tile's extent is not a multiple of more",
         "make the tile's contiguous extent a multiple of 16 bytes");
  return runs;
}

static Contiguity getBlockRuns(Value memory, ValueRange indices,
                               ArrayRef<int64_t> shape, int dim) {
  auto memoryDim = static_cast<int64_t>(indices.size() - shape.size()) + dim;
  Contiguity runs = getIdealRuns(memory, memoryDim, shape, dim);
  narrow(runs, getDivisor(indices[memoryDim]),
         "the index is not known to be a multiple of more",
         "compute the index as a multiple of 16 bytes' elements");
  return runs;
}

/// Takes the dimension of the tile along which `memoryDim`'s subscript counts
/// up furthest, while the others stand still.
static Contiguity getScatteredRuns(Value memory, ValueRange subscripts,
                                   ArrayRef<int64_t> shape, int64_t memoryDim) {
  auto getRun = [&](int64_t subscript, int dim, int64_t width) {
    Value index = subscripts[subscript];
    return isa<TensorType>(index.getType()) &&
                   getShapeOf(index.getType()) != shape
               ? IndexRun()
               : getIndexRun(index, dim, width);
  };
  auto othersStand = [&](int dim, int64_t width) {
    return llvm::all_of(
        llvm::seq<int64_t>(subscripts.size()), [&](int64_t other) {
          return other == memoryDim || getRun(other, dim, width).isConstant();
        });
  };

  Contiguity best{};
  std::tuple<int64_t, bool, bool, bool> bestMerit;
  for (int dim : llvm::seq(static_cast<int>(shape.size()))) {
    Contiguity runs = getIdealRuns(memory, memoryDim, shape, dim);
    while (runs.width > 1 &&
           !(getRun(memoryDim, dim, runs.width).isAlignedRange(runs.width) &&
             othersStand(dim, runs.width)))
      narrow(runs, runs.width / 2,
             "the subscripts are not known to form longer aligned runs",
             "count up from a multiple of 16 bytes' elements along the "
             "contiguous dimension");
    // Even narrow accesses coalesce along the right dimension.
    bool hasPairs = shape[dim] % 2 == 0;
    std::tuple merit(runs.width,
                     hasPairs && getRun(memoryDim, dim, 2).step == 1,
                     hasPairs && othersStand(dim, 2), shape[dim] > 1);
    if (merit >= bestMerit)
      std::tie(best, bestMerit) = std::pair(runs, merit);
  }
  return best;
}

static void narrowToAlignment(Contiguity &runs, Value root) {
  narrow(runs,
         std::max<int64_t>(
             8 * getKnownAlignment(root) / getElementBits(root.getType()), 1),
         "the array's rows are not known to be more aligned",
         "pad its rows to a multiple of 16 bytes, in length as in pitch, and "
         "start it at such an address");
}

static Contiguity notContiguous(int dim) {
  return {dim, 1, "no dimension of the tile is known to be contiguous",
          "run the tile along a dimension whose stride is 1"};
}

Contiguity getContiguity(Value memory, ValueRange indices,
                         ArrayRef<int64_t> shape) {
  if (shape.empty())
    return {0, 1, "it is a scalar"};
  Value root = getRoot(memory);
  SmallVector<int64_t> rootDims = getRootDims(memory);
  ArrayRef<int64_t> tileDims = ArrayRef(rootDims).take_back(shape.size());
  std::optional<int64_t> flexible = getFlexibleDim(root);
  std::optional<int64_t> unit =
      flexible ? flexible : getUnitStrideDim(cast<MemRefType>(root.getType()));

  // Prefer a dimension worth spreading threads along, then a unit stride, then
  // what row-major would make fastest.
  auto dims = llvm::to_vector(llvm::seq(static_cast<int>(shape.size())));
  int dim = *llvm::max_element(dims, [&](int a, int b) {
    return std::tuple(shape[a] > 1, unit == tileDims[a], tileDims[a]) <
           std::tuple(shape[b] > 1, unit == tileDims[b], tileDims[b]);
  });
  if (unit != tileDims[dim])
    return notContiguous(dim);
  Contiguity runs = getBlockRuns(memory, indices, shape, dim);
  if (!flexible || isWrittenThrough(root))
    narrowToAlignment(runs, root);
  return runs;
}

static Contiguity getScatteredContiguity(Value memory, ValueRange subscripts,
                                         ArrayRef<int64_t> shape) {
  if (subscripts.empty())
    return notContiguous(0);
  Value root = getRoot(memory);
  std::optional<int64_t> unit =
      getUnitStrideDim(cast<MemRefType>(root.getType()));
  SmallVector<int64_t> rootDims = getRootDims(memory);
  const int64_t *likeliest =
      llvm::max_element(rootDims, [&](int64_t a, int64_t b) {
        return std::pair(unit == a, a) < std::pair(unit == b, b);
      });
  Contiguity runs =
      getScatteredRuns(memory, subscripts, shape, likeliest - rootDims.begin());
  if (unit != *likeliest || getFlexibleDim(root))
    runs = notContiguous(runs.dim);
  narrowToAlignment(runs, root);
  return runs;
}

Contiguity getContiguity(Operation *op) {
  if (auto copy = dyn_cast<CopyOp>(op)) {
    ArrayRef<int64_t> shape = copy.getDestination().getType().getShape();
    return copy.gathers()
               ? getScatteredContiguity(copy.getSource(), copy.getSubscripts(),
                                        shape)
               : getContiguity(copy.getSource(), copy.getIndices(), shape);
  }
  TileTransfer access = *asAccess(op);
  ArrayRef<int64_t> shape = getShapeOf(access.tile.getType());
  Contiguity runs =
      placesEachElement(op)
          ? getScatteredContiguity(access.memory, access.indices, shape)
          : getContiguity(access.memory, access.indices, shape);
  if (isa<AtomicOp, AtomicCasOp>(op))
    return {runs.dim, 1, "an atomic updates one element"};
  return runs;
}

int64_t getUsefulWidth(Operation *op, int64_t rootDim) {
  TileTransfer access = *asAccess(op);
  ArrayRef<int64_t> shape = getShapeOf(access.tile.getType());
  SmallVector<int64_t> rootDims = getRootDims(access.memory);
  int64_t memoryDim = llvm::find(rootDims, rootDim) - rootDims.begin();
  if (memoryDim == llvm::size(rootDims) || isa<AtomicOp, AtomicCasOp>(op))
    return 0;
  if (placesEachElement(op)) {
    int64_t width =
        getScatteredRuns(access.memory, access.indices, shape, memoryDim).width;
    return width > 1 ? width : 0;
  }
  auto dim =
      static_cast<int>(memoryDim - llvm::size(rootDims) + llvm::size(shape));
  return dim < 0 || shape[dim] == 1
             ? 0
             : getBlockRuns(access.memory, access.indices, shape, dim).width;
}

} // namespace weft::tile
