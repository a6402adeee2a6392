#include "Dialect/Tile/Analysis/BulkCopies.h"
#include "Dialect/Tile/Analysis/Distributions.h"
#include "Dialect/Tile/Analysis/Launch.h"
#include "Dialect/Tile/Analysis/Memory.h"
#include "Dialect/Tile/Transforms/Passes.h"

using namespace mlir;

namespace weft::tile {

#define GEN_PASS_DEF_TILELEGALIZECONTIGUITY
#include "Dialect/Tile/Transforms/Passes.h.inc"

constexpr size_t kMaxVariants = 8;
/// The narrowest asynchronous copy.
constexpr int64_t kWordBytes = 4;

namespace {
/// What a variant takes for granted about one array.
struct Assumption {
  unsigned argument;
  int64_t contiguousDim;
  /// Of its rows, in bytes; 0 assumes nothing at all.
  int64_t alignment;

  bool operator==(const Assumption &) const = default;
};
using Assumptions = SmallVector<Assumption>;

/// An array that the kernel moves tiles to or from.
struct Array {
  unsigned argument;
  int64_t contiguousDim;
  /// The other dimension that may turn out to be the contiguous one.
  std::optional<int64_t> transposedDim;
  bool feedsProduct;
};
} // namespace

static bool feedsProduct(Value tile, DenseSet<Operation *> &seen) {
  return llvm::any_of(tile.getUses(), [&](OpOperand &use) {
    Operation *user = use.getOwner();
    if (isa<MmaOp>(user))
      return use.getOperandNumber() < 2;
    return (isPointwise(user) ||
            isa<TransposeOp, BroadcastOp, ReshapeOp, BitcastOp, FmaOp>(user)) &&
           seen.insert(user).second && feedsProduct(user->getResult(0), seen);
  });
}

static SmallVector<Array> listArrays(KernelOp kernel) {
  std::map<unsigned, Array> arrays;
  kernel.walk([&](Operation *op) {
    std::optional<TileTransfer> transfer = asTransfer(op);
    if (!transfer || !isa<TensorType>(transfer->tile.getType()))
      return;
    auto root = dyn_cast<BlockArgument>(getRoot(transfer->memory));
    if (!root)
      return;
    auto type = cast<MemRefType>(root.getType());
    if (isa<InterleaveAttr>(type.getLayout()))
      return;
    SmallVector<int64_t> open;
    if (std::optional<int64_t> dim = getUnitStrideDim(type))
      open = {*dim};
    else if (auto layout = dyn_cast<StridedLayoutAttr>(type.getLayout()))
      llvm::copy_if(llvm::reverse(llvm::seq(type.getRank())),
                    std::back_inserter(open), [&](int64_t dim) {
                      return ShapedType::isDynamic(layout.getStrides()[dim]);
                    });
    if (open.empty())
      return;
    Array &array =
        arrays
            .try_emplace(
                root.getArgNumber(),
                Array{root.getArgNumber(), open[0],
                      open.size() > 1 ? std::optional(open[1]) : std::nullopt,
                      false})
            .first->second;
    DenseSet<Operation *> seen;
    array.feedsProduct |= isa<LoadOp>(op) && feedsProduct(transfer->tile, seen);
  });
  return llvm::to_vector(llvm::make_second_range(arrays));
}

/// The fastest first. A product's time goes into its factors, so for a kernel
/// with one, theirs are the layouts worth telling apart.
static SmallVector<Assumptions> listVariants(ArrayRef<Array> arrays) {
  bool hasProduct = llvm::any_of(
      arrays, [](const Array &array) { return array.feedsProduct; });
  SmallVector<unsigned> turnable;
  for (const Array &array : llvm::reverse(arrays))
    if (array.transposedDim && array.feedsProduct == hasProduct)
      turnable.push_back(array.argument);

  SmallVector<Assumptions> variants;
  auto add = [&](ArrayRef<unsigned> turned, int64_t factorAlignment,
                 int64_t otherAlignment) {
    Assumptions variant;
    for (const Array &array : arrays)
      if (int64_t alignment =
              array.feedsProduct ? factorAlignment : otherAlignment)
        variant.push_back({array.argument,
                           llvm::is_contained(turned, array.argument)
                               ? array.transposedDim.value_or(0)
                               : array.contiguousDim,
                           alignment});
    if (!variant.empty() && variants.size() + 1 < kMaxVariants &&
        !llvm::is_contained(variants, variant))
      variants.push_back(variant);
  };
  add({}, kVectorBytes, kVectorBytes);
  for (unsigned argument : turnable)
    add(argument, kVectorBytes, kVectorBytes);
  if (hasProduct) {
    add(turnable, kVectorBytes, kVectorBytes);
    add({}, kVectorBytes, 0);
    add(ArrayRef(turnable).take_front(), kVectorBytes, 0);
    add({}, kWordBytes, 0);
  }
  variants.emplace_back();
  return variants;
}

static Expr getGuard(const Assumption &assumption, MemRefType type,
                     bool forCopyEngine) {
  unsigned argument = assumption.argument;
  int64_t bytes = getElementBytes(type);
  int64_t run = std::max<int64_t>(assumption.alignment / bytes, 1);
  unsigned contiguousAxis =
      getArrayModes(type, assumption.contiguousDim).front().axis;
  Expr guard = le(assumption.alignment, Expr::alignment(argument));
  for (int64_t dim : llvm::seq(type.getRank()))
    for (const ArrayMode &mode : getArrayModes(type, dim)) {
      Expr extent = Expr::extent(argument, mode.axis);
      Expr stride = Expr::stride(argument, mode.axis);
      if (mode.axis == contiguousAxis)
        guard =
            guard && (eq(stride, 1) || le(extent, 1)) && eq(extent % run, 0);
      else
        guard = guard && eq(stride % run, 0);
      // A tensor map has no empty dimension, and strides of 1 to 2^40 bytes.
      if (forCopyEngine)
        guard = guard && lt(0, extent) && lt(extent, kMaxBulkExtent) &&
                (eq(extent, 1) ||
                 (lt(0, stride) && lt(stride, (int64_t{1} << 40) / bytes)));
    }
  return guard;
}

static std::string describe(KernelOp kernel, const Assumption &assumption,
                            int64_t rank) {
  std::string text = kernel.getArgumentName(assumption.argument);
  if (assumption.contiguousDim == rank - 1)
    text += rank == 1 ? " contiguous" : " row-major";
  else if (assumption.contiguousDim == rank - 2)
    text += " column-major";
  else
    text += " contiguous along " + std::to_string(assumption.contiguousDim);
  if (assumption.alignment != kVectorBytes)
    text += " (" + std::to_string(assumption.alignment) + "-byte rows)";
  return text;
}

static void assume(KernelOp variant, const Assumptions &assumptions,
                   const Target &target) {
  Builder builder(variant);
  bool hasProduct = holds<MmaOp>(variant);
  Expr guard = 1;
  SmallVector<std::string> description;
  for (const Assumption &assumption : assumptions) {
    BlockArgument argument = variant.getArgument(assumption.argument);
    auto type = cast<MemRefType>(argument.getType());
    if (auto layout = dyn_cast<StridedLayoutAttr>(type.getLayout())) {
      SmallVector<int64_t> strides(layout.getStrides());
      strides[assumption.contiguousDim] = 1;
      argument.setType(
          MemRefType::Builder(type).setLayout(StridedLayoutAttr::get(
              variant.getContext(), layout.getOffset(), strides)));
    }
    variant.setArgAttr(assumption.argument, kAlignmentAttr,
                       builder.getI64IntegerAttr(assumption.alignment));
    bool forCopyEngine =
        target.bulkCopies && hasProduct &&
        assumption.alignment == kVectorBytes && type.getRank() >= 2 &&
        type.getRank() <= kMaxBulkRank && !isa<LayoutAttr>(type.getLayout());
    if (forCopyEngine)
      variant.setArgAttr(assumption.argument, kBulkAttr, builder.getUnitAttr());
    guard = guard && getGuard(assumption, type, forCopyEngine);
    description.push_back(describe(variant, assumption, type.getRank()));
  }
  variant.setType(
      builder.getFunctionType(variant.getBody()->getArgumentTypes(), {}));
  variant->setAttr(kGuardAttr, builder.getStringAttr(guard.str()));
  variant->setAttr(kDescriptionAttr,
                   builder.getStringAttr(description.empty()
                                             ? "general"
                                             : llvm::join(description, ", ")));
}

namespace {
struct LegalizeContiguityPass
    : impl::TileLegalizeContiguityBase<LegalizeContiguityPass> {
  void runOnOperation() override {
    FailureOr<Target> target = getTarget(getOperation());
    if (failed(target))
      return signalPassFailure();
    SymbolTable symbols(getOperation());
    for (KernelOp kernel : llvm::to_vector(getOperation().getOps<KernelOp>())) {
      if (kernel->hasAttr(kVariantOfAttr))
        continue;
      // Only a guard may vouch for these.
      for (unsigned argument : llvm::seq(kernel.getNumArguments()))
        for (StringRef fact : {kAlignmentAttr, kBulkAttr})
          kernel.removeArgAttr(argument, fact);

      for (auto [number, assumptions] :
           llvm::enumerate(listVariants(listArrays(kernel)))) {
        KernelOp variant = kernel.clone();
        variant.setSymName((kernel.getSymName() + "_v" + Twine(number)).str());
        variant->setAttr(kVariantOfAttr, kernel.getSymNameAttr());
        assume(variant, assumptions, *target);
        symbols.insert(variant, kernel->getIterator());
      }
      symbols.erase(kernel);
    }
  }
};
} // namespace

} // namespace weft::tile
