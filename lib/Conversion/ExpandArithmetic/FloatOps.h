// Exact operations on floats that other expansions are made of.

#ifndef WEFT_LIB_CONVERSION_EXPANDARITHMETIC_FLOATOPS_H
#define WEFT_LIB_CONVERSION_EXPANDARITHMETIC_FLOATOPS_H

#include "Conversion/ExpandArithmetic/Term.h"

#include "mlir/Dialect/Math/IR/Math.h"

#include <limits>

namespace weft::tile::expansion {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

inline Term abs(Term x) { return x.apply<mlir::math::AbsFOp>(); }
inline Term negate(Term x) { return x.apply<mlir::arith::NegFOp>(); }
inline Term hasSignBit(Term x) { return x.toBits() < 0; }

/// Vulkan may round the product, and every use allows for that.
Term fma(Term a, auto b, auto c) { return a.apply<mlir::math::FmaOp>(b, c); }

bool hasFlags(mlir::Operation *op, mlir::arith::FastMathFlags flags);

int getBias(mlir::Type type);
int getFractionBits(mlir::Type type);
inline int getFractionBits(Term x) { return getFractionBits(x.getType()); }
/// Ordered as the magnitudes are, with NaN above infinity.
Term getMagnitudeBits(Term x);
/// For a type without infinities, those of its NaN.
Term getInfinityBits(Term x);

/// By its bits. NVIDIA's Vulkan driver turns a float comparison and a select
/// into a minimum or maximum that drops NaN, but can't see through this.
Term isNan(Term x);

Term copySign(Term magnitude, Term sign);

/// A zero result may have either sign.
Term floor(Term x);

/// The device's own quotient: within 2.5 units in the last place for a normal
/// divisor up to 2^126.
Term divideRoughly(Term a, Term b);

} // namespace weft::tile::expansion

#endif // WEFT_LIB_CONVERSION_EXPANDARITHMETIC_FLOATOPS_H
