#include "Dialect/Tile/Analysis/IndexRange.h"

#include "Dialect/Tile/Analysis/Signature.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace weft::tile {

/// Expressions are trees, so longer chains could grow exponentially.
constexpr int kMaxDepth = 8;

/// A bound on the absolute value of an index, or of a tile's, unless it depends
/// on data.
static std::optional<Expr> getMagnitude(OpFoldResult number, int depth) {
  if (std::optional<Expr> exact = tryHostExpr(number))
    return max(*exact, 0 - *exact);
  auto value = cast<Value>(number);
  SmallVector<OpFoldResult> parts;
  Operation *op = value.getDefiningOp();
  if (auto iota = dyn_cast_if_present<IotaOp>(op))
    return iota.getType().getDimSize(iota.getDim()) - 1;
  if (APInt splat; matchPattern(value, m_ConstantInt(&splat)))
    return splat.abs().getLimitedValue(INT64_MAX);
  if (isa_and_present<BroadcastOp, ReshapeOp, TransposeOp, tensor::SplatOp>(op))
    return getMagnitude(op->getOperand(0), depth);
  if (scf::ForOp loop = scf::getForInductionVarOwner(value)) {
    parts = {loop.getLowerBound(), loop.getUpperBound()};
  } else if (scf::ForallOp space = scf::getForallOpThreadIndexOwner(value)) {
    unsigned dim = cast<BlockArgument>(value).getArgNumber();
    parts = {space.getMixedLowerBound()[dim], space.getMixedUpperBound()[dim]};
  } else if (isa_and_present<arith::DivSIOp, arith::DivUIOp,
                             arith::FloorDivSIOp, arith::CeilDivSIOp,
                             arith::CeilDivUIOp, arith::ShRSIOp,
                             arith::ShRUIOp>(op)) {
    std::optional<Expr> dividend =
        depth < kMaxDepth ? getMagnitude(op->getOperand(0), depth + 1)
                          : std::nullopt;
    std::optional<Expr> divisor = tryHostExpr(op->getOperand(1));
    bool shifts = isa<arith::ShRSIOp, arith::ShRUIOp>(op);
    return dividend && divisor && !shifts ? ceilDiv(*dividend, max(*divisor, 1))
                                          : dividend;
  } else if (isa_and_present<arith::RemSIOp, arith::RemUIOp>(op)) {
    parts = {op->getOperand(1), op->getOperand(1)};
  } else if (isa_and_present<arith::AddIOp, arith::SubIOp, arith::MulIOp,
                             arith::MinSIOp, arith::MaxSIOp, arith::MinUIOp,
                             arith::MaxUIOp, arith::SelectOp>(op)) {
    llvm::append_range(parts, op->getOperands().take_back(2));
  }
  if (parts.empty() || depth == kMaxDepth)
    return std::nullopt;
  std::optional<Expr> a = getMagnitude(parts[0], depth + 1);
  std::optional<Expr> b = a ? getMagnitude(parts[1], depth + 1) : std::nullopt;
  if (!a || !b)
    return std::nullopt;
  if (isa_and_present<arith::AddIOp, arith::SubIOp>(op))
    return *a + *b;
  return isa_and_present<arith::MulIOp>(op) ? *a * *b : max(*a, *b);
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
  kernel.walk([&](Operation *op) {
    if (isa<arith::AddIOp, arith::SubIOp, arith::MulIOp, arith::IndexCastOp,
            arith::IndexCastUIOp>(op) &&
        getElementTypeOrSelf(op->getResult(0)).isIndex()) {
      if (std::optional<Expr> magnitude = getMagnitude(op->getResult(0), 0))
        require(op, *magnitude);
    } else if (auto loop = dyn_cast<scf::ForOp>(op);
               loop && loop.getStep().getType().isIndex()) {
      // The counter passes the end by up to a step.
      std::optional<Expr> end = getMagnitude(loop.getUpperBound(), 0);
      std::optional<Expr> step = getMagnitude(loop.getStep(), 0);
      if (end && step)
        require(op, *end + *step);
    }
  });
  return requirements;
}

} // namespace weft::tile
