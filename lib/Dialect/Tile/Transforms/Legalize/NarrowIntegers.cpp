// A tile of wide integers is computed in 32 bits if its range fits, or if only
// its low bits are used. Most other tiles of indices are a large scalar plus a
// small tile, and then only the scalar needs 64 bits:
//
//   n + iota < end     becomes   iota < clamp(end - n)
//   (n + iota) / d     becomes   n / d + (n % d + iota) / d
//
// As elsewhere, a sum of indices is taken not to overflow 64 bits.

#include "Dialect/Tile/Transforms/Legalize/NarrowIntegers.h"

#include "Dialect/Tile/Analysis/IndexFacts.h"
#include "Dialect/Tile/Transforms/Legalize/LowWords.h"
#include "Dialect/Tile/Utils/Int.h"
#include "Dialect/Tile/Utils/Numbers.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

using namespace mlir;

namespace weft::tile {

/// The most that the small part of a tile may be, either way.
constexpr int64_t kSmall = 1 << 28;
/// Stands for any larger scalar. Two small parts can't bridge it, and one can
/// be added to it in 32 bits.
constexpr int64_t kFar = 1 << 30;
/// Bounds the recursion on long chains.
constexpr int kMaxDepth = 64;

namespace {
/// A tile of indices as `base + offsets`.
struct Split {
  /// A scalar `index`.
  Value base;
  /// A tile of `i32`, from `-kSmall` to `kSmall`. Null stands for zeros.
  Value offsets;
};

class Narrower {
public:
  explicit Narrower(const Target &target) : target(target), words(ranges) {}

  void rewrite(Operation *op);
  void finish();

private:
  std::optional<Split> split(Value tile);
  std::optional<Split> splitResult(Operation *op);
  Value narrow(Operation *op);
  Value narrowComparison(arith::CmpIOp op);
  Value splitDivision(Operation *op);
  Value getClampedDifference(ImplicitLocOpBuilder &builder, Value a, Value b);
  void eraseUnused();

