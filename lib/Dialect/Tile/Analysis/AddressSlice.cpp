#include "Dialect/Tile/Analysis/AddressSlice.h"

#include "Dialect/Tile/Analysis/Distributions.h"
#include "Dialect/Tile/Analysis/Memory.h"
#include "Dialect/Tile/Analysis/Rearranging.h"
#include "weft/Dialect/Tile/IR/ScheduledOps.h"

#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;

namespace weft::tile {

static bool isTile(Type type) { return isa<TensorType>(type); }

/// Why `op`, apart from its regions, could give another result at another time.
static std::optional<Obstacle> checkRepeatable(Operation *op) {
  if (op->getNumRegions() != 0 || isMemoryEffectFree(op))
    return std::nullopt;
  if (isa<LoadOp, GatherOp>(op) && !isShared(op->getOperand(0).getType()) &&
      !isWritten(getRoot(op->getOperand(0))))
    return std::nullopt;
  return Obstacle{"its address depends on memory that the kernel writes",
                  "compute the address from arrays that the kernel only reads"};
}

static Obstacle computedFromTiles() {
  return {"its address, its condition or its loop's bounds come from a "
          "reduction, a product or a carried tile",
          "compute those from counters, scalars and loads of index tables"};
}

/// The same for a whole loop or branch, which must also hold only scalars.
static std::optional<Obstacle> checkScalarCode(Operation *scope) {
  std::optional<Obstacle> obstacle;
  scope->walk([&](Operation *op) {
    obstacle = llvm::any_of(llvm::concat<Type>(op->getOperandTypes(),
                                               op->getResultTypes()),
                            isTile)
                   ? computedFromTiles()
                   : checkRepeatable(op);
    return obstacle ? WalkResult::interrupt() : WalkResult::advance();
  });
  return obstacle;
}

std::optional<Obstacle> AddressSlice::addWithControlFlow(Operation *op) {
  if (loop) {
    ops.insert(op);
    if (op->getParentOp() == loop)
      return std::nullopt;
    return Obstacle{"it is under a condition inside its loop",
                    "load outside the condition, which is safe at any address"};
  }
  for (; !isa<KernelOp, RolesOp>(op) && ops.insert(op).second;
       op = op->getParentOp()) {
    if (auto counted = dyn_cast<scf::ForOp>(op))
      work.append({counted.getLowerBound(), counted.getUpperBound(),
                   counted.getStep()});
    else if (isa<scf::IfOp, scf::ForallOp>(op))
      llvm::append_range(work, op->getOperands());
    else if (isa<scf::WhileOp>(op))
      return Obstacle{
          "it is in a loop whose trips are not known when it starts",
          "use a `for` loop over a range, with no `break`"};
    else if (op->getNumRegions() != 0)
      return computedFromTiles();
  }
  return std::nullopt;
}

std::optional<Obstacle> AddressSlice::addSource(Value value) {
  auto result = dyn_cast<OpResult>(value);
  Operation *owner =
      result ? result.getOwner() : value.getParentBlock()->getParentOp();
  if (loop &&
      (loop.isDefinedOutsideOfLoop(value) || value == loop.getInductionVar()))
    return std::nullopt;
  if (loop && owner == loop)
    return Obstacle{"its address depends on a value that the loop carries",
                    "compute the address from the loop's counter"};

  // A search, say, is repeated whole.
  if (result &&
      (isa<scf::WhileOp>(owner) || (loop && owner->getNumRegions() != 0))) {
    if (std::optional<Obstacle> obstacle = checkScalarCode(owner))
      return obstacle;
    ops.insert(owner);
    llvm::append_range(work, owner->getOperands());
    visitUsedValuesDefinedAbove(owner->getRegions(), [&](OpOperand *use) {
      work.push_back(use->get());
    });
    return loop ? std::nullopt : addWithControlFlow(owner->getParentOp());
  }

  // A tile may follow from tiles, element by element, but a scalar may not.
  bool isPlain =
      owner->getNumRegions() == 0 && !isa<ProductOpInterface, MmaWaitOp>(owner);
  if (isTile(value.getType())
          ? !isPlain
          : isPlain && llvm::any_of(owner->getOperandTypes(), isTile))
    return computedFromTiles();
  if (std::optional<Obstacle> obstacle = addWithControlFlow(owner))
    return obstacle;
  if (auto counted = dyn_cast<scf::ForOp>(owner);
      counted && value != counted.getInductionVar()) {
    unsigned i = result ? result.getResultNumber()
                        : cast<BlockArgument>(value).getArgNumber() - 1;
    work.append({counted.getInitArgs()[i], counted.getRegionIterArg(i),
                 counted.getYieldedValues()[i], counted.getResult(i)});
  } else if (auto branch = dyn_cast<scf::IfOp>(owner)) {
    unsigned i = result.getResultNumber();
    work.append(
        {branch.thenYield().getOperand(i), branch.elseYield().getOperand(i)});
  } else if (owner->getNumRegions() == 0) {
    llvm::append_range(work, owner->getOperands());
    return isa<ProductOpInterface, MmaWaitOp>(owner) ? computedFromTiles()
                                                     : checkRepeatable(owner);
  }
  return std::nullopt;
}

std::optional<Obstacle> AddressSlice::add(Operation *read,
                                          ValueRange operands) {
  work = operands;
  std::optional<Obstacle> obstacle = addWithControlFlow(read);
  while (!obstacle && !work.empty())
    if (Value value = work.pop_back_val(); values.insert(value).second)
      obstacle = addSource(value);
  return obstacle;
}

SmallVector<Operation *> AddressSlice::getOpsIn(Block *block) const {
  SmallVector<Operation *> found;
  llvm::copy_if(ops, std::back_inserter(found),
                [&](Operation *op) { return op->getBlock() == block; });
  llvm::sort(found, std::mem_fn(&Operation::isBeforeInBlock));
  return found;
}

std::optional<SmallVector<Operation *>>
listOpsToHoist(Operation *read, ValueRange operands, Operation *anchor) {
  llvm::SetVector<Operation *> ops;
  auto addDefinitions = [&](ValueRange values) {
    for (Value value : values)
      if (Operation *op = value.getDefiningOp();
          op && op->getBlock() == anchor->getBlock() &&
          !op->isBeforeInBlock(anchor))
        ops.insert(op);
  };
  addDefinitions(operands);
  for (size_t next = 0; next < ops.size();) {
    Operation *op = ops[next++];
    if (op == anchor || op->getNumRegions() != 0 || checkRepeatable(op))
      return std::nullopt;
    addDefinitions(op->getOperands());
  }
  SmallVector<Operation *> ordered(ops.begin(), ops.end());
  llvm::sort(ordered, std::mem_fn(&Operation::isBeforeInBlock));
  ordered.push_back(read);
  return ordered;
}

std::optional<unsigned> findMovingIndex(LoadOp load, scf::ForOp loop) {
  for (unsigned dim :
       llvm::reverse(llvm::seq<unsigned>(load.getIndices().size())))
    if (AddressSlice slice(loop); !slice.add(load, load.getIndices()[dim]) &&
                                  slice.contains(loop.getInductionVar()))
      return dim;
  return std::nullopt;
}

std::optional<Distribution> getRecomputedOperands(Operation *op,
                                                  const Distribution &result) {
  if (!op || op->getNumResults() != 1 || checkRepeatable(op))
    return std::nullopt;
  if (isPointwise(op) || isa<GatherOp, RedistributeOp>(op) ||
      (isa<arith::ConstantOp, IotaOp, LoadOp, BroadcastOp>(op) &&
       llvm::none_of(op->getOperandTypes(), isTile)))
    return result;
  return isa<BroadcastOp, ReshapeOp, TransposeOp>(op) ? getSourceFor(op, result)
                                                      : std::nullopt;
}

bool canRecompute(Value tile, const Distribution &distribution) {
  // The walk meets a shared operand once for each path, so it is bounded.
  constexpr int kMaxOps = 256;
  std::vector<std::pair<Value, Distribution>> work{{tile, distribution}};
  for (int budget = kMaxOps; !work.empty() && budget > 0; --budget) {
    auto [value, wanted] = work.back();
    work.pop_back();
    if (!isTile(value.getType()))
      continue;
    std::optional<Distribution> needed =
        getRecomputedOperands(value.getDefiningOp(), wanted);
    if (!needed)
      return false;
    for (Value operand : value.getDefiningOp()->getOperands())
      if (isTile(operand.getType()))
        work.emplace_back(operand, *needed);
  }
  return work.empty();
}

} // namespace weft::tile
