// Elementary functions in f32. All but `exp` and `exp2` are computed here, as
// the devices' own are inaccurate near their zeros or for large arguments.

#include "Conversion/ExpandArithmetic/FloatOps.h"
#include "Conversion/ExpandArithmetic/Patterns.h"

#include <numbers>

using namespace mlir;
using std::numbers::ln2, std::numbers::log2e, std::numbers::log10e;

namespace weft::tile::expansion {

/// Coefficients start with the constant term.
static Term evaluate(Term x, ArrayRef<double> coefficients) {
  Term sum = x.like(coefficients.back());
  for (double coefficient : llvm::reverse(coefficients.drop_back()))
    sum = fma(sum, x, coefficient);
  return sum;
}

/// NaN passes through both.
static Term atMost(Term x, double limit) {
  return select((x > limit) & ~isNan(x), limit, x);
}
static Term atLeast(Term x, double limit) {
  return select((x < limit) & ~isNan(x), limit, x);
}

/// Rounds down to 12 significant bits, so that its product with any exponent or
/// with a `keepTwelveBits` is exact.
static double getLeadingPart(double constant) {
  int shift = 11 - std::ilogb(constant);
  return std::ldexp(std::floor(std::ldexp(constant, shift)), -shift);
}

static Term keepTwelveBits(Term x) {
  return (x.toBits() & 0xFFFFF000).toFloat(x.getType());
}

//===----------------------------------------------------------------------===//
// Exponentials
//===----------------------------------------------------------------------===//

/// For a whole `n` in [-126, 127]. The sum's low bits are the biased exponent.
static Term powerOfTwo(Term n) {
  return ((n + (0x1p23 + 127)).toBits() << 23).toFloat(n.getType());
}

/// Taylor's series, for |r| <= ln(2) / 2.
static Term expm1NearZero(Term r) {
  Term rest =
      evaluate(r, {1. / 2, 1. / 6, 1. / 24, 1. / 120, 1. / 720, 1. / 5040});
  return fma(r * r, rest, r);
}

static Term expByExp2(Term x) { return (x * log2e).apply<math::Exp2Op>(); }

static Term exponentialMinusOne(Term x) {
  // Outside these limits the result is -1 or infinite.
  Term bounded = atLeast(atMost(x, 89), -20);
  Term n = floor(fma(bounded, log2e, 0.5));
  double leading = getLeadingPart(ln2);
  Term r = fma(n, leading - ln2, fma(n, -leading, bounded));
  // 2^n (1 + p) - 1, by halves because 2^128 would overflow.
  Term half = powerOfTwo(n - 1);
  Term result = fma(half, expm1NearZero(r), half - 0.5) * 2;
  return select(abs(x) < 0x1p-25, x, result);
}

/// e / (e + 2) with e = expm1(2|x|), or 1 - 2 / (e + 2) where that is closer.
static Term tanh(Term x) {
  Term e = exponentialMinusOne(atMost(abs(x), 10) * 2);
  Term isLarge = e > 2;
  Term quotient = divideRoughly(select(isLarge, 2, e), e + 2);
  return copySign(select(isLarge, e.like(1) - quotient, quotient), x);
}

static Term erf(Term x) {
  // Minimax fits, each within 3e-9 of erf: erf(x) / x - 1 in x^2 up to 1, and
  // log2(erfc(x)) in x - 1 from there to 4, where erf rounds to 1.
  constexpr double kSmall[] = {0.128379166,  -0.37612626,   0.112835854,
                               -0.026853811, 0.00518832635, -0.000801017974,
                               7.85381126e-5};
  constexpr double kLarge[] = {-2.66841674,   -3.80722332,  -1.21637571,
                               -0.0598127842, 0.0141548999, -0.00254069362,
                               0.000240677487};
  Term size = atMost(abs(x), 4);
  Term small = fma(size, evaluate(size * size, kSmall), size);
  Term large = x.like(1) - evaluate(size - 1, kLarge).apply<math::Exp2Op>();
  return copySign(select(size < 1, small, large), x);
}

//===----------------------------------------------------------------------===//
// Logarithms and powers
//===----------------------------------------------------------------------===//

namespace {
/// 2^exponent * mantissa, with the mantissa in [sqrt(1/2), sqrt(2)).
struct Split {
  Term exponent;
  Term mantissa;
};
} // namespace

static Split split(Term x) {
  Term isSubnormal = x < 0x1p-126;
  Term bits = select(isSubnormal, x * 0x1p24, x).toBits();
  Term lowest = x.like(std::numbers::sqrt2 / 2).toBits();
  Term shift = (bits - lowest).apply<arith::ShRSIOp>(23);
  Term exponent = select(isSubnormal, shift - 24, shift);
  return {exponent.convert<arith::SIToFPOp>(x.getType()),
          (bits - (shift << 23)).toFloat(x.getType())};
}

/// With s = (m - 1) / (m + 1), ln(m) is 2s + s * this.
static Term sumLogTail(Term s) {
  Term square = s * s;
  return square * evaluate(square, {2. / 3, 2. / 5, 2. / 7, 2. / 9, 2. / 11});
}

/// As 2s = f - sf, the error of `s` stays out of the leading term.
static Term logNearOne(Term m) {
  Term f = m - 1;
  Term s = divideRoughly(f, m + 1);
  return fma(s, sumLogTail(s) - f, f);
}

/// `result` is right for a positive, finite `x`.
static Term completeLog(Term x, Term result) {
  Term special = select(x == 0, -kInfinity, select(x < 0, kNan, x));
  return select((x > 0) & (x < kInfinity), result, special);
}

static Term addMultiple(Term exponent, double constant, Term rest) {
  double leading = getLeadingPart(constant);
  return fma(exponent, leading, fma(exponent, constant - leading, rest));
}

static Term log(Term x) {
  auto [exponent, mantissa] = split(x);
  return completeLog(x, addMultiple(exponent, ln2, logNearOne(mantissa)));
}

static Term log2(Term x) {
  auto [exponent, mantissa] = split(x);
  return completeLog(x, fma(logNearOne(mantissa), log2e, exponent));
}

static Term log10(Term x) {
  auto [exponent, mantissa] = split(x);
  return completeLog(
      x, addMultiple(exponent, ln2 * log10e, logNearOne(mantissa) * log10e));
}

static Term log1p(Term x) {
  Term sum = x + 1;
  auto [exponent, mantissa] = split(sum);
  // What the sum rounded away, times the slope there.
  Term lost = divideRoughly(x - (sum - 1), sum);
  Term result = addMultiple(exponent, ln2, logNearOne(mantissa) + lost);
  return select(sum == 1, x, completeLog(sum, result));
}

/// log2(x) to about 29 bits, as a part of 12 bits and the rest.
static std::pair<Term, Term> log2InTwoParts(Term x) {
  auto [exponent, m] = split(x);
  Term f = m - 1, divisor = m + 1;
  Term s = divideRoughly(f, divisor);
  Term sHigh = keepTwelveBits(s), divisorHigh = keepTwelveBits(divisor);
  Term divisorLow = m - (divisorHigh - 1);
  Term sLow =
      divideRoughly(f - sHigh * divisorHigh - sHigh * divisorLow, divisor);
  s = sHigh + sLow;

  double slope = 2 * log2e, slopeHigh = getLeadingPart(slope);
  Term high = sHigh * slopeHigh;
  Term low = fma(s * log2e, sumLogTail(s),
                 fma(sLow, slope, sHigh * (slope - slopeHigh)));
  Term leading = keepTwelveBits(exponent + high + low);
  return {leading, exponent - leading + high + low};
}

/// For a positive, finite `x`.
static Term powerOfPositive(Term x, Term y) {
  auto [logHigh, logLow] = log2InTwoParts(x);
  // Past this, any power of a number other than 1 is zero or infinite.
  y = atLeast(atMost(y, 0x1p40), -0x1p40);
  Term yHigh = keepTwelveBits(y);
  Term high = yHigh * logHigh, low = fma(y - yHigh, logHigh, y * logLow);

  Term whole = floor(high + low + 0.5);
  Term n = atLeast(atMost(whole, 160), -160);
  Term fraction = select(n == whole, high - n + low, 0);
  Term half = floor(n * 0.5), scale = powerOfTwo(half);
  return fma(expm1NearZero(fraction * ln2), scale, scale) *
         powerOfTwo(n - half);
}

/// With the special cases of C's `pow`.
static Term power(Term x, Term y) {
  Term size = abs(x), isZero = size == 0;
  Term isOrdinary = (size > 0) & (size < kInfinity);
  Term limit = select(isZero ^ (y > 0), x.like(kInfinity), 0);
  Term result = select(isOrdinary, powerOfPositive(size, y), limit);

  Term isWhole = floor(y) == y;
  Term isOdd = isWhole & (floor(y * 0.5) < y * 0.5);
  result = select(isOdd, copySign(result, x), result);
  Term isComplex = isOrdinary & (x < 0) & ~isWhole;
  result = select(isComplex | isUnordered(x, y), kNan, result);
  return select((x == 1) | (y == 0), 1, result);
}

//===----------------------------------------------------------------------===//
// Sine and cosine
//===----------------------------------------------------------------------===//

/// The 96 bits of 2/pi that decide `2^(exponent - 150) * n * 2/pi` modulo 4 for
/// an integer `n`, with the binary point after the second. The high word is
/// first, and `exponent` is in [120, 255].
static Terms getBitsOfTwoOverPi(Term exponent) {
  constexpr uint32_t kWords[] = {0,          0xA2F9836E, 0x4E441529,
                                 0xFC2757D1, 0xF534DDC0, 0xDB629599,
                                 0x3C439041, 0xFE5163AB};
  Term first = exponent - 120;
  SmallVector<Term> words;
  for (unsigned i = 0; i < 4; ++i)
    words.push_back(first.like(kWords[i]));
  for (unsigned skipped = 1; skipped + 4 <= std::size(kWords); ++skipped) {
    Term isBefore = first < 32 * skipped;
    for (auto [i, word] : llvm::enumerate(words))
      word = select(isBefore, word, kWords[skipped + i]);
  }
  Term left = first & 31, right = left ^ 31;
  Terms window;
  for (unsigned i = 0; i < 3; ++i)
    window.push_back((words[i] << left) | (words[i + 1] >> 1 >> right));
  return window;
}

namespace {
/// quadrant * pi/2 + rest, with |rest| <= pi/4.
struct Angle {
  Term quadrant;
  Term rest;
};
} // namespace

/// Payne and Hanek's reduction of `x >= 0`. It works in integers, so it is
/// accurate for every `x` whether or not the device fuses.
static Angle reduceAngle(Term x) {
  Term bits = x.toBits();
  Term significand = (bits & 0x7FFFFF) | 0x800000;
  Terms window = getBitsOfTwoOverPi(bits >> 23);
  auto multiply = [&](Term word) {
    auto op = arith::MulUIExtendedOp::create(x.getBuilder(), significand, word);
    return std::pair(x.like(op.getLow()), x.like(op.getHigh()));
  };
  auto [middleLow, middleHigh] = multiply(window[1]);
  Term low = middleLow + multiply(window[2]).second;
  Term carry = low.compare(arith::CmpIPredicate::ult, middleLow);
  // The last term lets `low` count as signed, so that the two never cancel.
  Term high = significand * window[0] + middleHigh +
              carry.convert<arith::ExtUIOp>(low.getType()) + (low >> 31);

  Term quadrant = (high + (1 << 29)) >> 30;
  Term coarse = (high - (quadrant << 30)).convert<arith::SIToFPOp>(x.getType());
  Term fine = low.convert<arith::SIToFPOp>(x.getType());
  Term rest = fma(fine, 0x1p-32, coarse) * (std::numbers::pi / 2 * 0x1p-30);
  Term isSmall = x < std::numbers::pi / 4;
  return {select(isSmall, 0, quadrant), select(isSmall, x, rest)};
}

/// sin(|x| + quarterTurns * pi/2), by Taylor's series.
static Term sineAfter(Term x, int quarterTurns) {
  Term size = abs(x);
  auto [quadrant, r] = reduceAngle(size);
  quadrant = quadrant + quarterTurns;
  Term square = r * r;
  Term sine =
      fma(r * square,
          evaluate(square, {-1. / 6, 1. / 120, -1. / 5040, 1. / 362880}), r);
  Term cosine = evaluate(
      square, {1, -1. / 2, 1. / 24, -1. / 720, 1. / 40320, -1. / 3628800});
  Term result = select((quadrant & 1) == 0, sine, cosine);
  result = select((quadrant & 2) == 0, result, negate(result));
  return select(size < kInfinity, result, kNan);
}

static Term sin(Term x) {
  Term signBit = x.toBits() & 0x80000000;
  return (sineAfter(x, 0).toBits() ^ signBit).toFloat(x.getType());
}

static Term cos(Term x) { return sineAfter(x, 1); }

void addElementaryRules(Rules &rules, const Target &target) {
  rules.widen<math::CosOp, math::ErfOp, math::ExpOp, math::Exp2Op,
              math::ExpM1Op, math::LogOp, math::Log10Op, math::Log1pOp,
              math::Log2Op, math::PowFOp, math::SinOp, math::TanhOp>(
      Widening::Float, isHalfWidthFloat);
  if (target.isCuda())
    rules.expand<math::ExpOp>(expByExp2);
  rules.expand<math::CosOp>(cos);
  rules.expand<math::ErfOp>(erf);
  rules.expand<math::ExpM1Op>(exponentialMinusOne);
  rules.expand<math::LogOp>(log);
  rules.expand<math::Log10Op>(log10);
  rules.expand<math::Log1pOp>(log1p);
  rules.expand<math::Log2Op>(log2);
  rules.expand<math::PowFOp>(power);
  rules.expand<math::SinOp>(sin);
  rules.expand<math::TanhOp>(tanh);
}

} // namespace weft::tile::expansion
