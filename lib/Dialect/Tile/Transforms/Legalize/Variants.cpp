#include "Dialect/Tile/Transforms/Legalize/Variants.h"

#include "Dialect/Tile/Analysis/Contiguity.h"
#include "Dialect/Tile/Analysis/Distributions.h"
#include "Dialect/Tile/IR/Annotations.h"

#include <map>
#include <numeric>

using namespace mlir;

namespace weft::tile {

constexpr size_t kMaxVariants = 8;
/// The narrowest asynchronous copy.
constexpr int64_t kWordBytes = 4;
/// An array whose tiles are this many times smaller than the largest costs
/// little however it is accessed, so it should not rule a variant out.
constexpr int64_t kMinorRatio = 16;

namespace {
enum class Role : uint8_t { Other, Scale, Factor };

/// An array that the kernel moves tiles to or from.
struct Array {
  BlockArgument root;
  Role role = Role::Other;
  /// It reaches a product as the right operand.
  bool isRightFactor = false;
  int64_t tileElements = 0;
  bool isMinor = false;
  /// Its accesses can choose their width at run time.
  bool canFlex = true;
  /// By dimension, as `getUsefulWidth` has it.
  SmallVector<int64_t> widths;
  /// Those that may turn out to be contiguous, the likeliest first.
  SmallVector<int64_t> dims;
  /// The one that it had best be, where that is not simply the last.
  std::optional<int64_t> fastestDim;
  /// A loop with a product loads it.
  bool isBesideProduct = false;
  /// Its small tiles are columns, as of scales. Those may well be cut from a
  /// row-major array, so few variants assume that they are contiguous.
  bool hasColumnTiles = false;

  MemRefType getType() const { return cast<MemRefType>(root.getType()); }
  bool isPacked() const { return isa<InterleaveAttr>(getType().getLayout()); }

  /// Asks for no more alignment than some access can use.
  Assumption dense(int64_t dim, int64_t alignment = kVectorBytes) const {
    int64_t bytes = widths[dim] * getElementBits(getType()) / 8;
    return {root.getArgNumber(), dim,
            widths[dim] > 1 ? std::min(alignment, bytes) : 0};
  }
  /// Stores can't be shifted into place, so a written array stays aligned.
  Assumption flexible(int64_t dim) const {
    Assumption assumption = dense(dim);
    if (!canFlex || assumption.alignment == 0)
      return assumption;
    assumption.isFlexible = true;
    if (!isWrittenThrough(root))
      assumption.alignment = 0;
    return assumption;
  }
  Assumption unaligned(int64_t dim) const { return dense(dim, 0); }

  /// The dimension that `placement` makes contiguous. A hierarchical layout
  /// fixes that, and its caller's axes are not its dimensions.
  std::optional<int64_t> getContiguousDim(const Placement &placement) const {
    if (placement.dim && isa<LayoutAttr>(getType().getLayout()))
      return dims.front();
    return placement.dim;
  }
};

class VariantList {
public:
  VariantList(KernelOp kernel, const Target &target);

  SmallVector<Assumptions> list();
  /// The most that can be assumed of `call`.
  Assumptions fit(const Placements &call) const;
  bool accepts(const Assumptions &variant, const Placements &call) const;
  /// Whether a variant that fits a call gains too little over the listed one
  /// at `position`. The flexible variant gives dense arrays their full width.
  bool isTight(size_t position) const {
    return position == 0 ||
           (position == 1 && !hasProduct && variants.size() > 2);
  }

private:
  using Choice = function_ref<std::optional<Assumption>(const Array &)>;

  void noteAccess(Operation *op, const TileTransfer &access);
  Assumptions choose(Choice choice) const;
  void add(Choice choice);
  void listForProduct();
  void listForOthers();
  std::optional<Assumption> fit(const Array &array,
                                const Placement &placement) const;

