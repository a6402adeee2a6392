#include "Dialect/Tile/Analysis/Resources.h"

#include "Dialect/Tile/Analysis/Distributions.h"
#include "Dialect/Tile/Analysis/Memory.h"
#include "Dialect/Tile/Analysis/Products.h"
#include "weft/Dialect/Tile/IR/ScheduledOps.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace weft::tile {

/// Registers are granted eight at a time.
constexpr int64_t kRegisterGranule = 8;

int64_t getTileBytes(Type tile) {
  return llvm::product_of(getShapeOf(tile)) * getElementBytes(tile);
}

int64_t getTileWords(Type tile) {
  // Only floats are packed, several to a register.
  int64_t bytes = getElementBytes(tile);
  if (!isa<FloatType>(getElementTypeOrSelf(tile)))
    bytes = std::max<int64_t>(bytes, 4);
  return llvm::divideCeilSigned(llvm::product_of(getShapeOf(tile)) * bytes, 4);
}

int64_t getRegisterLimit(int64_t threads, const Target &target) {
  if (target.registersPerBlock == 0)
    return target.registersPerThread;
  return std::min<int64_t>(
      target.registersPerThread,
      llvm::alignDown(target.registersPerBlock / threads, kRegisterGranule));
}

int64_t getSharedLimit(int64_t occupancy, const Target &target) {
  // The driver keeps this much of each block's share.
  constexpr int64_t kReservedBytes = 1024;
  return (target.maxSharedBytes + kReservedBytes) / occupancy - kReservedBytes;
}

RegisterBudget getRegisterBudget(const BlockShape &block,
                                 const Target &target) {
  int64_t total = block.threads + block.producerThreads;
  int64_t even = getRegisterLimit(block.occupancy * total, target);
  int64_t kept = block.producerRegisters;
  if (block.producerThreads != kWarpgroupThreads ||
      block.threads % kWarpgroupThreads != 0 ||
      even == target.registersPerThread || even <= kept)
    return {even};
  int64_t pool = even * total;
  auto consumers = static_cast<int64_t>(llvm::alignDown(
      (pool - kept * block.producerThreads) / block.threads, kRegisterGranule));
  if (consumers <= even)
    return {even};
  return {consumers,
          static_cast<int64_t>(llvm::alignDown(
              (pool - consumers * block.threads) / block.producerThreads,
              kRegisterGranule))};
}

/// The ops in `kernel` whose tiles serve only to make factors.
static DenseSet<Operation *> listFactorOps(KernelOp kernel) {
  DenseSet<Operation *> sources;
  kernel.walk([&](ProductOpInterface product) {
    for (Value operand : {product.getLeft(), product.getRight()})
      visitSources(operand, sources, [](Operation *) {});
  });
  DenseSet<Operation *> dedicated;
  for (Operation *op : sources)
    if (llvm::all_of(op->getUses(), [&](OpOperand &use) {
          return sources.contains(use.getOwner()) ||
                 (isa<ProductOpInterface>(use.getOwner()) &&
                  use.getOperandNumber() < 2);
        }))
      dedicated.insert(op);
  return dedicated;
}

/// The users of `tile`, and the products in its block that take a factor
/// computed from it.
static SetVector<Operation *>
listUsers(Value tile, const DenseSet<Operation *> &factorOps) {
  SetVector<Operation *> users(llvm::from_range, tile.getUsers());
  for (size_t next = 0; next < users.size(); ++next) {
    Operation *op = users[next];
    if (!factorOps.contains(op) || isa<LoadOp, GatherOp>(op))
      continue;
    for (Operation *user : op->getUsers())
      if (user->getBlock() == tile.getParentBlock())
        users.insert(user);
  }
  return users;
}

RegisterPressure::RegisterPressure(KernelOp kernel) {
  // Each op's place in a walk, and that of the last op inside it.
  SmallVector<Operation *> order;
  DenseMap<Operation *, std::pair<size_t, size_t>> spans;
  kernel->walk([&](Operation *op, const WalkStage &stage) {
    if (stage.isBeforeAllRegions()) {
      spans[op].first = order.size();
      order.push_back(op);
    }
    spans[op].second = order.size() - 1;
  });

  DenseSet<Operation *> factorOps = listFactorOps(kernel);
  SmallVector<int64_t> changes(order.size() + 2);
  auto addLife = [&](Value tile, size_t born) {
    if (!isa<TensorType>(tile.getType()))
      return;
    size_t dies = born + 1;
    for (Operation *user : listUsers(tile, factorOps)) {
      dies = std::max(dies, spans.at(user).first);
      // A loop needs it again in its next iteration.
      for (Operation *outer = user; outer->getBlock() != tile.getParentBlock();)
        if (outer = outer->getParentOp(); isa<LoopLikeOpInterface>(outer))
          dies = std::max(dies, spans.at(outer).second + 1);
    }
    changes[born + 1] += getTileWords(tile.getType());
    changes[dies] -= getTileWords(tile.getType());
  };
  for (Operation *op : order) {
    if (isa<arith::ConstantOp, BroadcastOp, IotaOp>(op) ||
        factorOps.contains(op))
      continue;
    for (Value result : op->getResults())
      addLife(result, spans.at(op).second);
    for (Region &region : op->getRegions())
      for (Value argument : region.getArguments())
        if (isa<TensorType>(argument.getType()))
          addLife(argument, spans.at(&region.front().front()).first - 1);
  }
  int64_t words = 0;
  for (auto [op, change] : llvm::zip(order, changes))
    live[op] = words += change;
}

bool needsPromotion(ProductOpInterface product) {
  return getElementTypeOrSelf(product.getLeft()).isFloat(8) &&
         getElementTypeOrSelf(product.getRight()).isFloat(8) &&
         !matchPattern(product.getAddend().get(), m_AnyZeroFloat()) &&
         (!product.getPlanAttr() || isAsynchronous(product));
}

int64_t RegisterPressure::getSumWords(ProductOpInterface product) const {
  return getLiveWords(product) + getTileWords(product.getSums().getType()) *
                                     (needsPromotion(product) ? 2 : 1);
}

int64_t getOperandWords(ProductOpInterface product) {
  Value left = product.getLeft();
  if (!isAsynchronous(product) || isShared(left.getType()) || Factor(left).read)
    return 0;
  int64_t loaded = 0;
  bool isComputed = false;
  DenseSet<Operation *> seen;
  visitSources(left, seen, [&](Operation *op) {
    if (isa<LoadOp, GatherOp>(op))
      loaded += getTileBytes(op->getResult(0).getType());
    else if (!isa<BitcastOp, ReshapeOp, TransposeOp>(op))
      isComputed = true;
  });
  // An operand that is only rearranged stays where it was loaded.
  return llvm::divideCeilSigned(
      getTileBytes(left.getType()) + (isComputed ? loaded : 0), 4);
}

int64_t RegisterPressure::getPeakWords(Operation *scope) const {
  int64_t peak = 0;
  if (auto loop = dyn_cast<scf::ForOp>(scope)) {
    peak = getLiveWords(loop.getBody()->getTerminator());
    for (Type type : loop.getResultTypes())
      peak += isa<TensorType>(type) ? getTileWords(type) : 0;
  }
  scope->walk([&](ProductOpInterface product) {
    peak = std::max(peak, getSumWords(product) + getOperandWords(product));
  });
  return peak;
}

} // namespace weft::tile
