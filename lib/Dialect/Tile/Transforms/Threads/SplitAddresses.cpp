#include "Dialect/Tile/Analysis/IndexFacts.h"
#include "Dialect/Tile/Analysis/MixedBits.h"
#include "Dialect/Tile/Transforms/Passes.h"
#include "Dialect/Tile/Utils/Int.h"
#include "Target/Target.h"
#include "weft/Dialect/Tile/IR/CooperativeOps.h"
#include "weft/Dialect/Tile/IR/ThreadOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace weft::tile {

#define GEN_PASS_DEF_TILESPLITADDRESSES
#include "Dialect/Tile/Transforms/Passes.h.inc"

namespace {
/// `base + offset`, where no constant hides in `base` that could be taken out.
struct Sum {
  Int base;
  int64_t offset = 0;
};

class AddressSplitter {
public:
  AddressSplitter(MLIRContext *context, const Target &target)
      : builder(UnknownLoc::get(context), context),
        indicesAreWords(target.indexBits == 32) {}

  void rewrite(OpOperand &address);
  void rewriteDivision(Operation *op);

private:
  Sum split(Value value);
  std::optional<Sum> splitOp(Operation *op);
  std::optional<MixedBits<Int>> toBits(const Sum &sum);
  llvm::KnownBits getBits(const Int &number);

  ImplicitLocOpBuilder builder;
  bool indicesAreWords;
  DenseMap<Value, Sum> known;
};
} // namespace

llvm::KnownBits AddressSplitter::getBits(const Int &number) {
  return getKnownBits(number.asI32(builder));
}

std::optional<MixedBits<Int>> AddressSplitter::toBits(const Sum &sum) {
  return MixedBits<Int>::sum(sum.offset, sum.base, getBits(sum.base));
}

static Sum toSum(const MixedBits<Int> &bits) {
  return {bits.dynamic(), bits.staticBits()};
}

std::optional<Sum> AddressSplitter::splitOp(Operation *op) {
  // An unrolled slice starts at a loop's counter plus a constant.
  if (auto cast = dyn_cast<arith::IndexCastOp>(op); cast && indicesAreWords) {
    auto add = cast.getIn().getDefiningOp<arith::AddIOp>();
    std::optional<int64_t> constant =
        add ? getConstantIntValue(add.getRhs()) : std::nullopt;
    if (!constant || !cast.getType().isInteger(32))
      return std::nullopt;
    builder.setInsertionPoint(op);
    return Sum{Int(builder, add.getLhs()).toI32(), *constant};
  }
  if (!isa<arith::AddIOp, arith::MulIOp, arith::AndIOp, arith::OrIOp,
           arith::XOrIOp, arith::ShLIOp, arith::ShRUIOp>(op))
    return std::nullopt;
  Sum a = split(op->getOperand(0));
  Sum b = split(op->getOperand(1));
  builder.setInsertionPoint(op);
  builder.setLoc(op->getLoc());
  if (isa<arith::AddIOp>(op))
    return Sum{a.base + b.base, a.offset + b.offset};
  if (isa<arith::MulIOp>(op))
    return b.base.is(0)
               ? std::optional(Sum{a.base * b.offset, a.offset * b.offset})
               : std::nullopt;

  std::optional<MixedBits<Int>> left = toBits(a);
  if (isa<arith::ShLIOp, arith::ShRUIOp>(op)) {
    if (!left || !b.base.is(0) || b.offset < 0 || b.offset >= 32)
      return std::nullopt;
    auto count = static_cast<unsigned>(b.offset);
    return toSum(isa<arith::ShLIOp>(op) ? *left << count : *left >> count);
  }
  std::optional<MixedBits<Int>> right = toBits(b);
  if (!right)
    return std::nullopt;
  // Even if the offset carries, its part above the right side's bits doesn't
  // change the bits that the two sides share.
  int64_t above = 0;
  if (int64_t touched = right->staticBits() | right->dynamicMask();
      !left && touched >= 0) {
    above = a.offset & -static_cast<int64_t>(llvm::NextPowerOf2(touched));
    left = toBits({a.base + (a.offset - above)});
  }
  if (!left)
    return std::nullopt;
  if (isa<arith::AndIOp>(op))
    return toSum(*left & *right);
  Sum result = toSum(isa<arith::OrIOp>(op) ? *left | *right : *left ^ *right);
  result.offset += above;
  return result;
}

