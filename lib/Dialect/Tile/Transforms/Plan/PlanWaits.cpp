#include "Dialect/Tile/Transforms/Plan/PlanWaits.h"

#include "Dialect/Tile/Analysis/AddressSlice.h"
#include "Dialect/Tile/Analysis/Distributions.h"
#include "Dialect/Tile/Analysis/Memory.h"
#include "Dialect/Tile/Analysis/Products.h"
#include "Dialect/Tile/Analysis/SplitSums.h"
#include "Dialect/Tile/IR/Pins.h"
#include "weft/Dialect/Tile/IR/ScheduledOps.h"

using namespace mlir;

namespace weft::tile {

static int64_t countSteps(GroupMmaOp product) {
  return product.getDepth() / getDepthUnits(product.getPlan()) /
         product.getPlan().getShape()[2];
}

/// A left operand that is made in registers just before its product is issued
/// in parts, so that one is computed while the one before multiplies.
static int64_t choosePartSteps(GroupMmaOp product) {
  constexpr int64_t kMaxSteps = 4;
  Operation *left = product.getA().getDefiningOp();
  if (isShared(product.getA().getType()) || !left ||
      left->getBlock() != product->getBlock())
    return 0;
  return std::clamp<int64_t>(countSteps(product) / 2, 1, kMaxSteps);
}

/// Why the next iteration could change `operand` while the product reads it.
static std::optional<Obstacle> findOverwrite(GroupMmaOp product, Value operand,
                                             scf::ForOp loop) {
  if (!isShared(operand.getType())) {
    // The waits between its parts free each part's registers in time.
    Operation *source = Factor(operand).source.getDefiningOp();
    if (loop.isDefinedOutsideOfLoop(operand) ||
        (source && isPointwise(source) && source->hasOneUse() &&
         operand.hasOneUse() && choosePartSteps(product) != 0 &&
         countSteps(product) > 1))
      return std::nullopt;
    return Obstacle{
        "the next iteration rewrites the registers of its left operand",
        "load that operand as the instruction takes it, or compute it for this "
        "product alone, in a longer tile along K"};
  }
  for (Operation *user : operand.getUsers()) {
    if (!loop->isAncestor(user) ||
        !hasEffect<MemoryEffects::Write>(user, operand))
      continue;
    Transport transport = getTransport(user);
    if (!transport.producer)
      return Obstacle{
          "the threads that multiply also fill its operand's buffer",
          "act on any remark about its operands' loads, and compute only one "
          "operand; for a gather, use larger tiles"};
    if (transport.stages < 2)
      return Obstacle{"its operands have one stage",
                      "use a shorter tile along K"};
  }
  return std::nullopt;
}

/// Why the products of one accumulation can't run on into the next iteration.
static std::optional<Obstacle> findObstacle(const Accumulation &sums) {
  scf::ForOp loop = sums.loop;
  for (Operation &op : *loop.getBody())
    if (op.getNumRegions() != 0 && holds<GroupMmaOp, CopyOp>(&op))
      return Obstacle{
          "its loop has another product under a condition or in a loop",
          "if the kernel allows, move that product out of this loop"};
  for (ProductOpInterface member : sums.products) {
    auto product = dyn_cast<GroupMmaOp>(member.getOperation());
    if (!product || product.getPlan() !=
                        ProductOpInterface(sums.products.front()).getPlanAttr())
      return Obstacle{"products of different instructions add to its sums",
                      "give them one type"};
    for (Value operand : {product.getA(), Value(product.getB())})
      if (std::optional<Obstacle> obstacle =
              findOverwrite(product, operand, loop))
        return obstacle;
  }
  return std::nullopt;
}

/// Whether `loop` runs once for each tile, and has the same bounds for all.
static bool isSameForAllTiles(scf::ForOp loop) {
  auto space = dyn_cast<scf::ForallOp>(loop->getParentOp());
  AddressSlice bounds;
  return space && loop.getInductionVar().getType().isIndex() &&
         !loop.getUnsignedCmp() && !bounds.add(loop, {}) &&
         llvm::none_of(space.getInductionVars(),
                       [&](Value place) { return bounds.contains(place); });
}

/// Left alone, warpgroups that wait for their sums in each iteration fall into
/// step: all multiply, and then all compute. Turns need a loop with no barrier,
/// so it may only read, and only arguments and a producer's stages.
static bool gainsFromTurns(GroupMmaOp product, const Plan &plan) {
  auto loop = dyn_cast<scf::ForOp>(product->getParentOp());
  if (!loop || plan.threads < 2 * kWarpgroupThreads ||
      plan.threads % kWarpgroupThreads != 0 || plan.producerThreads == 0 ||
      plan.occupancy > 1 || *loop.getOps<GroupMmaOp>().begin() != product ||
      Accumulation(product).loop || choosePartSteps(product) != 0)
    return false;
  return llvm::all_of(getAccesses(loop), [](const Access &access) {
    if (!isShared(access.root.getType()))
      return !isWritten(access.root);
    return llvm::all_of(access.root.getUsers(), [&](Operation *user) {
      return getTransport(user).producer || isa<LoadOp, GroupMmaOp>(user);
    });
  });
}

void planWaits(KernelOp kernel, const RegisterPressure &pressure, Plan &plan) {
  bool hasSteadyLoop = false;
  kernel.walk([&](GroupMmaOp product) {
    Issue issue = getIssue(product);
    issue.partSteps = choosePartSteps(product);
    issue.alternates = gainsFromTurns(product, plan);
    if (Accumulation sums(product); sums.loop) {
      std::optional<Obstacle> obstacle = findObstacle(sums);
      if (obstacle)
        remarkMissed(product.getLoc(), "each iteration waits for its product",
                     *obstacle);
      issue.waitDistance = obstacle ? 0 : 1;
      hasSteadyLoop |= !obstacle && isSameForAllTiles(sums.loop);
    } else if (isa<scf::IfOp>(product->getParentOp()) &&
               product->getParentOfType<scf::ForOp>()) {
      remarkMissed(product.getLoc(), "each iteration waits for its product",
                   {"it is under a condition inside its loop",
                    "put the condition into the loop's bounds"});
    }
    setIssue(product, issue);
  });

  // Blocks that share an SM overlap each other's epilogues.
  std::optional<int64_t> pin = getPin(kernel, kTilesInFlightPin);
  if (hasSteadyLoop && plan.producerThreads > 0 && holds<BulkStoreOp>(kernel) &&
      (pin ? pin == 2 : plan.occupancy == 1))
    plan.deferredRegisters =
        std::max<int64_t>(plan.registers - kWorkingRegisters -
                              pressure.getPeakWords(kernel) / plan.threads,
                          0);
}

} // namespace weft::tile
