#include "Dialect/Tile/Analysis/IndexRange.h"

#include "Dialect/Tile/Analysis/IndexFacts.h"
#include "Dialect/Tile/Analysis/Signature.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace weft::tile {

/// Expressions are trees, so long chains could grow exponentially.
constexpr int kMaxNodes = 200;

namespace {
/// Bounds the absolute value of an index, or of a tile's, unless it depends on
/// data or on a long chain of ops.
class Magnitudes {
public:
  using Bound = std::optional<Expr>;

  Bound get(OpFoldResult number);

private:
  Bound ofArgument(BlockArgument argument);
  Bound ofCarried(scf::ForOp loop, BlockArgument carried);
  Bound ofResult(Operation *op);
  Bound ofBinary(Operation *op, Value left, Value right);

  int depth = 0;
  DenseMap<Value, Bound> known;
};
} // namespace

static bool takeNodes(const Expr &expression, int &budget) {
  --budget;
  return budget >= 0 &&
         llvm::all_of(expression.getOperands(), [&](const Expr &operand) {
           return takeNodes(operand, budget);
         });
}

/// Up to 2 to the 31, which no index can hold.
static Expr getPowerOfTwo(const Expr &exponent) {
  Expr power = 1;
  for (int bit = 1; bit < 32; bit *= 2)
    power =
        power * Expr::select(min(exponent, 31) / bit % 2, int64_t{1} << bit, 1);
  return power;
}

/// A product with a constant this wide is meant to wrap, which the host's
/// can't.
static bool holdsHash(Value value) {
  Operation *op = value ? value.getDefiningOp() : nullptr;
  auto isWide = [](Value factor) {
    return !llvm::isInt<33>(getConstantIntValue(factor).value_or(0));
  };
  return isa_and_present<arith::ArithDialect>(op ? op->getDialect()
                                                 : nullptr) &&
         ((isa<arith::MulIOp>(op) && value.getType().isInteger(64) &&
           llvm::any_of(op->getOperands(), isWide)) ||
          llvm::any_of(op->getOperands(), holdsHash));
}

Magnitudes::Bound Magnitudes::get(OpFoldResult number) {
  auto value = dyn_cast<Value>(number);
  if (auto found = known.find(value); found != known.end())
    return found->second;
  if (std::optional<Expr> exact = tryHostExpr(number);
      exact && !holdsHash(value))
    return max(*exact, 0 - *exact);
  if (depth == kMaxNodes)
    return std::nullopt;
  // A carried value may lead back to itself.
  known[value] = std::nullopt;
  ++depth;
  auto argument = dyn_cast<BlockArgument>(value);
  Bound bound =
      argument ? ofArgument(argument) : ofResult(value.getDefiningOp());
  --depth;
  int budget = kMaxNodes;
  return known[value] =
             bound && takeNodes(*bound, budget) ? bound : std::nullopt;
}

Magnitudes::Bound Magnitudes::ofArgument(BlockArgument argument) {
  Operation *owner = argument.getOwner()->getParentOp();
  Bound first;
  Bound end;
  if (auto loop = dyn_cast<scf::ForOp>(owner)) {
    if (argument != loop.getInductionVar())
      return ofCarried(loop, argument);
    first = get(loop.getLowerBound());
    end = get(loop.getUpperBound());
  } else if (auto space = dyn_cast<scf::ForallOp>(owner)) {
    first = get(space.getMixedLowerBound()[argument.getArgNumber()]);
    end = get(space.getMixedUpperBound()[argument.getArgNumber()]);
  }
  return first && end ? Bound(max(*first, *end - 1)) : std::nullopt;
}

/// Of a running sum, before any trip's addition.
Magnitudes::Bound Magnitudes::ofCarried(scf::ForOp loop,
                                        BlockArgument carried) {
  Operation *sum = loop.getTiedLoopYieldedValue(carried)->get().getDefiningOp();
  if (!isa_and_present<arith::AddIOp, arith::SubIOp>(sum) ||
      !llvm::is_contained(sum->getOperands(), carried))
    return std::nullopt;
  Bound start = get(loop.getTiedLoopInit(carried)->get());
  Bound term = get(sum->getOperand(sum->getOperand(0) == carried ? 1 : 0));
  Bound counter = get(loop.getInductionVar());
  std::optional<Expr> step = tryHostExpr(loop.getStep());
  if (!start || !term || !counter || !step)
    return std::nullopt;
  std::optional<Expr> first = tryHostExpr(loop.getLowerBound());
  std::optional<Expr> end = tryHostExpr(loop.getUpperBound());
  Expr span =
      first && end
          ? *end - *first
          : *counter * (isNonNegative(loop.getLowerBound()) ? 1 : 2) + 1;
  return *start + max(span - 1, 0) / max(*step, 1) * *term;
}

