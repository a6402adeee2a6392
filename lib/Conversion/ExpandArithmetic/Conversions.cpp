// Conversions to and from floats. Each rounds once.
//
// Where one goes by way of f32, the first step rounds to odd: an inexact value
// takes the neighbour whose last bit is set, which is no narrower type's tie.

#include "Conversion/ExpandArithmetic/FloatOps.h"
#include "Conversion/ExpandArithmetic/Patterns.h"

using namespace mlir;
using arith::RoundingMode;

namespace weft::tile::expansion {

/// A bf16 is the high half of an f32.
static Term extendBFloat(Operation *op, ArrayRef<Term> x) {
  Builder builder(op);
  Term bits = x[0].toBits().convert<arith::ExtUIOp>(builder.getI32Type());
  return (bits << 16)
      .toFloat(builder.getF32Type())
      .convert<arith::ExtFOp>(getResultElement(op));
}

static Term truncateToBFloat(Term x) {
  Builder &builder = x.getBuilder();
  Term bits = x.toBits();
  Term rounded = bits + 0x7FFF + ((bits >> 16) & 1);
  // The carry could turn a NaN into an infinity or a zero.
  Term kept = select(isUnordered(x, x), 0x7FFF0000, rounded);
  return (kept >> 16)
      .convert<arith::TruncIOp>(builder.getI16Type())
      .toFloat(builder.getBF16Type());
}

namespace {
/// Where a value lies among those of a narrower type.
struct Neighbours {
  Term nearest;
  /// The encoding of the one towards zero. Adding one gives the other.
  Term innerBits;
  Term isInexact;
};
} // namespace

static Term toBitsOf(Term model, Term condition) {
  return condition.convert<arith::ExtUIOp>(model.getType());
}

/// On bits alone: drivers drop a conversion that is followed by its inverse.
static Neighbours findNeighbours(Term x, Type type) {
  Term nearest = x.convert<arith::TruncFOp>(type);
  Term nearestBits = nearest.toBits();
  int fraction = getFractionBits(x), kept = getFractionBits(nearest);

  // Subnormals share the lowest normal exponent.
  Term size = getMagnitudeBits(x);
  Term exponent = (size >> fraction).apply<arith::MaxSIOp>(1);
  Term significand = size - ((exponent - 1) << fraction);
  Term wanted = exponent - (getBias(x.getType()) - getBias(type));
  Term stored = wanted.apply<arith::MaxSIOp>(1);
  Term dropped =
      (stored - wanted + (fraction - kept)).apply<arith::MinSIOp>(fraction + 1);
  Term inner = ((stored - 1) << kept) + (significand >> dropped);
  Term largest =
      getInfinityBits(nearest).convert<arith::ExtUIOp>(size.getType()) - 1;
  Term isInexact =
      (inner > largest) | ((significand >> dropped << dropped) < significand);

  Term sign = toBitsOf(nearestBits, hasSignBit(x)) << (nearest.getWidth() - 1);
  Term bits = inner.apply<arith::MinSIOp>(largest).convert<arith::TruncIOp>(
      nearestBits.getType());
  Term isFinite = size < getInfinityBits(x);
  return {nearest, select(isFinite, bits | sign, nearestBits),
          isFinite & isInexact};
}

static Term truncateByWayOfF32(Operation *op, ArrayRef<Term> x) {
  Type f32 = Float32Type::get(op->getContext());
  auto [nearest, inner, isInexact] = findNeighbours(x[0], f32);
  return (inner | toBitsOf(inner, isInexact))
      .toFloat(f32)
      .convert<arith::TruncFOp>(getResultElement(op));
}

static Term truncateWithMode(arith::TruncFOp op, ArrayRef<Term> operands) {
  Term x = operands[0];
  Type type = getResultElement(op);
  auto [nearest, inner, isInexact] = findNeighbours(x, type);
  auto moveOutIf = [&](Term condition) {
    return (inner + toBitsOf(inner, isInexact & condition)).toFloat(type);
  };
  switch (*op.getRoundingmode()) {
  case RoundingMode::to_nearest_even:
    return nearest;
  case RoundingMode::toward_zero:
    return inner.toFloat(type);
  case RoundingMode::upward:
    return moveOutIf(~hasSignBit(x));
  case RoundingMode::downward:
    return moveOutIf(hasSignBit(x));
  case RoundingMode::to_nearest_away:
    // Setting the last bit moves a tie outwards, and nothing else past one.
    Term nudged = (x.toBits() | 1).toFloat(x.getType());
    return select(abs(x) < kInfinity, nudged, x).convert<arith::TruncFOp>(type);
  }
  llvm_unreachable("unknown rounding mode");
}

/// Rounds to odd at a place that leaves from 10 to 24 bits: enough for bf16,
/// and exact in f32.
template <typename OpT>
static Term convertIntegerToBFloat(OpT op, ArrayRef<Term> operands) {
  Term x = operands[0], odd = x;
  Term size = isa<arith::SIToFPOp>(op) ? x.apply<math::AbsIOp>() : x;
  for (unsigned length = 24; length < x.getWidth(); length += 14) {
    uint64_t dropped = (uint64_t{1} << (length - 10)) - 1;
    Term rounded = (x | ((x & dropped) + dropped)) & ~dropped;
    odd = select((size >> length) == 0, odd, rounded);
  }
  Term wide = odd.convert<OpT>(x.getBuilder().getF32Type());
  return wide.convert<arith::TruncFOp>(getResultElement(op));
}

void addConversionRules(Rules &rules, const Target &target) {
  auto toBFloat = [](Operation *op) { return getResultElement(op).isBF16(); };
  rules.expandOp<arith::SIToFPOp>(convertIntegerToBFloat<arith::SIToFPOp>,
                                  toBFloat);
  rules.expandOp<arith::UIToFPOp>(convertIntegerToBFloat<arith::UIToFPOp>,
                                  toBFloat);
  rules.expandOp<arith::TruncFOp>(truncateWithMode, [](Operation *op) {
    return cast<arith::TruncFOp>(op).getRoundingmode().has_value();
  });
  rules.expandOp<arith::TruncFOp>(
      truncateByWayOfF32, [isCuda = target.isCuda()](Operation *op) {
        Type type = getResultElement(op);
        return getSourceElement(op).isF64() &&
               (isCuda ? isByteFloat(type) : !type.isF32());
      });
  if (target.isCuda())
    return;

  // An integer that f32 rounds is infinite in f16.
  rules.widen<arith::SIToFPOp, arith::UIToFPOp, arith::FPToSIOp,
              arith::FPToUIOp>(Widening::Float, isHalfWidthFloat);
  rules.expandOp<arith::ExtFOp>(extendBFloat, [](Operation *op) {
    return getSourceElement(op).isBF16();
  });
  rules.expand<arith::TruncFOp>(truncateToBFloat, toBFloat);
}

} // namespace weft::tile::expansion