  const Target &target;
  IntegerRanges ranges;
  LowWords words;
  int depth = 0;
  DenseMap<Value, std::optional<Split>> splits;
  /// Ops that may have lost, or never had, a user.
  SetVector<Operation *> suspects;
  DenseSet<Operation *> erased;
};
} // namespace

static bool isWideTile(Value value) {
  return isa<TensorType>(value.getType()) && isWide(value);
}

/// A tile with the shape of `model`.
static Value splat(ImplicitLocOpBuilder &builder, Value model, Value scalar) {
  return BroadcastOp::create(
      builder, withElement(model.getType(), scalar.getType()), scalar);
}

std::optional<Split> Narrower::split(Value tile) {
  if (auto found = splits.find(tile); found != splits.end())
    return found->second;
  std::optional<Split> parts;
  if (Operation *op = tile.getDefiningOp(); op && depth < kMaxDepth) {
    ++depth;
    parts = splitResult(op);
    --depth;
  }
  if (parts)
    for (Value part : {parts->base, parts->offsets})
      if (Operation *op = part ? part.getDefiningOp() : nullptr)
        suspects.insert(op);
  if (parts && parts->offsets &&
      !ranges.isWithin(parts->offsets, -kSmall, kSmall))
    parts.reset();
  return splits[tile] = parts;
}

std::optional<Split> Narrower::splitResult(Operation *op) {
  if (op->getNumResults() != 1)
    return std::nullopt;
  Value tile = op->getResult(0);
  ImplicitLocOpBuilder builder = getBuilderAfter(tile);
  if (APInt number; matchPattern(tile, m_ConstantInt(&number)))
    return Split{Int(number.getSExtValue()).asIndex(builder), nullptr};
  if (isa<BroadcastOp>(op) && op->getOperand(0).getType().isIndex())
    return Split{op->getOperand(0), nullptr};
  if (ranges.isWithin(tile, -kSmall, kSmall)) {
    Value offsets = words.get(tile);
    return Split{Int(0).asIndex(builder), offsets};
  }
  if (!isa<BroadcastOp, ReshapeOp, TransposeOp, arith::AddIOp, arith::SubIOp,
           arith::MulIOp>(op) ||
      !isa<TensorType>(op->getOperand(0).getType()))
    return std::nullopt;
  std::optional<Split> a = split(op->getOperand(0));
  std::optional<Split> b = split(op->getOperands().back());
  if (!a || !b)
    return std::nullopt;
  if (op->getNumOperands() == 1)
    return Split{a->base,
                 a->offsets ? cloneOnWords(builder, op, a->offsets) : nullptr};

  Int first(builder, a->base);
  Int second(builder, b->base);
  if (isa<arith::MulIOp>(op)) {
    if (b->offsets)
      std::swap(a, b);
    if (b->offsets || !ranges.isWithin(b->base, -kSmall, kSmall))
      return std::nullopt;
    Value base = (first * second).asIndex(builder);
    if (!a->offsets)
      return Split{base, nullptr};
    Value factor = splat(builder, tile, Int(builder, b->base).asI32(builder));
    return Split{base, cloneOnWords(builder, op, {a->offsets, factor})};
  }
  bool adds = isa<arith::AddIOp>(op);
  Value base = (adds ? first + second : first - second).asIndex(builder);
  if (!b->offsets || (adds && !a->offsets))
    return Split{base, a->offsets ? a->offsets : b->offsets};
  Value left =
      a->offsets ? a->offsets : splat(builder, tile, Int(0).asI32(builder));
  return Split{base, cloneOnWords(builder, op, {left, b->offsets})};
}

/// `a - b` as an `i32`, kept from `-kFar` to `kFar`.
Value Narrower::getClampedDifference(ImplicitLocOpBuilder &builder, Value a,
                                     Value b) {
  Int left(builder, a);
  Int right(builder, b);
  Int difference = left - right;
  ConstantIntRanges x = ranges.get(a);
  ConstantIntRanges y = ranges.get(b);
  bool overflows = false;
  bool underflows = false;
  APInt most = x.smax().ssub_ov(y.smin(), overflows);
  APInt least = x.smin().ssub_ov(y.smax(), underflows);
  if (!overflows && !underflows) {
    if (least.slt(-kFar))
      difference = max(difference, -kFar);
    if (most.sgt(kFar))
      difference = min(difference, kFar);
    return difference.asI32(builder);
  }
  // As an unsigned number, the distance always fits.
  Value distance = difference.asIndex(builder);
  Int below(builder, arith::MaxUIOp::create(builder, distance,
                                            Int(-kFar).asIndex(builder)));
  Int above(builder, arith::MinUIOp::create(builder, distance,
                                            Int(kFar).asIndex(builder)));
  Int negative = below.toI32();
  return select(less(left, right), negative, above.toI32()).asI32(builder);
}

Value Narrower::narrowComparison(arith::CmpIOp op) {
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  using enum arith::CmpIPredicate;
  arith::CmpIPredicate predicate = op.getPredicate();
  if (words.fits(op.getLhs()) && words.fits(op.getRhs())) {
    Value left = words.get(op.getLhs());
    return arith::CmpIOp::create(builder, predicate, left,
                                 words.get(op.getRhs()));
  }
  if (!getElementTypeOrSelf(op.getLhs()).isIndex() ||
      llvm::is_contained({ult, ule, ugt, uge}, predicate))
    return nullptr;
  std::optional<Split> a = split(op.getLhs());
  std::optional<Split> b = split(op.getRhs());
  if (!a || !b || (!a->offsets && !b->offsets))
    return nullptr;
  // The scalar joins the right side, unless that would leave the left empty.
  bool joinsRight = a->offsets != nullptr;
  if (!joinsRight)
    std::swap(a, b);
  Value limit = splat(builder, a->offsets,
                      getClampedDifference(builder, b->base, a->base));
  if (b->offsets)
    limit = arith::AddIOp::create(builder, b->offsets, limit);
  return joinsRight
             ? arith::CmpIOp::create(builder, predicate, a->offsets, limit)
             : arith::CmpIOp::create(builder, predicate, limit, a->offsets);
}

/// Of an unsigned quotient or remainder by a scalar.
Value Narrower::splitDivision(Operation *op) {
  std::optional<Split> a = split(op->getOperand(0));
  std::optional<Split> b = split(op->getOperand(1));
  if (!a || !b || !a->offsets || b->offsets ||
      !ranges.isWithin(a->offsets, 0, kSmall) ||
      !(isNonNegative(a->base) || ranges.isWithin(a->base, 0, INT64_MAX)))
    return nullptr;
  ImplicitLocOpBuilder builder(op->getLoc(), op);
  Value tile = op->getResult(0);
  Int base(builder, a->base);
  Int divisor(builder, b->base);
  if (divisor.is(0))
    return nullptr;
  // A tile that starts at a multiple, as of a page, has the same remainders
  // wherever that is.
  std::optional<int64_t> constant = divisor.getConstant();
  bool isMultiple = constant > 0 && getDivisor(a->base) % *constant == 0;
  Int rest = isMultiple ? 0 : base % divisor;
  // Past `kFar`, all that counts is how far `rest` is below the divisor. So
  // both shrink by the same amount, or `rest` to zero.
  Int dropped;
  Int shrunk = divisor;
  if (!ranges.isWithin(b->base, 0, kFar)) {
    auto minUnsigned = [&](const Int &x, const Int &y) {
      Value left = x.asIndex(builder);
      return Int(builder,
                 arith::MinUIOp::create(builder, left, y.asIndex(builder)));
    };
    shrunk = minUnsigned(divisor, kFar);
    dropped = minUnsigned(rest, divisor - shrunk);
  }
  Value numerators = arith::AddIOp::create(
      builder, a->offsets,
      splat(builder, tile, (rest - dropped).asI32(builder)));
  Value divisors = splat(builder, tile, shrunk.asI32(builder));
  Value result =
      convertInteger(builder, cloneOnWords(builder, op, {numerators, divisors}),
                     builder.getIndexType());
  if (isa<arith::DivUIOp>(op))
    return arith::AddIOp::create(
        builder, splat(builder, tile, (base / divisor).asIndex(builder)),
        result);
  if (dropped.is(0))
    return result;
  Value isBelow = arith::CmpIOp::create(builder, arith::CmpIPredicate::ult,
                                        numerators, divisors);
  Value restored = arith::AddIOp::create(
      builder, result, splat(builder, tile, dropped.asIndex(builder)));
  return arith::SelectOp::create(builder, isBelow, restored, result);
}

/// What can replace the result of `op`, if anything.
Value Narrower::narrow(Operation *op) {
  Value source = op->getOperands().back();
  Value result = op->getResult(0);
  Type element = getElementTypeOrSelf(result);
  // The low words of `result` are computed between `op` and this.
  ImplicitLocOpBuilder builder = getBuilderAfter(result);
  auto fromWords = [&](Value wide) {
    return convertInteger(builder, words.get(wide), element);
  };
  if (isa<arith::TruncIOp, arith::IndexCastOp, arith::IndexCastUIOp>(op) &&
      isWide(source) && !isWide(result))
    return source.getDefiningOp() && words.canCompute(source.getDefiningOp())
               ? fromWords(source)
               : nullptr;
  if (!isa<TensorType>(result.getType()))
    return nullptr;
  if (isa<arith::SIToFPOp>(op))
    return isWide(source) && words.fits(source) ? fromWords(source) : nullptr;
  if (auto comparison = dyn_cast<arith::CmpIOp>(op))
    return isWide(source) ? narrowComparison(comparison) : nullptr;
  if (!isWide(result) || !llvm::any_of(op->getOperands(), isWideTile) ||
      isa<CastOpInterface>(op))
    return nullptr;
  if (words.canCompute(op) && words.fits(result))
    return fromWords(result);
  // Elsewhere a guard keeps indices in 32 bits.
  if (isa<arith::DivUIOp, arith::RemUIOp>(op) && element.isIndex() &&
      target.indexBits == 64)
    return splitDivision(op);
  return nullptr;
}

void Narrower::rewrite(Operation *op) {
  if (op->getNumResults() != 1 || op->getNumOperands() == 0)
    return;
  if (Value replacement = narrow(op)) {
    op->getResult(0).replaceAllUsesWith(replacement);
    suspects.insert(op);
  }
}

void Narrower::eraseUnused() {
  while (!suspects.empty()) {
    Operation *op = suspects.pop_back_val();
    if (erased.contains(op) || !isOpTriviallyDead(op))
      continue;
    for (Value operand : op->getOperands())
      if (Operation *source = operand.getDefiningOp())
        suspects.insert(source);
    op->walk([&](Operation *inner) { erased.insert(inner); });
    op->erase();
  }
}

/// Where the wide tile is needed after all, its low words come free.
void Narrower::finish() {
  SmallVector<std::pair<Operation *, Operation *>> twins;
  for (auto [wide, low] : words.getKnown()) {
    Operation *first = wide.getDefiningOp();
    Operation *second = low.getDefiningOp();
    if (second)
      suspects.insert(second);
    if (first && second && first->getName() == second->getName() &&
        isa<arith::AddIOp, arith::SubIOp, arith::MulIOp, ReduceOp, ScanOp>(
            first) &&
        !words.fits(wide))
      twins.emplace_back(first, second);
  }
  eraseUnused();
  llvm::erase_if(twins, [&](const auto &pair) {
    return erased.contains(pair.first) || erased.contains(pair.second);
  });
  erased.clear();
  for (auto [wide, low] : twins) {
    ImplicitLocOpBuilder builder = getBuilderAfter(wide->getResult(0));
    low->getResult(0).replaceAllUsesWith(
        convertInteger(builder, wide->getResult(0), builder.getI32Type()));
    suspects.insert(low);
  }
  eraseUnused();
}

void narrowIntegers(KernelOp kernel, const Target &target) {
  SmallVector<Operation *> ops;
  kernel.walk([&](Operation *op) { ops.push_back(op); });
  Narrower narrower(target);
  for (Operation *op : ops)
    narrower.rewrite(op);
  narrower.finish();
}

} // namespace weft::tile
