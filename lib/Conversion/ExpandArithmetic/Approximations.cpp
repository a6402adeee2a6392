// NVIDIA's special function unit. Its instructions know no subnormals: without
// `.ftz`, ptxas scales around each, which takes three more.

#include "Conversion/ExpandArithmetic/FloatOps.h"
#include "Conversion/ExpandArithmetic/Patterns.h"

#include <numbers>

using namespace mlir;

namespace weft::tile::expansion {

static Term approximate(Term x, const std::string &name, bool flushes = true) {
  return x.applyPtx(name + ".approx" + (flushes ? ".ftz" : "") + ".f32 $0, $1;",
                    "=f,f", x.getType());
}

static Term exp2(Term x) { return approximate(x, "ex2"); }
static Term exp(Term x) { return exp2(x * std::numbers::log2e); }
static Term log2(Term x) { return approximate(x, "lg2"); }
static Term log(Term x) { return log2(x) * std::numbers::ln2; }
static Term sqrt(Term x) { return approximate(x, "sqrt"); }

/// Quotients with one divisor share the reciprocal.
static Term divide(Term a, Term b) { return a * approximate(b, "rcp"); }

static bool isSingle(Operation *op) { return getResultElement(op).isF32(); }

static bool mayApproximate(Operation *op) {
  return isSingle(op) && hasFlags(op, arith::FastMathFlags::afn);
}

void addApproximationRules(Rules &rules, const Target &target) {
  if (!target.isCuda())
    return;
  rules.expand<math::Exp2Op>(exp2, mayApproximate);
  rules.expand<math::ExpOp>(exp, mayApproximate);
  rules.expand<math::Log2Op>(log2, mayApproximate);
  rules.expand<math::LogOp>(log, mayApproximate);
  rules.expand<math::SqrtOp>(sqrt, mayApproximate);
  rules.expand<arith::DivFOp>(divide, mayApproximate);
  rules.expandOp<math::RsqrtOp>(
      [](Operation *op, ArrayRef<Term> x) {
        return approximate(x[0], "rsqrt", mayApproximate(op));
      },
      isSingle);
}

} // namespace weft::tile::expansion
