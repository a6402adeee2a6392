// 8-bit floats. Every op on them is computed in f32, between two conversions.

#include "Conversion/ExpandArithmetic/FloatOps.h"
#include "Conversion/ExpandArithmetic/Patterns.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace weft::tile::expansion {

constexpr int kSingleFractionBits = 23, kSingleBias = 127;
constexpr int kNanCode = 0x7F, kSignBit = 0x80;

static bool hasInfinity(Type type) { return isa<Float8E5M2Type>(type); }

/// The next code is an infinity or, where there is none, NaN.
static int getLargestCode(Type type) { return hasInfinity(type) ? 0x7B : 0x7E; }

static std::string getPtxPair(Type type) {
  return hasInfinity(type) ? "e5m2x2" : "e4m3x2";
}

static Term toWord(Term x) {
  return x.toBits().convert<arith::ExtUIOp>(x.getBuilder().getI32Type());
}

static Term fromCode(Term code, Type type) {
  return code.convert<arith::TruncIOp>(code.getBuilder().getI8Type())
      .toFloat(type);
}

//===----------------------------------------------------------------------===//
// From 8 bits
//===----------------------------------------------------------------------===//

/// Converts an f16 or f32 that `type` holds exactly.
static Term convertExactly(Term x, Type type) {
  if (x.getType() == type)
    return x;
  x = x.convert<arith::ExtFOp>(x.getBuilder().getF32Type());
  return type.isF64() ? x.convert<arith::ExtFOp>(type)
                      : x.convert<arith::TruncFOp>(type);
}

/// Needs no f16, and no subnormal.
static Term decodeByWayOfF32(Operation *op, ArrayRef<Term> x) {
  Type type = x[0].getType(), f32 = x[0].getBuilder().getF32Type();
  int fraction = getFractionBits(type), bias = getBias(type);
  Term code = toWord(x[0]), size = code & ~kSignBit;
  Term moved = size << (kSingleFractionBits - fraction);
  Term subnormal =
      size.convert<arith::SIToFPOp>(f32) * std::ldexp(1.0, 1 - bias - fraction);
  Term finite = select(size < (1 << fraction), subnormal.toBits(),
                       moved + ((kSingleBias - bias) << kSingleFractionBits));
  Term bits = select(size > getLargestCode(type), moved | 0x7F800000, finite);
  return convertExactly((bits | (code & kSignBit) << 24).toFloat(f32),
                        getResultElement(op));
}

static Value toHalves(Term word) {
  ImplicitLocOpBuilder &builder = word.getBuilder();
  Value words = vector::FromElementsOp::create(
      builder, VectorType::get(1, word.getType()), Value(word));
  return vector::BitCastOp::create(
      builder, VectorType::get(2, builder.getF16Type()), words);
}

static Terms splitHalves(Operation *op, Term halves) {
  Terms results;
  for (int64_t lane : {0, 1})
    results.push_back(convertExactly(halves.like(vector::ExtractOp::create(
                                         halves.getBuilder(), halves, lane)),
                                     getResultElement(op)));
  return results;
}

/// An e5m2 is the high byte of an f16. An e4m3 moves down a bit, into an f16
/// that is 256 times too small.
static Terms decodeByShifts(Operation *op, Term low, Term high) {
  constexpr int kEach = 0x10001;
  Term codes = toWord(low);
  codes = codes | toWord(high) << 16;
  if (hasInfinity(low.getType()))
    return splitHalves(op, low.like(toHalves(codes << 8)));
  Term sizes = codes & (kNanCode * kEach);
  // Only NaN carries, into the bit that completes the f16's exponent.
  Term nans = (sizes + kEach) & (kSignBit * kEach);
  Term signs = (codes ^ sizes) << 8;
  Value halves = toHalves(signs | (sizes | nans) << 7);
  ImplicitLocOpBuilder &builder = low.getBuilder();
  Value scale = arith::ConstantOp::create(
      builder, DenseElementsAttr::get(cast<VectorType>(halves.getType()),
                                      builder.getF16FloatAttr(256)));
  return splitHalves(op,
                     low.like(arith::MulFOp::create(builder, halves, scale)));
}

/// Two bytes that are neighbours in a register stay there.
static Term joinBytes(Term low, Term high) {
  ImplicitLocOpBuilder &builder = low.getBuilder();
  Type i16 = builder.getI16Type();
  auto first = Value(low).getDefiningOp<vector::ExtractOp>();
  auto second = Value(high).getDefiningOp<vector::ExtractOp>();
  if (first && second && first.getSource() == second.getSource() &&
      first.getSourceVectorType().getShape() == ArrayRef<int64_t>{4}) {
    int64_t lane = first.getStaticPosition().front();
    if (lane % 2 == 0 && second.getStaticPosition().front() == lane + 1)
      return low.like(vector::ExtractOp::create(
          builder,
          builder.createOrFold<vector::BitCastOp>(VectorType::get(2, i16),
                                                  first.getSource()),
          lane / 2));
  }
  Term wide = low.convert<arith::ExtUIOp>(i16);
  return wide | high.convert<arith::ExtUIOp>(i16) << 8;
}

