#include "Dialect/Tile/Analysis/IndexFacts.h"

#include "Bundle/Expr.h"
#include "weft/Dialect/Tile/IR/ThreadOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using llvm::KnownBits;

namespace weft::tile {

static unsigned getWidth(Type type) {
  Type element = getElementTypeOrSelf(type);
  return element.isIndex() ? 64 : element.getIntOrFloatBitWidth();
}

static KnownBits nonNegative(KnownBits bits) {
  if (!bits.isNegative())
    bits.makeNonNegative();
  return bits;
}

namespace {
/// Of a tile, it finds the bits that all the elements share.
class KnownBitsAnalysis {
public:
  KnownBits get(OpFoldResult value);

private:
  KnownBits ofArgument(BlockArgument argument);
  KnownBits ofResult(Operation *op);

  /// Bounds the recursion on long chains.
  static constexpr int kMaxDepth = 48;
  int depth = 0;
  DenseMap<Value, KnownBits> known;
};
} // namespace

KnownBits KnownBitsAnalysis::get(OpFoldResult number) {
  if (auto constant = dyn_cast<Attribute>(number))
    return KnownBits::makeConstant(cast<IntegerAttr>(constant).getValue());
  auto value = cast<Value>(number);
  if (auto found = known.find(value); found != known.end())
    return found->second;
  if (APInt constant; matchPattern(value, m_ConstantInt(&constant)))
    return KnownBits::makeConstant(constant);
  if (depth == kMaxDepth)
    return {getWidth(value.getType())};
  ++depth;
  auto argument = dyn_cast<BlockArgument>(value);
  KnownBits bits = argument ? ofArgument(argument)
                   : value.getDefiningOp()->getNumResults() == 1
                       ? ofResult(value.getDefiningOp())
                       : KnownBits(getWidth(value.getType()));
  --depth;
  return known[value] = bits;
}

KnownBits KnownBitsAnalysis::ofArgument(BlockArgument argument) {
  KnownBits bits(getWidth(argument.getType()));
  auto loop = dyn_cast<LoopLikeOpInterface>(argument.getOwner()->getParentOp());
  if (!loop || !isa<scf::ForOp, scf::ForallOp>(loop.getOperation()))
    return bits;
  SmallVector<Value> none;
  for (auto [variable, lower, step] : llvm::zip(
           loop.getLoopInductionVars().value_or(none),
           loop.getLoopLowerBounds().value_or(SmallVector<OpFoldResult>()),
           loop.getLoopSteps().value_or(SmallVector<OpFoldResult>()))) {
    if (variable != argument)
      continue;
    KnownBits first = get(lower);
    bits.Zero.setLowBits(std::min(first.countMinTrailingZeros(),
                                  get(step).countMinTrailingZeros()));
    auto counted = dyn_cast<scf::ForOp>(loop.getOperation());
    if (first.isNonNegative() && !(counted && counted.getUnsignedCmp()))
      bits.makeNonNegative();
  }
  return bits;
}

KnownBits KnownBitsAnalysis::ofResult(Operation *op) {
  Type type = getElementTypeOrSelf(op->getResult(0));
  unsigned width = getWidth(type);
  KnownBits unknown(width);
  if (isa<memref::DimOp, BlockIdOp>(op))
    return nonNegative(unknown);
  if (auto host = dyn_cast<HostValueOp>(op)) {
    Result<Expr> expression = Expr::parse(host.getExpression());
    return expression && expression->getKind() == Expr::Kind::Extent
               ? nonNegative(unknown)
               : unknown;
  }
  if (auto thread = dyn_cast<ThreadIdOp>(op)) {
    unknown.Zero.setBitsFrom(llvm::Log2_32_Ceil(thread.getCount()));
    return unknown;
  }
  if (auto iota = dyn_cast<IotaOp>(op)) {
    int64_t extent = iota.getType().getDimSize(iota.getDim());
    unknown.Zero.setBitsFrom(std::min(llvm::Log2_64_Ceil(extent), width));
    return unknown;
  }
  if (op->getNumOperands() == 0 || op->getNumRegions() != 0 ||
      !llvm::all_of(op->getOperandTypes(), [](Type t) {
        return !isa<MemRefType>(t) && getElementTypeOrSelf(t).isIntOrIndex();
      }))
    return unknown;

  KnownBits a = get(op->getOperands().front());
  KnownBits b = get(op->getOperands().back());
  auto growing = [&](const KnownBits &bits) {
    return type.isIndex() && a.isNonNegative() && b.isNonNegative()
               ? nonNegative(bits)
               : bits;
  };
  KnownBits bits =
      TypeSwitch<Operation *, KnownBits>(op)
          .Case<UniformOp, BroadcastOp, ReshapeOp, TransposeOp, RedistributeOp>(
              [&](auto) { return a; })
          .Case([&](arith::AndIOp) { return a & b; })
          .Case([&](arith::OrIOp) { return a | b; })
          .Case([&](arith::XOrIOp) { return a ^ b; })
          .Case([&](arith::AddIOp) { return growing(KnownBits::add(a, b)); })
          .Case([&](arith::SubIOp) { return KnownBits::sub(a, b); })
          .Case([&](arith::MulIOp) { return growing(KnownBits::mul(a, b)); })
          .Case([&](arith::ShLIOp) { return KnownBits::shl(a, b); })
          .Case([&](arith::ShRUIOp) { return KnownBits::lshr(a, b); })
          .Case([&](arith::ShRSIOp) { return KnownBits::ashr(a, b); })
          .Case([&](arith::DivUIOp) { return KnownBits::udiv(a, b); })
          .Case([&](arith::RemUIOp) { return KnownBits::urem(a, b); })
          .Case([&](arith::RemSIOp) { return KnownBits::srem(a, b); })
          .Case<arith::DivSIOp, arith::FloorDivSIOp, arith::CeilDivSIOp>(
              [&](auto) { return growing(unknown); })
          .Case([&](arith::MinSIOp) { return KnownBits::smin(a, b); })
          .Case([&](arith::MaxSIOp) { return KnownBits::smax(a, b); })
          .Case([&](arith::MinUIOp) { return KnownBits::umin(a, b); })
          .Case([&](arith::MaxUIOp) { return KnownBits::umax(a, b); })
          .Case([&](arith::SelectOp select) {
            return get(select.getTrueValue()).intersectWith(b);
          })
          .Case<arith::IndexCastOp, arith::ExtSIOp, arith::TruncIOp>(
              [&](auto) { return a.sextOrTrunc(width); })
          .Case<arith::IndexCastUIOp, arith::ExtUIOp>(
              [&](auto) { return a.zextOrTrunc(width); })
          .Default(unknown);
  return bits.hasConflict() ? unknown : bits;
}

KnownBits getKnownBits(Value value) { return KnownBitsAnalysis().get(value); }

int64_t getDivisor(Value value) {
  return int64_t{1} << std::min(getKnownBits(value).countMinTrailingZeros(),
                                llvm::Log2_64(kMaxDivisor));
}

bool isNonNegative(Value value) { return getKnownBits(value).isNonNegative(); }

} // namespace weft::tile
