// A mask on a tile compares each of a thread's elements with a few limits. An
// NVIDIA thread has 7 predicate registers, so each comparison belongs right
// before its select, with a constant on one side:
//
//   base + 8 < limit     becomes     8 < limit - base

#include "Dialect/Tile/Analysis/IndexFacts.h"
#include "Dialect/Tile/Transforms/Passes.h"
#include "Dialect/Tile/Utils/DeadCode.h"
#include "Dialect/Tile/Utils/Int.h"
#include "Target/Target.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Utils/StaticValueUtils.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;

namespace weft::tile {

#define GEN_PASS_DEF_TILESIMPLIFYMASKS
#include "Dialect/Tile/Transforms/Passes.h.inc"

/// A sum of up to `2 ** kMaxDepth` terms below `kSmall` stays below `kFar`.
constexpr int64_t kSmall = 1 << 20;
constexpr unsigned kMaxDepth = 4;
constexpr int64_t kFar = 1 << 30;
/// Fewer comparisons would not repay the subtraction.
constexpr size_t kLeastSharing = 4;

namespace {
/// Small values, each with its factor, and a constant.
struct Sum {
  SmallVector<std::pair<Value, int64_t>> terms;
  int64_t constant = 0;
};

/// Comparisons of one limit with sums that differ only in their constants.
struct Family {
  size_t number;
  Sum sum;
  /// The operand that holds the sum, and its constant.
  SmallVector<std::pair<OpOperand *, int64_t>> members;
};
} // namespace

/// Fails unless `value` is a sum of small terms, which then can't wrap.
static bool addTerms(Sum &sum, Value value, int64_t sign,
                     KnownBitsAnalysis &bits, unsigned depth = 0) {
  if (std::optional<int64_t> constant = getConstantIntValue(value)) {
    sum.constant += sign * *constant;
    return std::abs(*constant) < kSmall;
  }
  Operation *op = value.getDefiningOp();
  if (depth < kMaxDepth && isa_and_present<arith::AddIOp, arith::SubIOp>(op))
    return addTerms(sum, op->getOperand(0), sign, bits, depth + 1) &&
           addTerms(sum, op->getOperand(1),
                    isa<arith::SubIOp>(op) ? -sign : sign, bits, depth + 1);
  sum.terms.emplace_back(value, sign);
  return bits.get(value).getMaxValue().ult(kSmall);
}

/// Whether `op` is a step of a condition that only selects use.
static bool isMask(Operation *op, unsigned depth = 0) {
  return isa<arith::CmpIOp, arith::AndIOp, arith::OrIOp, arith::XOrIOp>(op) &&
         op->getResult(0).getType().isInteger(1) && depth < kMaxDepth &&
         !op->use_empty() &&
         llvm::all_of(
             op->getUsers(),
             [&](Operation *user) {
               return user->getBlock() == op->getBlock() &&
                      (isa<arith::SelectOp>(user) || isMask(user, depth + 1));
             });
}

static SmallVector<Family> findFamilies(ArrayRef<Operation *> masks,
                                        KnownBitsAnalysis &bits) {
  using enum arith::CmpIPredicate;
  SmallVector<Family> families;
  DenseMap<Value, SmallVector<size_t>> byLimit;
  for (Operation *op : masks) {
    auto comparison = dyn_cast<arith::CmpIOp>(op);
    if (!comparison || !comparison.getLhs().getType().isInteger(32) ||
        llvm::is_contained({ult, ule, ugt, uge}, comparison.getPredicate()))
      continue;
    for (unsigned side : {0, 1}) {
      Sum sum;
      if (!addTerms(sum, op->getOperand(side), 1, bits) || sum.terms.empty())
        continue;
      SmallVector<size_t> &known = byLimit[op->getOperand(1 - side)];
      const auto *found = llvm::find_if(known, [&](size_t number) {
        return families[number].sum.terms == sum.terms;
      });
      if (found == known.end()) {
        found = &known.emplace_back(families.size());
        families.push_back({*found, sum});
      }
      families[*found].members.emplace_back(&op->getOpOperand(side),
                                            sum.constant);
    }
  }
  return families;
}

static void moveTermsToLimits(ArrayRef<Operation *> masks,
                              KnownBitsAnalysis &bits,
                              SetVector<Value> &replaced) {
  SmallVector<Family> families = findFamilies(masks, bits);
  // Where both sides are small, the one that varies more keeps the constants.
  llvm::sort(families, [](const Family &a, const Family &b) {
    return std::pair(b.members.size(), a.number) <
           std::pair(a.members.size(), b.number);
  });
  DenseSet<Operation *> done;
  for (Family &family : families) {
    llvm::erase_if(family.members, [&](const auto &member) {
      return done.contains(member.first->getOwner());
    });
    if (family.members.size() < kLeastSharing)
      continue;
    auto getLimit = [](OpOperand *sum) -> OpOperand & {
      return sum->getOwner()->getOpOperand(1 - sum->getOperandNumber());
    };
    OpOperand *first = family.members.front().first;
    ImplicitLocOpBuilder builder(first->getOwner()->getLoc(),
                                 first->getOwner());
    // No sum is that far away, and the subtraction can't wrap.
    Int limit = min(max(Int(builder, getLimit(first).get()), -kFar), kFar);
    for (auto [term, sign] : family.sum.terms)
      limit =
          sign > 0 ? limit - Int(builder, term) : limit + Int(builder, term);
    for (auto [sum, constant] : family.members) {
      replaced.insert(sum->get());
      sum->set(Int(constant).asI32(builder));
      getLimit(sum).set(limit.asI32(builder));
      done.insert(sum->getOwner());
    }
  }
}

static void sinkToUsers(ArrayRef<Operation *> masks) {
  for (Operation *op : llvm::reverse(masks)) {
    // One that many selects share is worth its register.
    if (op->hasOneUse())
      op->moveBefore(*op->user_begin());
  }
}

namespace {
struct SimplifyMasksPass : impl::TileSimplifyMasksBase<SimplifyMasksPass> {
  void runOnOperation() override {
    FailureOr<Target> target = getTarget(getOperation());
    if (failed(target))
      return signalPassFailure();
    if (!target->isCuda())
      return;
    llvm::MapVector<Block *, SmallVector<Operation *>> blocks;
    getOperation().walk([&](Operation *op) {
      if (isMask(op))
        blocks[op->getBlock()].push_back(op);
    });
    KnownBitsAnalysis bits;
    SetVector<Value> replaced;
    for (auto &[block, masks] : blocks) {
      moveTermsToLimits(masks, bits, replaced);
      sinkToUsers(masks);
    }
    eraseIfDead(replaced.getArrayRef());
  }
};
} // namespace

} // namespace weft::tile
