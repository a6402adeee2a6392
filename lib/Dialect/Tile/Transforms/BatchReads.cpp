// A back end schedules loads early only within a basic block. A branch that
// consumes one read would make the next wait out a second latency.

#include "Dialect/Tile/Transforms/Passes.h"
#include "weft/Dialect/Tile/IR/ThreadOps.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;

namespace weft::tile {

#define GEN_PASS_DEF_TILEBATCHREADS
#include "Dialect/Tile/Transforms/Passes.h.inc"

/// More reads in flight would cost more in registers than they gain.
constexpr int64_t kMaxBatchWords = 64;

static bool onlyReads(Operation *scope) {
  auto check = [](Operation *op) {
    return WalkResult(success(isa<scf::IfOp, ReadOp>(op) || isPure(op)));
  };
  return !scope->walk(check).wasInterrupted();
}

namespace {
/// Reads with nothing but arithmetic between them.
class Batch {
public:
  void visit(Operation *op);

private:
  bool liftOperands(Operation *op);

  int64_t words = 0;
  /// The first branch after the batch, and all that has stayed from there on.
  Operation *end = nullptr;
  DenseSet<Operation *> later;
};
} // namespace

/// Fails if one needs a branch's result or a read; any that moved may stay.
bool Batch::liftOperands(Operation *op) {
  for (Value operand : op->getOperands()) {
    Operation *source = operand.getDefiningOp();
    if (!later.contains(source))
      continue;
    if (source->getNumRegions() != 0 || !isPure(source) ||
        !liftOperands(source))
      return false;
    source->moveBefore(end);
    later.erase(source);
  }
  return true;
}

void Batch::visit(Operation *op) {
  if (auto read = dyn_cast<ReadOp>(op);
      read && !isShared(read.getMemory().getType())) {
    auto vector = dyn_cast<VectorType>(read.getType());
    int64_t own = vector ? vector.getNumElements() : 1;
    if (end && words + own <= kMaxBatchWords && liftOperands(op))
      op->moveBefore(end);
    else if (end)
      *this = {};
    words += own;
    return;
  }
  if (!onlyReads(op))
    *this = {};
  else if (!end && words > 0 && isa<scf::IfOp>(op))
    end = op;
  if (end)
    later.insert(op);
}

namespace {
struct BatchReadsPass : impl::TileBatchReadsBase<BatchReadsPass> {
  void runOnOperation() override {
    getOperation().walk([](Block *block) {
      Batch batch;
      for (Operation &op : llvm::make_early_inc_range(*block))
        batch.visit(&op);
    });
  }
};
} // namespace

} // namespace weft::tile
