#include "Dialect/Tile/Analysis/Distributions.h"
#include "Dialect/Tile/Analysis/Launch.h"
#include "Dialect/Tile/Analysis/Memory.h"
#include "Dialect/Tile/Analysis/SharedLayout.h"
#include "Dialect/Tile/Transforms/Passes.h"

using namespace mlir;

namespace weft::tile {

#define GEN_PASS_DEF_TILEINSERTBARRIERS
#include "Dialect/Tile/Transforms/Passes.h.inc"

namespace {
/// The accesses since the last barrier, as (root, writes).
using Pending = llvm::SmallSetVector<llvm::PointerIntPair<Value, 1, bool>, 8>;

class BarrierPlacer {
public:
  explicit BarrierPlacer(const Target &target)
      : typedSharedMemory(target.typedSharedMemory) {}

  void visit(Block &block, Pending &pending);

private:
  void visitRegions(Operation *op, Pending &pending);
  bool mayCollide(Value a, Value b) const;

  bool typedSharedMemory;
};
} // namespace

bool BarrierPlacer::mayCollide(Value a, Value b) const {
  auto first = a.getDefiningOp<AllocOp>();
  auto second = b.getDefiningOp<AllocOp>();
  if (!first || !second)
    return llvm::is_contained(getAliases(a), b);
  if (first == second)
    return !first.getStaged();
  if (typedSharedMemory &&
      getElementBytes(a.getType()) != getElementBytes(b.getType()))
    return false;
  auto start = [](AllocOp buffer) {
    return static_cast<int64_t>(buffer.getOffset().value_or(0));
  };
  return start(first) < start(second) + getSharedBytes(second) &&
         start(second) < start(first) + getSharedBytes(first);
}

void BarrierPlacer::visitRegions(Operation *op, Pending &pending) {
  // The producer's accesses are ordered by its pipes.
  if (auto roles = dyn_cast<RolesOp>(op))
    return visit(roles.getConsumers().front(), pending);

  // A region may be skipped, and in a loop may follow any other. Each round
  // starts from everything that can be pending there, until that stops growing.
  bool repeats = isa<LoopLikeOpInterface>(op);
  bool tilesAreApart = isa<scf::ForallOp>(op) || op->hasAttr(kWalkAttr);
  for (bool grew = true; grew;) {
    Pending reached = pending;
    for (Region &region : op->getRegions())
      for (Block &block : region) {
        Pending inside = pending;
        visit(block, inside);
        if (tilesAreApart)
          inside.remove_if([](auto access) {
            return !isShared(access.getPointer().getType());
          });
        reached.insert_range(inside);
      }
    grew = repeats && reached.size() > pending.size();
    pending = reached;
  }
}

void BarrierPlacer::visit(Block &block, Pending &pending) {
  for (Operation &op : block) {
    if (isa<BarrierOp>(op))
      pending.clear();
    if (op.getNumRegions() != 0 && !op.hasAttr(kSlicesAttr)) {
      visitRegions(&op, pending);
      continue;
    }
    SmallVector<Access> accesses = getAccesses(&op);
    bool races = llvm::any_of(accesses, [&](const Access &access) {
      return llvm::any_of(pending, [&](auto earlier) {
        return (access.writes || earlier.getInt()) &&
               mayCollide(access.root, earlier.getPointer());
      });
    });
    // Bulk stores to one argument are of disjoint chunks.
    if (races && !isa<BulkStoreOp>(op)) {
      OpBuilder builder(&op);
      BarrierOp::create(builder, op.getLoc(), /*engines=*/false);
      pending.clear();
    }
    for (const Access &access : accesses)
      pending.insert({access.root, access.writes});
  }
}

namespace {
struct InsertBarriersPass : impl::TileInsertBarriersBase<InsertBarriersPass> {
  void runOnOperation() override {
    KernelOp kernel = getOperation();
    FailureOr<Target> target = getTarget(kernel);
    if (failed(target))
      return signalPassFailure();
    Pending pending;
    BarrierPlacer(*target).visit(*kernel.getBody(), pending);
    // Any barrier may be the one between a thread's write and wgmma's read.
    if (holds<GroupMmaOp>(kernel))
      kernel.walk([](BarrierOp barrier) { barrier.setEngines(true); });
  }
};
} // namespace

} // namespace weft::tile