  KernelOp kernel;
  bool hasProduct;
  bool hasTma;
  int64_t largestTile = 0;
  std::map<unsigned, Array> arrays;
  SmallVector<Assumptions> variants;
};
} // namespace

static Role getRole(Value tile, DenseSet<Operation *> &seen, bool &isRight) {
  Role role = Role::Other;
  for (OpOperand &use : tile.getUses()) {
    Operation *user = use.getOwner();
    if (isa<MmaOp>(user) && use.getOperandNumber() < 2) {
      isRight |= use.getOperandNumber() == 1;
      return Role::Factor;
    }
    if ((isPointwise(user) ||
         isa<TransposeOp, BroadcastOp, ReshapeOp, BitcastOp, FmaOp>(user)) &&
        seen.insert(user).second) {
      Role further = getRole(user->getResult(0), seen, isRight);
      bool repeats =
          cast<ShapedType>(user->getResult(0).getType()).getNumElements() >
          cast<ShapedType>(tile.getType()).getNumElements();
      role = std::max(role, repeats ? std::min(further, Role::Scale) : further);
    }
  }
  return role;
}

void VariantList::noteAccess(Operation *op, const TileTransfer &access) {
  auto root = dyn_cast<BlockArgument>(getRoot(access.memory));
  auto tile = dyn_cast<RankedTensorType>(access.tile.getType());
  if (!root || !tile)
    return;
  Array &array = arrays[root.getArgNumber()];
  array.root = kernel.getArgument(root.getArgNumber());
  MemRefType type = array.getType();
  if (DenseSet<Operation *> seen; isa<LoadOp, GatherOp>(op))
    array.role =
        std::max(array.role, getRole(access.tile, seen, array.isRightFactor));
  // Instructions on bytes take several that are adjacent along K.
  if (isa<LoadOp>(op) && getElementBits(type) == 8 &&
      llvm::any_of(access.tile.getUses(), [](OpOperand &use) {
        return isa<MmaOp>(use.getOwner()) && use.getOperandNumber() == 1;
      }))
    array.fastestDim = getRootDims(access.memory).end()[-2];
  if (auto loop = op->getParentOfType<scf::ForOp>(); loop && isa<LoadOp>(op))
    array.isBesideProduct |= holds<MmaOp>(loop);
  array.tileElements = std::max(array.tileElements, tile.getNumElements());
  array.canFlex &= isa<LoadOp, StoreOp>(op) && !hasProduct &&
                   getElementBits(type) >= 8 &&
                   !isa<LayoutAttr>(type.getLayout());
  array.widths.resize(type.getRank());
  for (auto [number, width] : llvm::enumerate(array.widths)) {
    auto dim = static_cast<int64_t>(number);
    // A product's operands are staged whole, or sliced in ways not known yet.
    int64_t useful = array.role == Role::Factor && isa<LoadOp>(op)
                         ? 8 * kVectorBytes / getElementBits(type)
                         : getUsefulWidth(op, dim);
    if (useful > 0 && array.role != Role::Factor && !type.isDynamicDim(dim))
      useful = std::gcd(useful, type.getDimSize(dim));
    width = std::max(width, useful);
  }
}

/// A copy of `kernel` whose arrays all have aligned rows. A subscript that is
/// computed from a row's length is aligned only then.
static OwningOpRef<KernelOp> assumeAlignedRows(KernelOp kernel,
                                               const Target &target) {
  Assumptions aligned;
  for (BlockArgument argument : kernel.getArguments())
    if (auto type = dyn_cast<MemRefType>(argument.getType());
        type && type.getRank() > 0 &&
        !isa<LayoutAttr, InterleaveAttr>(type.getLayout()))
      aligned.push_back({argument.getArgNumber(),
                         getUnitStrideDim(type).value_or(type.getRank() - 1),
                         kVectorBytes});
  OwningOpRef<KernelOp> copy = kernel.clone();
  assume(*copy, aligned, target);
  return copy;
}

VariantList::VariantList(KernelOp kernel, const Target &target)
    : kernel(kernel), hasProduct(holds<MmaOp>(kernel)),
      hasTma(hasProduct && target.bulkCopies) {
  assumeAlignedRows(kernel, target)->walk([&](Operation *op) {
    if (std::optional<TileTransfer> access = asAccess(op))
      noteAccess(op, *access);
  });
  for (const Array &array : llvm::make_second_range(arrays))
    largestTile = std::max(largestTile, array.tileElements);
  for (Array &array : llvm::make_second_range(arrays)) {
    array.isMinor = array.tileElements * kMinorRatio <= largestTile;
    MemRefType type = array.getType();
    if (std::optional<int64_t> dim = getUnitStrideDim(type))
      array.dims = {*dim};
    else if (auto layout = dyn_cast<StridedLayoutAttr>(type.getLayout()))
      for (int64_t open : llvm::reverse(llvm::seq(type.getRank())))
        if (ShapedType::isDynamic(layout.getStrides()[open]))
          array.dims.push_back(open);
    auto isIdle = [&](int64_t dim) { return array.widths[dim] == 0; };
    array.hasColumnTiles =
        array.isMinor && !array.dims.empty() && isIdle(array.dims.front());
    // Only TMA gains enough from those to be worth a variant.
    if (array.hasColumnTiles && !(hasTma && array.isBesideProduct))
      array.dims.clear();
    llvm::erase_if(array.dims, isIdle);
    if (auto *best = llvm::find(array.dims, array.fastestDim);
        best != array.dims.end())
      std::rotate(array.dims.begin(), best, best + 1);
  }
}

Assumptions VariantList::choose(Choice choice) const {
  Assumptions assumptions;
  for (const Array &array : llvm::make_second_range(arrays)) {
    bool isOpen = array.isPacked() ? hasTma : !array.dims.empty();
    std::optional<Assumption> chosen = isOpen ? choice(array) : std::nullopt;
    if (chosen && (chosen->alignment != 0 || chosen->isFlexible ||
                   !getUnitStrideDim(array.getType())))
      assumptions.push_back(*chosen);
  }
  return assumptions;
}

void VariantList::add(Choice choice) {
  Assumptions variant = choose(choice);
  if (!variant.empty() && variants.size() + 1 < kMaxVariants &&
      !llvm::is_contained(variants, variant))
    variants.push_back(variant);
}

/// A product's time goes into its factors, so theirs are the layouts worth
/// telling apart.
void VariantList::listForProduct() {
  SmallVector<const Array *> turnable;
  for (const Array &array : llvm::reverse(llvm::make_second_range(arrays)))
    if (array.dims.size() > 1 && array.role == Role::Factor)
      turnable.push_back(&array);
  auto addTurned = [&](ArrayRef<const Array *> turned, int64_t factorAlignment,
                       int64_t otherAlignment, bool withColumns = false) {
    add([&](const Array &array) -> std::optional<Assumption> {
      if (array.hasColumnTiles && !withColumns)
        return std::nullopt;
      int64_t alignment =
          array.role == Role::Other ? otherAlignment : factorAlignment;
      if (alignment == 0 || (array.isPacked() && alignment != kVectorBytes))
        return std::nullopt;
      if (array.isPacked())
        return Assumption{array.root.getArgNumber(), 0, alignment};
      return array.dense(array.dims[llvm::count(turned, &array)], alignment);
    });
  };
  // A layer's weights are all stored one way, as `nn.Linear`'s are transposed.
  // Each is a matrix or a stack of experts, unlike attention's keys and values.
  auto weights = llvm::filter_to_vector(turnable, [](const Array *array) {
    return array->isRightFactor && array->getType().getRank() <= 3;
  });
  addTurned({}, kVectorBytes, kVectorBytes, /*withColumns=*/true);
  addTurned({}, kVectorBytes, kVectorBytes);
  addTurned(weights, kVectorBytes, kVectorBytes);
  for (const Array *array : turnable)
    addTurned(array, kVectorBytes, kVectorBytes);
  addTurned(turnable, kVectorBytes, kVectorBytes);
  addTurned({}, kVectorBytes, 0);
  addTurned(ArrayRef(turnable).take_front(), kVectorBytes, 0);
  addTurned({}, kWordBytes, 0);
}

/// Scalars, broadcasts, offsets and ragged rows, at any position and in any
/// number, share one flexible variant. That leaves room to turn each array.
void VariantList::listForOthers() {
  auto addMajor = [&](function_ref<Assumption(const Array &)> choice) {
    add([&](const Array &array) {
      return array.isMinor ? std::nullopt : std::optional(choice(array));
    });
  };
  auto turn = [](const Array &array, bool isTurned) {
    return array.flexible(array.dims[isTurned && array.dims.size() > 1]);
  };
  add([](const Array &array) { return array.dense(array.dims.front()); });
  addMajor([&](const Array &array) { return turn(array, false); });
  for (const Array &turned : llvm::make_second_range(arrays))
    addMajor(
        [&](const Array &array) { return turn(array, &array == &turned); });
  addMajor([&](const Array &array) { return turn(array, true); });
  addMajor(
      [](const Array &array) { return array.unaligned(array.dims.front()); });
}

SmallVector<Assumptions> VariantList::list() {
  if (hasProduct)
    listForProduct();
  else
    listForOthers();
  variants.emplace_back();
  return variants;
}

std::optional<Assumption> VariantList::fit(const Array &array,
                                           const Placement &placement) const {
  if (array.isPacked())
    return Assumption{array.root.getArgNumber(), 0, kVectorBytes};
  std::optional<int64_t> dim = array.getContiguousDim(placement);
  if (!llvm::is_contained(array.dims, dim) || (array.isMinor && !hasProduct))
    return std::nullopt;
  Assumption flexible = array.flexible(*dim);
  if (placement.isBroadcast)
    return flexible.mayRepeat() ? std::optional(flexible) : std::nullopt;

  int64_t alignment = std::min(placement.alignment, placement.lengthAlignment);
  if (alignment < array.dense(*dim).alignment && flexible.isFlexible &&
      flexible.alignment <= placement.alignment)
    return flexible;
  // Under a word, only an alignment that covers several elements is of use.
  bool isUseless =
      alignment == 1 || (alignment < kWordBytes &&
                         8 * alignment <= getElementBits(array.getType()));
  Assumption dense = array.dense(*dim, isUseless ? 0 : alignment);
  dense.hasAnyPitch =
      placement.hasAnyPitch && hasTma && dense.alignment == kVectorBytes;
  return dense;
}

Assumptions VariantList::fit(const Placements &call) const {
  // Pointwise work gives all its tiles one distribution. Wide runs in it would
  // keep the accesses to an array that is contiguous nowhere from coalescing,
  // which costs more than it gains if that array is among the largest.
  if (!hasProduct && llvm::any_of(arrays, [&](const auto &entry) {
        const auto &[number, array] = entry;
        return !call[number].dim && !array.dims.empty() &&
               2 * array.tileElements > largestTile;
      }))
    return {};
  return choose([&](const Array &array) {
    return fit(array, call[array.root.getArgNumber()]);
  });
}

bool VariantList::accepts(const Assumptions &variant,
                          const Placements &call) const {
  return llvm::all_of(variant, [&](const Assumption &assumed) {
    const Array &array = arrays.at(assumed.argument);
    const Placement &placement = call[assumed.argument];
    if (array.isPacked())
      return true;
    bool needsPositivePitch =
        hasTma && !assumed.hasAnyPitch && assumed.alignment == kVectorBytes;
    return array.getContiguousDim(placement) == assumed.dim &&
           (!placement.isBroadcast || assumed.mayRepeat()) &&
           assumed.alignment <= placement.alignment &&
           (assumed.isFlexible ||
            assumed.alignment <= placement.lengthAlignment) &&
           !(needsPositivePitch && placement.hasAnyPitch);
  });
}

SmallVector<Assumptions> listVariants(KernelOp kernel, const Target &target) {
  return VariantList(kernel, target).list();
}

SmallVector<KernelOp> addExpectedVariants(SmallVectorImpl<KernelOp> &variants,
                                          ArrayRef<Placements> calls,
                                          const Target &target) {
  KernelOp general = variants.back();
  StringRef name = general->getAttrOfType<StringAttr>(kVariantOfAttr);
  VariantList list(general, target);
  SmallVector<Assumptions> assumed = list.list();
  SmallVector<KernelOp> taken;
  for (const Placements &call : calls) {
    auto *first = llvm::find_if(assumed, [&](const Assumptions &variant) {
      return list.accepts(variant, call);
    });
    size_t position = first - assumed.begin();
    Assumptions fitted = list.fit(call);
    if (!list.isTight(position) && !fitted.empty() && fitted != *first) {
      auto variant =
          cast<KernelOp>(OpBuilder(variants[position]).clone(*general));
      variant.setSymName((name + "_v" + Twine(variants.size())).str());
      variant->setAttr(kLaterVariantAttr, UnitAttr::get(variant.getContext()));
      assume(variant, fitted, target);
      assumed.insert(first, fitted);
      variants.insert(variants.begin() + position, variant);
    }
    taken.push_back(variants[position]);
  }
  return taken;
}

} // namespace weft::tile
