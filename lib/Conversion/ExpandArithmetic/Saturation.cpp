// `tile.saturate`, as comparisons around an ordinary cast.

#include "Conversion/ExpandArithmetic/FloatOps.h"
#include "Conversion/ExpandArithmetic/Patterns.h"

using namespace mlir;

namespace weft::tile::expansion {

static Term resize(Term x, Type type, bool isUnsigned) {
  if (type.getIntOrFloatBitWidth() < x.getWidth())
    return x.convert<arith::TruncIOp>(type);
  return isUnsigned ? x.convert<arith::ExtUIOp>(type)
                    : x.convert<arith::ExtSIOp>(type);
}

/// The bits of an integer's largest value.
static unsigned getValueBits(Type type, bool isUnsigned) {
  return type.getIntOrFloatBitWidth() - (isUnsigned ? 0 : 1);
}

static Term clampInteger(Term x, bool fromUnsigned, Type type,
                         bool toUnsigned) {
  unsigned bits = getValueBits(type, toUnsigned);
  bool narrows = bits < getValueBits(x.getType(), fromUnsigned);
  if (x.getWidth() < 32)
    x = resize(x, x.getBuilder().getI32Type(), fromUnsigned);
  uint64_t largest = llvm::maxUIntN(bits);
  if (!fromUnsigned && (toUnsigned || narrows))
    x = x.apply<arith::MaxSIOp>(toUnsigned ? 0 : ~largest);
  if (narrows)
    x = fromUnsigned ? x.apply<arith::MinUIOp>(largest)
                     : x.apply<arith::MinSIOp>(largest);
  return resize(x, type, fromUnsigned);
}

static Term clampToInteger(Term x, Type type, bool isUnsigned, bool isCuda) {
  Builder &builder = x.getBuilder();
  if (x.getWidth() < 32)
    x = x.convert<arith::ExtFOp>(builder.getF32Type());
  Type wide = type.isInteger(64) ? type : builder.getI32Type();
  // Between these types the instruction saturates, and NaN gives 0.
  if (isCuda && x.getWidth() == 32 && !type.isInteger(64))
    return clampInteger(x.applyPtx(isUnsigned ? "cvt.rzi.u32.f32 $0, $1;"
                                              : "cvt.rzi.s32.f32 $0, $1;",
                                   "=r,f", wide),
                        isUnsigned, type, isUnsigned);
  unsigned bits = getValueBits(type, isUnsigned);
  uint64_t largest = llvm::maxUIntN(bits);
  double limit = std::ldexp(1.0, static_cast<int>(bits));
  Term whole = isUnsigned ? x.convert<arith::FPToUIOp>(wide)
                          : x.convert<arith::FPToSIOp>(wide);
  whole = select(x < limit, whole, largest);
  whole =
      select(x > (isUnsigned ? 0 : -limit), whole, isUnsigned ? 0 : ~largest);
  return select(isNan(x), 0, whole).convert<arith::TruncIOp>(type);
}

static Term clampFloat(Term x, Type type) {
  Builder &builder = x.getBuilder();
  if (x.getWidth() < 64)
    x = x.convert<arith::ExtFOp>(type.isF64() ? type : builder.getF32Type());
  double largest =
      APFloat::getLargest(cast<FloatType>(type).getFloatSemantics())
          .convertToDouble();
  return x.apply<arith::MinimumFOp>(largest)
      .apply<arith::MaximumFOp>(-largest)
      .convert<arith::TruncFOp>(type);
}

static Term convertInteger(Term x, bool isUnsigned, Type type) {
  // An integer that f32 rounds is past these types' range.
  bool mayOverflow = type.isF16() || isByteFloat(type);
  Type first = mayOverflow ? x.getBuilder().getF32Type() : type;
  Term real = isUnsigned ? x.convert<arith::UIToFPOp>(first)
                         : x.convert<arith::SIToFPOp>(first);
  return mayOverflow ? real.convert<SaturateOp>(type) : real;
}

void addSaturationRules(Rules &rules, const Target &target) {
  rules.expandOp<SaturateOp>(
      [isCuda = target.isCuda()](SaturateOp op, ArrayRef<Term> operands) {
        Term x = operands[0];
        Type type = getResultElement(op);
        if (isa<FloatType>(type))
          return x.isFloat() ? clampFloat(x, type)
                             : convertInteger(x, op.getSourceUnsigned(), type);
        if (x.isFloat())
          return clampToInteger(x, type, op.getResultUnsigned(), isCuda);
        return clampInteger(x, op.getSourceUnsigned(), type,
                            op.getResultUnsigned());
      });
}

} // namespace weft::tile::expansion
