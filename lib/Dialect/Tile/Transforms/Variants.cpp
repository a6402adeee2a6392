#include "Dialect/Tile/Transforms/Variants.h"

#include "Dialect/Tile/Analysis/Contiguity.h"
#include "Dialect/Tile/Analysis/Distributions.h"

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
};

class VariantList {
public:
  VariantList(KernelOp kernel, const Target &target);

  SmallVector<Assumptions> list();
  FailureOr<Assumptions> fit(StringRef placements);

private:
  using Choice = function_ref<std::optional<Assumption>(const Array &)>;

  void noteAccess(Operation *op, const TileTransfer &access);
  Assumptions choose(Choice choice) const;
  void add(Choice choice);
  void listForProduct();
  void listForOthers();

  KernelOp kernel;
  bool hasProduct;
  bool hasCopyEngine;
  std::map<unsigned, Array> arrays;
  SmallVector<Assumptions> variants;
};
} // namespace

static Role getRole(Value tile, DenseSet<Operation *> &seen) {
  Role role = Role::Other;
  for (OpOperand &use : tile.getUses()) {
    Operation *user = use.getOwner();
    if (isa<MmaOp>(user) && use.getOperandNumber() < 2)
      return Role::Factor;
    if ((isPointwise(user) ||
         isa<TransposeOp, BroadcastOp, ReshapeOp, BitcastOp, FmaOp>(user)) &&
        seen.insert(user).second) {
      Role further = getRole(user->getResult(0), seen);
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
  array.root = root;
  MemRefType type = array.getType();
  if (DenseSet<Operation *> seen; isa<LoadOp, GatherOp>(op))
    array.role = std::max(array.role, getRole(access.tile, seen));
  // Instructions on bytes take several that are adjacent along K.
  if (isa<LoadOp>(op) && getElementBits(type) == 8 &&
      llvm::any_of(access.tile.getUses(), [](OpOperand &use) {
        return isa<MmaOp>(use.getOwner()) && use.getOperandNumber() == 1;
      }))
    array.fastestDim = getRootDims(access.memory).end()[-2];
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

VariantList::VariantList(KernelOp kernel, const Target &target)
    : kernel(kernel), hasProduct(holds<MmaOp>(kernel)),
      hasCopyEngine(hasProduct && target.bulkCopies) {
  kernel.walk([&](Operation *op) {
    if (std::optional<TileTransfer> access = asAccess(op))
      noteAccess(op, *access);
  });
  int64_t largest = 0;
  for (const Array &array : llvm::make_second_range(arrays))
    largest = std::max(largest, array.tileElements);
  for (Array &array : llvm::make_second_range(arrays)) {
    array.isMinor = array.tileElements * kMinorRatio <= largest;
    MemRefType type = array.getType();
    if (std::optional<int64_t> dim = getUnitStrideDim(type))
      array.dims = {*dim};
    else if (auto layout = dyn_cast<StridedLayoutAttr>(type.getLayout()))
      for (int64_t open : llvm::reverse(llvm::seq(type.getRank())))
        if (ShapedType::isDynamic(layout.getStrides()[open]))
          array.dims.push_back(open);
    auto isIdle = [&](int64_t dim) { return array.widths[dim] == 0; };
    // A column of scales is likely cut from a row-major array.
    if (array.isMinor && !array.dims.empty() && isIdle(array.dims.front()))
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
    bool isOpen = array.isPacked() ? hasCopyEngine : !array.dims.empty();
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
                       int64_t otherAlignment) {
    add([&](const Array &array) -> std::optional<Assumption> {
      int64_t alignment =
          array.role == Role::Other ? otherAlignment : factorAlignment;
      if (alignment == 0 || (array.isPacked() && alignment != kVectorBytes))
        return std::nullopt;
      if (array.isPacked())
        return Assumption{array.root.getArgNumber(), 0, alignment};
      return array.dense(array.dims[llvm::count(turned, &array)], alignment);
    });
  };
  addTurned({}, kVectorBytes, kVectorBytes);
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

FailureOr<Assumptions> VariantList::fit(StringRef placements) {
  SmallVector<StringRef> words;
  placements.split(words, ',');
  SmallVector<std::pair<int64_t, char>> parsed;
  for (StringRef word : words) {
    if (word == "-")
      parsed.emplace_back(-1, '-');
    else if (word.size() == 2 && llvm::isDigit(word[0]) &&
             StringRef("dpu").contains(word[1]))
      parsed.emplace_back(word[0] - '0', word[1]);
  }
  if (parsed.size() != words.size() || words.size() != kernel.getNumArguments())
    return emitError(kernel.getLoc())
           << "can't fit a variant to '" << placements << "'; each of the "
           << kernel.getNumArguments()
           << " arguments needs '-', or a dimension and 'd', 'p' or 'u'";
  // The listed variants already tell a product's factors apart, and one array
  // that is contiguous nowhere would hold the others back.
  bool isWorthwhile = !hasProduct;
  Assumptions fitted =
      choose([&](const Array &array) -> std::optional<Assumption> {
        auto [dim, rows] = parsed[array.root.getArgNumber()];
        if (array.isMinor || isa<LayoutAttr>(array.getType().getLayout()))
          return std::nullopt;
        if (!llvm::is_contained(array.dims, dim)) {
          isWorthwhile = false;
          return std::nullopt;
        }
        if (rows == 'd')
          return array.dense(dim);
        return array.canFlex && (rows == 'p' || !isWrittenThrough(array.root))
                   ? array.flexible(dim)
                   : array.unaligned(dim);
      });
  return isWorthwhile ? fitted : Assumptions();
}

SmallVector<Assumptions> listVariants(KernelOp kernel, const Target &target) {
  return VariantList(kernel, target).list();
}

LogicalResult fitVariant(KernelOp general, StringRef placements,
                         const Target &target) {
  FailureOr<Assumptions> assumptions =
      VariantList(general, target).fit(placements);
  if (succeeded(assumptions))
    assume(general, *assumptions, target);
  return assumptions;
}

} // namespace weft::tile
