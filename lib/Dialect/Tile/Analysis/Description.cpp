#include "Dialect/Tile/Analysis/Description.h"

#include "Dialect/Tile/Analysis/AddressSlice.h"
#include "Dialect/Tile/Analysis/BulkCopies.h"
#include "Dialect/Tile/Analysis/Contiguity.h"
#include "Dialect/Tile/Analysis/Distributions.h"
#include "Dialect/Tile/Analysis/Products.h"
#include "weft/Dialect/Tile/IR/ScheduledOps.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace weft::tile {

/// A tile with this many times fewer elements than another is small beside it.
constexpr int64_t kSmallRatio = 16;
/// The least that `cp.async` moves.
constexpr int64_t kMinCopyBytes = 4;

std::string getArrayName(Value memory) {
  auto argument = cast<BlockArgument>(getRoot(memory));
  return cast<KernelOp>(argument.getOwner()->getParentOp())
      .getArgumentName(argument.getArgNumber());
}

Operation *findMainLoopBefore(Operation *op) {
  while ((op = op->getPrevNode()))
    if (isa<scf::ForOp>(op) && holds<MmaOp, GroupMmaOp>(op))
      return op;
  return nullptr;
}

Distribution Read::getCopyDistribution(int64_t threads) const {
  return Distribution::blocked(getShapeOf(getTile().getType()), contiguity.dim,
                               contiguity.width, threads);
}

static int64_t countElements(Value tile) {
  return llvm::product_of(getShapeOf(tile.getType()));
}

static std::optional<Obstacle> findCopyObstacle(const Read &read,
                                                const Target &target) {
  if (!target.asyncCopies)
    return Obstacle{"the target has no asynchronous copies", ""};
  auto load = dyn_cast<LoadOp>(read.op);
  Value padding =
      load ? load.getPadding() : cast<GatherOp>(read.op).getPadding();
  if (isWritten(getRoot(read.op->getOperand(0))))
    return Obstacle{"the kernel may write this array",
                    "write the results to another array"};
  if (padding && !matchPattern(padding, m_PosZeroFloat()) &&
      !matchPattern(padding, m_Zero()))
    return Obstacle{"an asynchronous copy pads only with zeros",
                    "pad with zero, and then select"};
  if (getDistribution(read.getTile()))
    return Obstacle{"its distribution is pinned", "pin a later tile instead"};
  if (read.contiguity.width * getElementBits(read.getTile().getType()) <
      8 * kMinCopyBytes)
    return Obstacle{
        ("an asynchronous copy moves aligned runs of at least 4 bytes, and " +
         read.contiguity.limit)
            .str(),
        read.contiguity.remedy.str()};
  return std::nullopt;
}

static Read describeRead(Operation *op, const Target &target) {
  TileTransfer access = *asAccess(op);
  Read read{.op = op,
            .contiguity = getContiguity(op),
            .loop = op->getParentOfType<scf::ForOp>()};
  read.noCopy = findCopyObstacle(read, target);
  read.noTma = isa<GatherOp>(op)
                   ? Obstacle{"TMA moves boxes, and this is a gather",
                              "use loads where the rows lie together"}
                   : findTmaObstacle(access.memory, access.indices,
                                     getShapeOf(access.tile.getType()));
  read.noProducer = AddressSlice().add(op, op->getOperands());
  if (auto repeat = op->getParentOfType<scf::WhileOp>();
      repeat && (!read.loop || read.loop->isAncestor(repeat)))
    read.noLookahead = read.noProducer;
  else if (read.loop)
    read.noLookahead = AddressSlice(read.loop).add(op, op->getOperands());
  return read;
}

/// A shared buffer holds whole bytes, and `--tile-normalize` has made gathers
/// of the loads that are not plain.
static bool canStage(Operation *op) {
  auto load = dyn_cast<LoadOp>(op);
  return readsArgument(op) && getElementBits(op->getResult(0).getType()) >= 8 &&
         !getElementTypeOrSelf(op->getResult(0)).isIndex() &&
         !(load && (load.getDilation() || load.getClamped()));
}

static void classifyUses(Description &description) {
  DenseMap<Operation *, Read *> byOp;
  for (Read &read : description.reads)
    byOp[read.op] = &read;
  auto mark = [&](Operation *op, Read::Use use) {
    Read *read = byOp.lookup(op);
    if (read)
      read->use = std::min(read->use, use);
    return read;
  };

  DenseSet<Operation *> seen;
  DenseMap<Operation *, int64_t> loopSums;
  for (MmaOp mma : description.products) {
    int64_t &sums = loopSums[mma->getParentOfType<scf::ForOp>()];
    sums = std::max(sums, countElements(mma));
    for (Value operand : {mma.getA(), mma.getB()}) {
      visitSources(operand, seen, [&](Operation *op) {
        if (Read *read = mark(op, Read::Use::FactorSource)) {
          read->product = mma;
          read->isSmall = countElements(read->getTile()) * kSmallRatio <=
                          countElements(operand);
        }
      });
      if (Read *read = mark(Factor(operand).read, Read::Use::Factor)) {
        read->product = mma;
        read->isSmall = false;
      }
    }
  }

  seen.clear();
  description.kernel.walk([&](Operation *op) {
    if (!placesEachElement(op))
      return;
    TileTransfer access = *asAccess(op);
    for (Value subscript : access.indices)
      visitSources(subscript, seen, [&](Operation *source) {
        mark(source, Read::Use::Address);
      });
  });

  for (Read &read : description.reads) {
    if (read.use != Read::Use::Other)
      continue;
    if (read.loop) {
      read.use = Read::Use::Side;
      read.isSmall = countElements(read.getTile()) * kSmallRatio <=
                     loopSums.lookup(read.loop);
    } else if (findMainLoopBefore(read.op)) {
      read.use = Read::Use::Epilogue;
    }
  }
}

static bool needsWholeRows(Value tile, DenseSet<Operation *> &seen) {
  return llvm::any_of(tile.getUses(), [&](OpOperand &use) {
    Operation *user = use.getOwner();
    if (isa<MmaOp>(user))
      return use.getOperandNumber() == 0;
    if (auto reduce = dyn_cast<ReduceOp>(user))
      return reduce.getDim() == 1;
    return isPointwise(user) && seen.insert(user).second &&
           needsWholeRows(user->getResult(0), seen);
  });
}

int64_t Description::countFillRegisters(int64_t threads) const {
  int64_t most = 0;
  for (const Read &read : reads) {
    if (!hasAsyncCopies || read.use != Read::Use::Factor || !read.noCopy)
      continue;
    int64_t loads = llvm::divideCeilSigned(
        countElements(read.getTile()) / read.contiguity.width, threads);
    most = std::max(most, isa<GatherOp>(read.op)
                              ? loads * (1 + kAddressWords)
                              : std::min(loads, kMaxLoadsInFlight));
  }
  return most;
}

Description::Description(KernelOp kernel, const Target &target)
    : kernel(kernel), pressure(kernel),
      hasPinnedTiles(tile::hasPinnedTiles(kernel)),
      hasAsyncCopies(target.asyncCopies) {
  kernel.walk([&](Operation *op) {
    if (auto mma = dyn_cast<MmaOp>(op))
      products.push_back(mma);
    else if (target.sharedBanks > 0 && canStage(op))
      reads.push_back(describeRead(op, target));
  });
  classifyUses(*this);
  DenseSet<Operation *> seen;
  keepsRows = llvm::any_of(products, [&](MmaOp mma) {
    return needsWholeRows(Accumulation(mma).end, seen);
  });
}

} // namespace weft::tile