static Terms decodeByInstruction(Operation *op, Term low, Term high) {
  Term lowCode = low.toBits();
  Term word =
      joinBytes(lowCode, high.toBits())
          .applyPtx("cvt.rn.f16x2." + getPtxPair(low.getType()) + " $0, $1;",
                    "=r,h", low.getBuilder().getI32Type());
  return splitHalves(op, low.like(toHalves(word)));
}

//===----------------------------------------------------------------------===//
// To 8 bits, by `arith.truncf` or `tile.saturate`
//===----------------------------------------------------------------------===//

static Term toSingle(Term x) {
  return x.convert<arith::ExtFOp>(x.getBuilder().getF32Type());
}

static Term encodeByShifts(Operation *op, ArrayRef<Term> operands) {
  Type type = getResultElement(op);
  int fraction = getFractionBits(type), bias = getBias(type);
  int dropped = kSingleFractionBits - fraction;
  Term x = toSingle(operands[0]), size = getMagnitudeBits(x);
  Term odd = (size >> dropped) & 1;
  Term normal = ((size + ((1 << (dropped - 1)) - 1) + odd) >> dropped) -
                ((kSingleBias - bias) << fraction);
  // The last place of this number is the least subnormal, so adding it rounds.
  Term magic = x.like(std::ldexp(1.0, dropped + 1 - bias));
  Term sum = (size.toFloat(x.getType()) + magic).toBits();
  Term isSubnormal = size < ((kSingleBias + 1 - bias) << kSingleFractionBits);
  Term code = select(isSubnormal, sum - magic.toBits(), normal)
                  .apply<arith::MinUIOp>(getLargestCode(type) +
                                         (isa<SaturateOp>(op) ? 0 : 1));
  code = select(isNan(x), kNanCode, code);
  return fromCode(code | ((x.toBits() >> 24) & kSignBit), type);
}

/// The instruction always saturates.
static Terms encodeByInstruction(Operation *op, Term low, Term high) {
  Type type = getResultElement(op);
  low = toSingle(low);
  high = toSingle(high);
  Term codes =
      high.applyPtx("cvt.rn.satfinite." + getPtxPair(type) + ".f32 $0, $1, $2;",
                    "=h,f,f", low.getBuilder().getI16Type(), Value(low));
  if (!isa<SaturateOp>(op)) {
    // The last tie goes to the even code.
    double lastFinite = hasInfinity(type) ? 61440 - 0x1p-8 : 464;
    for (auto [x, unit] : {std::pair(low, 1), std::pair(high, 1 << 8)})
      codes = select(abs(x) > lastFinite, codes + unit, codes);
  }
  return {fromCode(codes, type), fromCode(codes >> 8, type)};
}

void addByteFloatRules(Rules &rules, const Target &target) {
  rules.widen<arith::AddFOp, arith::CmpFOp, arith::DivFOp, arith::FPToSIOp,
              arith::FPToUIOp, arith::MaximumFOp, arith::MaxNumFOp,
              arith::MinimumFOp, arith::MinNumFOp, arith::MulFOp, arith::RemFOp,
              arith::SIToFPOp, arith::SubFOp, arith::UIToFPOp, math::CeilOp,
              math::ClampFOp, math::CosOp, math::ErfOp, math::Exp2Op,
              math::ExpM1Op, math::ExpOp, math::FloorOp, math::FmaOp,
              math::IsFiniteOp, math::IsInfOp, math::IsNaNOp, math::Log10Op,
              math::Log1pOp, math::Log2Op, math::LogOp, math::PowFOp,
              math::RoundEvenOp, math::RoundOp, math::RsqrtOp, math::SinOp,
              math::SqrtOp, math::TanhOp, math::TruncOp>(Widening::Float,
                                                         isByteFloat);
  auto decodes = [](Operation *op) {
    return isByteFloat(getSourceElement(op));
  };
  auto encodes = [](Operation *op) {
    Type source = getSourceElement(op);
    return isByteFloat(getResultElement(op)) && isa<FloatType>(source) &&
           !source.isF64();
  };
  constexpr int64_t kFirstWithInstructions = 89;
  if (target.computeCapability >= kFirstWithInstructions) {
    rules.expandPairs<arith::ExtFOp>(decodeByInstruction, decodes);
    rules.expandPairs<arith::TruncFOp>(encodeByInstruction, encodes);
    rules.expandPairs<SaturateOp>(encodeByInstruction, encodes);
    return;
  }
  if (target.isCuda())
    rules.expandPairs<arith::ExtFOp>(decodeByShifts, decodes);
  else
    rules.expandOp<arith::ExtFOp>(decodeByWayOfF32, decodes);
  rules.expandOp<arith::TruncFOp>(encodeByShifts, encodes);
  rules.expandOp<SaturateOp>(encodeByShifts, encodes);
}

} // namespace weft::tile::expansion