Magnitudes::Bound Magnitudes::ofResult(Operation *op) {
  if (auto iota = dyn_cast<IotaOp>(op))
    return iota.getType().getDimSize(iota.getDim()) - 1;
  if (APInt splat; matchPattern(op, m_ConstantInt(&splat)))
    return splat.abs().getLimitedValue(INT64_MAX);
  if (isa<BroadcastOp, ReshapeOp, TransposeOp, tensor::SplatOp,
          arith::IndexCastOp, arith::ExtSIOp>(op) ||
      (isa<arith::IndexCastUIOp, arith::ExtUIOp>(op) &&
       isNonNegative(op->getOperand(0))))
    return get(op->getOperand(0));
  // Other integers wrap by design, as in a hash.
  if (!isa<arith::ArithDialect>(op->getDialect()) || op->getNumOperands() < 2 ||
      !getElementTypeOrSelf(op->getResult(0)).isIndex())
    return std::nullopt;
  ValueRange operands = op->getOperands().take_back(2);
  return ofBinary(op, operands[0], operands[1]);
}

Magnitudes::Bound Magnitudes::ofBinary(Operation *op, Value left, Value right) {
  Bound a = get(left);
  Bound b = get(right);
  if (isa<arith::ShRSIOp, arith::ShRUIOp>(op)) {
    std::optional<Expr> count = tryHostExpr(right);
    return a && count && count->getConstant() >= 0
               ? ceilDiv(*a, getPowerOfTwo(*count))
               : a;
  }
  if (isa<arith::DivSIOp, arith::DivUIOp, arith::FloorDivSIOp,
          arith::CeilDivSIOp, arith::CeilDivUIOp>(op)) {
    std::optional<Expr> divisor = tryHostExpr(right);
    return a && divisor ? ceilDiv(*a, max(*divisor, 1)) : a;
  }
  if (isa<arith::RemSIOp, arith::RemUIOp>(op) ||
      (isa<arith::AndIOp>(op) && b && isNonNegative(right)))
    return a && b && isNonNegative(left) ? min(*a, *b) : b;
  if (!a || !b)
    return std::nullopt;
  if (isa<arith::SubIOp>(op) && isNonNegative(left) && isNonNegative(right))
    return max(*a, *b);
  // A limit that the host knows counts only if it is negative.
  if (isa<arith::MinSIOp>(op))
    for (const auto &[limit, other] :
         {std::pair(left, *b), std::pair(right, *a)})
      if (std::optional<Expr> exact = tryHostExpr(limit);
          exact && !holdsHash(limit))
        return max(other, 0 - *exact);
  return TypeSwitch<Operation *, Bound>(op)
      .Case<arith::AddIOp, arith::SubIOp, arith::AndIOp, arith::OrIOp,
            arith::XOrIOp>([&](auto) { return *a + *b; })
      .Case([&](arith::MulIOp) { return *a * *b; })
      .Case([&](arith::ShLIOp) { return *a * getPowerOfTwo(*b); })
      .Case<arith::MinSIOp, arith::MaxSIOp, arith::MinUIOp, arith::MaxUIOp,
            arith::SelectOp>([&](auto) { return max(*a, *b); })
      .Default(std::nullopt);
}

std::vector<Requirement> getIndexRequirements(KernelOp kernel,
                                              const Target &target) {
  std::vector<Requirement> requirements;
  if (target.indexBits >= 64)
    return requirements;
  auto require = [&](Operation *op, const Expr &magnitude) {
    Expr fits = lt(magnitude, int64_t{1} << (target.indexBits - 1));
    if (fits == Expr(1) ||
        llvm::is_contained(llvm::map_range(requirements,
                                           [](const Requirement &known) {
                                             return known.condition;
                                           }),
                           fits))
      return;
    std::string message = "an index";
    if (auto place = op->getLoc()->findInstanceOf<FileLineColLoc>())
      message += " on line " + std::to_string(place.getLine());
    requirements.push_back({fits, message + " may not fit the " +
                                      std::to_string(target.indexBits) +
                                      " bits that it has on " + target.name});
  };
  Magnitudes magnitudes;
  auto requireOf = [&](Operation *op, Value index) {
    if (std::optional<Expr> magnitude = magnitudes.get(index))
      require(op, *magnitude);
  };
  kernel.walk([&](Operation *op) {
    if (isa<arith::AddIOp, arith::SubIOp, arith::MulIOp, arith::ShLIOp,
            arith::IndexCastOp, arith::IndexCastUIOp>(op) &&
        getElementTypeOrSelf(op->getResult(0)).isIndex()) {
      requireOf(op, op->getResult(0));
    } else if (auto space = dyn_cast<scf::ForallOp>(op)) {
      for (Value place : space.getInductionVars())
        requireOf(op, place);
    } else if (auto loop = dyn_cast<scf::ForOp>(op);
               loop && loop.getStep().getType().isIndex()) {
      // The counter passes the end by up to a step.
      std::optional<Expr> end = magnitudes.get(loop.getUpperBound());
      std::optional<Expr> step = magnitudes.get(loop.getStep());
      if (end && step)
        require(op, *end + *step);
    }
  });
  return requirements;
}

} // namespace weft::tile