Sum AddressSplitter::split(Value value) {
  if (auto found = known.find(value); found != known.end())
    return found->second;
  Sum sum{Int(builder, value)};
  if (Operation *op = value.getDefiningOp())
    sum = splitOp(op).value_or(sum);
  if (std::optional<int64_t> constant = sum.base.getConstant())
    sum = {0, sum.offset + *constant};
  sum.offset = llvm::SignExtend64<32>(sum.offset);
  return known[value] = sum;
}

/// Lifts the arithmetic behind `value` out of the conditions in a loop, which
/// loop-invariant code motion doesn't look into.
static void liftOutOfConditions(Value value) {
  Operation *op = value.getDefiningOp();
  if (!op || op->getNumRegions() != 0 || !isPure(op) ||
      !isa<scf::IfOp>(op->getParentOp()) ||
      !op->getParentOfType<LoopLikeOpInterface>())
    return;
  llvm::for_each(op->getOperands(), liftOutOfConditions);
  while (isa<scf::IfOp>(op->getParentOp()) &&
         llvm::all_of(op->getOperands(), [&](Value operand) {
           return operand.getParentRegion() != op->getParentRegion();
         }))
    op->moveBefore(op->getParentOp());
}

void AddressSplitter::rewrite(OpOperand &address) {
  if (!address.get().getType().isInteger(32))
    return;
  Sum sum = split(address.get());
  builder.setInsertionPoint(address.getOwner());
  address.set((sum.base + sum.offset).asI32(builder));
  liftOutOfConditions(sum.base.asI32(builder));
}

/// An unsigned quotient or remainder by a power of two, as of a row by the size
/// of a page. A thread's rows then share a few of each.
void AddressSplitter::rewriteDivision(Operation *op) {
  std::optional<int64_t> divisor = getConstantIntValue(op->getOperand(1));
  if (!op->getResult(0).getType().isInteger(32) || divisor <= 0 ||
      !llvm::isPowerOf2_64(*divisor))
    return;
  builder.setInsertionPoint(op);
  builder.setLoc(op->getLoc());
  Int dividend(builder, op->getOperand(0));
  Int result =
      isa<arith::DivUIOp>(op) ? dividend / *divisor : dividend % *divisor;
  Sum sum = split(result.asI32(builder));
  builder.setInsertionPoint(op);
  op->getResult(0).replaceAllUsesWith((sum.base + sum.offset).asI32(builder));
}

namespace {
struct SplitAddressesPass : impl::TileSplitAddressesBase<SplitAddressesPass> {
  void runOnOperation() override {
    FailureOr<Target> target = getTarget(getOperation());
    if (failed(target))
      return signalPassFailure();
    AddressSplitter splitter(&getContext(), *target);
    SmallVector<Operation *> ops;
    getOperation().walk([&](Operation *op) { ops.push_back(op); });
    llvm::for_each(ops, [&](Operation *op) {
      TypeSwitch<Operation *>(op)
          .Case<ReadOp, WriteOp, ReadFragmentOp, ReadMatrixOp, WriteMatrixOp>(
              [&](auto access) {
                splitter.rewrite(access.getAddressMutable());
              })
          .Case<arith::DivUIOp, arith::RemUIOp>([&](auto) {
            if (target->isCuda())
              splitter.rewriteDivision(op);
          })
          .Case([&](ThreadCopyOp copy) {
            splitter.rewrite(copy.getDestinationAddressMutable());
          });
    });
  }
};
} // namespace

} // namespace weft::tile
