#include "Dialect/Tile/Analysis/CarriedTiles.h"
#include "Dialect/Tile/Analysis/Contiguity.h"
#include "Dialect/Tile/Analysis/Distributions.h"
#include "Dialect/Tile/Analysis/Host/Launch.h"
#include "Dialect/Tile/Analysis/Preconditions.h"
#include "Dialect/Tile/Analysis/Products.h"
#include "Dialect/Tile/Analysis/Rearranging.h"
#include "Dialect/Tile/IR/Plan.h"
#include "Dialect/Tile/Transforms/Layouts/LayoutCost.h"
#include "Dialect/Tile/Transforms/Layouts/TileClasses.h"
#include "Dialect/Tile/Transforms/Passes.h"
#include "Dialect/Tile/Utils/Reloading.h"

using namespace mlir;

namespace weft::tile {

#define GEN_PASS_DEF_TILEASSIGNLAYOUTS
#include "Dialect/Tile/Transforms/Passes.h.inc"

/// Memory moves in sectors of this size, and a subgroup's access in lines.
constexpr int64_t kSectorBytes = 32;
constexpr int64_t kLineBytes = 128;

/// The most ops that are worth repeating to save an exchange.
constexpr int kMaxRecomputedOps = 24;

/// Whether `tile` follows from scalars and its own coordinates, in no more ops
/// than `budget` has left.
static bool isCheap(Value tile, int &budget) {
  Operation *op = tile.getDefiningOp();
  if (!op || --budget < 0 ||
      !(isPointwise(op) ||
        isa<arith::ConstantOp, IotaOp, BroadcastOp, TransposeOp, ReshapeOp>(
            op)))
    return false;
  return op->getNumResults() == 1 &&
         llvm::all_of(op->getOperands(), [&](Value operand) {
           return !isa<TensorType>(operand.getType()) ||
                  isCheap(operand, budget);
         });
}

/// A cheap tile suits any distribution, so it must not tie its users together.
/// Gives each use its own, and returns those that have no pin.
static DenseSet<Value> cloneCheapTiles(KernelOp kernel) {
  SmallVector<Operation *> cheap;
  kernel.walk([&](Operation *op) {
    if (int budget = kMaxRecomputedOps;
        op->getNumResults() == 1 &&
        isa<TensorType>(op->getResult(0).getType()) &&
        isCheap(op->getResult(0), budget))
      cheap.push_back(op);
  });
  DenseSet<Value> unpinned;
  for (Operation *op : llvm::reverse(cheap)) {
    OpBuilder builder(op);
    SmallVector<Value> copies{op->getResult(0)};
    while (op->getResult(0).hasNUsesOrMore(2))
      op->use_begin()->set(
          copies.emplace_back(builder.clone(*op)->getResult(0)));
    if (!getDistribution(copies.front()))
      unpinned.insert_range(copies);
  }
  return unpinned;
}

/// Makes `result` come out as `produced`, and leaves its users as they are.
static void convertResult(Value result, const Distribution &produced) {
  if (getDistribution(result) == produced)
    return;
  ImplicitLocOpBuilder builder(result.getLoc(), result.getContext());
  builder.setInsertionPointAfterValue(result);
  auto change = RedistributeOp::create(builder, result.getType(), result);
  result.replaceAllUsesExcept(change, change);
  setDistribution(result, produced);
}

namespace {
/// A read or write of a tile in an argument.
struct GlobalAccess {
  Operation *op;
  Contiguity contiguity;

  bool reads() const { return isa<LoadOp, GatherOp>(op); }
  Value getTile() const {
    return reads() ? op->getResult(0) : op->getOperand(0);
  }
  ShapedType getType() const { return cast<ShapedType>(getTile().getType()); }
  int64_t getElementBits() const { return tile::getElementBits(getType()); }
};

class LayoutAssigner {
public:
  LayoutAssigner(KernelOp kernel, Target target, int64_t threads)
      : kernel(kernel), target(std::move(target)), threads(threads),
        recomputable(cloneCheapTiles(kernel)), classes(kernel) {}

  LogicalResult run();

private:
  LogicalResult anchorPins();
  LogicalResult anchorProducts();
  void anchorRowStatistics(MmaOp mma, const Distribution &sums);
  void anchorPackedSlice(Value operand, const Distribution &wanted,
                         Operation *product);
  int64_t getRunLength(ArrayRef<int64_t> shape, int64_t widest) const;
  void findAccesses();
  SmallVector<const GlobalAccess *> rankAccesses() const;
  Distribution getCoalesced(const GlobalAccess &access) const;
  void assignTheRest(ArrayRef<const GlobalAccess *> ranked);
  void anchorMemory();
  void convertOperand(OpOperand &operand, const Distribution &wanted);
  void reconcile(Operation *op);
  bool isScattered(const GlobalAccess &access,
                   const Distribution &current) const;
  void coalesce(const GlobalAccess &access);

  KernelOp kernel;
  Target target;
  int64_t threads;
  DenseSet<Value> recomputable;
  TileClasses classes;
  llvm::MapVector<Operation *, std::optional<MmaDistributions>> products;
  SmallVector<GlobalAccess> accesses;
};
} // namespace

LogicalResult LayoutAssigner::anchorPins() {
  // The subscripts of a producer's copies are spread over its own threads.
  int64_t copyThreads = threads;
  kernel.walk([&](CopyOp copy) {
    if (copy.gathers() && copy.getDistribution() && getTransport(copy).producer)
      copyThreads = copy.getDistributionAttr().getValue().threadCount();
  });
  for (Value tile : classes.getTiles())
    if (std::optional<Distribution> pinned = getDistribution(tile)) {
      if (pinned->threadCount() != threads &&
          pinned->threadCount() != copyThreads)
        return emitError(tile.getLoc())
               << "this tile is distributed over " << pinned->threadCount()
               << " threads, but the kernel has " << threads;
      classes.assign(tile, *pinned);
    }
  return success();
}

void LayoutAssigner::anchorRowStatistics(MmaOp mma, const Distribution &sums) {
  auto count = [](const Distribution::Digits &digits, int dim) {
    int64_t product = 1;
    for (const Distribution::Digit &digit : digits)
      product *= digit.dim == dim ? digit.size : 1;
    return product;
  };
  auto loop = mma->getParentOfType<scf::ForOp>();
  if (!loop ||
      !keepsOneRow(count(sums.values(), 0), count(sums.threads(), 1), target))
    return;
  for (Value carried : loop.getRegionIterArgs())
    if (isRowStatistic(carried.getType(), mma))
      classes.assign(
          carried,
          Distribution::blocked(getShapeOf(carried.getType()), 0, 1, threads));
}

/// Codes that several products share, a slice each, are few words. Each thread
/// loads all that it needs of them.
void LayoutAssigner::anchorPackedSlice(Value operand,
                                       const Distribution &wanted,
                                       Operation *product) {
  auto slice = operand.getDefiningOp<SliceOp>();
  if (!slice || !suitsDotProducts(cast<MmaOp>(product), target) ||
      !isReloadable(slice.getSource(), product))
    return;
  if (std::optional<Distribution> whole =
          getSlicedSource(slice, wanted, 4 * target.registersPerThread)) {
    classes.assign(operand, wanted);
    classes.assign(slice.getSource(), *whole);
  }
}

LogicalResult LayoutAssigner::anchorProducts() {
  kernel.walk([&](Operation *op) {
    if (isa<MmaOp, GroupMmaOp>(op))
      products[op] = getMmaDistributions(op, threads, target);
  });
  for (auto &[op, needs] : products) {
    if (!needs)
      return failure();
    classes.assign(op->getResult(0), needs->c);
    if (auto mma = dyn_cast<MmaOp>(op))
      anchorRowStatistics(mma, needs->c);
  }
  classes.propagate();
  for (auto &[op, needs] : products) {
    // Each thread of an FMA product needs whole rows and columns. Only a tile
    // that comes from memory a slice at a time can afford to be held so.
    bool byFma = op->getAttrOfType<MmaPlanAttr>("plan").getInstruction() ==
                 kFmaInstruction;
    for (auto [operand, wanted] : {std::pair(op->getOperand(0), &needs->a),
                                   std::pair(op->getOperand(1), &needs->b)}) {
      if (isa<TensorType>(operand.getType()) &&
          (!byFma || isReloadable(operand, op)))
        classes.assign(operand, *wanted);
      else if (target.sharedBanks == 0)
        anchorPackedSlice(operand, *wanted, op);
    }
    classes.propagate();
  }
  return success();
}

/// Longer runs of a small tile would leave most threads repeating others' work.
int64_t LayoutAssigner::getRunLength(ArrayRef<int64_t> shape,
                                     int64_t widest) const {
  auto share = static_cast<uint64_t>(
      llvm::divideCeilSigned(llvm::product_of(shape), threads));
  return std::min(widest, static_cast<int64_t>(llvm::bit_ceil(share)));
}

void LayoutAssigner::findAccesses() {
  kernel.walk([&](Operation *op) {
    if (auto copy = dyn_cast<CopyOp>(op); copy && !copy.getDistribution()) {
      ArrayRef<int64_t> shape = copy.getDestination().getType().getShape();
      Contiguity source = getContiguity(copy);
      copy.setDistributionAttr(DistributionAttr::get(
          op->getContext(),
          Distribution::blocked(shape, source.dim, source.width, threads)));
    }
    std::optional<TileTransfer> access = asAccess(op);
    if (!access || !isa<TensorType>(access->tile.getType()) ||
        isShared(access->memory.getType()))
      return;
    Contiguity contiguity = getContiguity(op);
    contiguity.width =
        getRunLength(getShapeOf(access->tile.getType()), contiguity.width);
    accesses.push_back({op, contiguity});
  });
}

/// The largest tiles choose first, so that broadcasts follow their results. Of
/// those, the dimension along which most bytes move, then most are written.
SmallVector<const GlobalAccess *> LayoutAssigner::rankAccesses() const {
  std::map<std::pair<int64_t, int>, std::pair<int64_t, int64_t>> votes;
  auto getVotes = [&](const GlobalAccess &access) -> auto & {
    return votes[{access.getType().getNumElements(), access.contiguity.dim}];
  };
  for (const GlobalAccess &access : accesses) {
    getVotes(access).first += access.getElementBits();
    getVotes(access).second += access.reads() ? 0 : access.getElementBits();
  }
  SmallVector<const GlobalAccess *> ranked(llvm::make_pointer_range(accesses));
  auto rank = [&](const GlobalAccess *access) {
    return std::tuple(access->getType().getNumElements(), getVotes(*access),
                      access->contiguity.width);
  };
  llvm::sort(ranked, [&](const GlobalAccess *a, const GlobalAccess *b) {
    return rank(a) == rank(b) ? a < b : rank(a) > rank(b);
  });
  return ranked;
}

Distribution LayoutAssigner::getCoalesced(const GlobalAccess &access) const {
  return Distribution::blocked(access.getType().getShape(),
                               access.contiguity.dim, access.contiguity.width,
                               threads);
}

void LayoutAssigner::assignTheRest(ArrayRef<const GlobalAccess *> ranked) {
  for (const GlobalAccess *access : ranked) {
    classes.assign(access->getTile(), getCoalesced(*access));
    classes.propagate();
  }
  for (Value tile : llvm::reverse(classes.getTiles())) {
    if (classes.isAssigned(tile))
      continue;
    ArrayRef<int64_t> shape = getShapeOf(tile.getType());
    classes.assign(
        tile,
        Distribution::blocked(
            shape, static_cast<int>(shape.size()) - 1,
            getRunLength(shape, kVectorBytes / getElementBytes(tile.getType())),
            threads));
    classes.propagate();
  }
  classes.apply();
}

/// Lets the accesses choose in the order of their rank. If their choices clash,
/// tries letting each of the first few choose for all the others.
void LayoutAssigner::anchorMemory() {
  constexpr size_t kMaxLeaders = 4;
  SmallVector<const GlobalAccess *> ranked = rankAccesses();
  SmallVector<const GlobalAccess *> leaders;
  for (const GlobalAccess *access : ranked)
    if (leaders.size() < kMaxLeaders &&
        !classes.isAssigned(access->getTile()) &&
        llvm::none_of(leaders, [&](const GlobalAccess *other) {
          return getCoalesced(*other) == getCoalesced(*access);
        }))
      leaders.push_back(access);
  // Elsewhere a thread has too few registers to hold others' values too.
  if (leaders.size() < 2 || target.sharedBanks == 0)
    return assignTheRest(ranked);

  DenseMap<Operation *, const GlobalAccess *> byOp;
  for (const GlobalAccess &access : accesses)
    byOp[access.op] = &access;
  auto estimate = [&] {
    return estimateLayoutCost(
        kernel, recomputable,
        [&](Operation *op) {
          const GlobalAccess *access = byOp.lookup(op);
          return access &&
                 isScattered(*access, *getDistribution(access->getTile()));
        },
        target);
  };
  TileClasses::Choices anchors = classes.getChoices();
  assignTheRest(ranked);
  LayoutCost least = estimate();
  if (!least.hasConflict)
    return;
  TileClasses::Choices best = classes.getChoices();
  for (const GlobalAccess *leader : leaders) {
    classes.setChoices(anchors);
    classes.assign(leader->getTile(), getCoalesced(*leader));
    classes.propagateEagerly();
    assignTheRest(ranked);
    if (LayoutCost cost = estimate(); cost.instructions < least.instructions) {
      least = cost;
      best = classes.getChoices();
    }
  }
  classes.setChoices(best);
  classes.apply();
}

void LayoutAssigner::convertOperand(OpOperand &operand,
                                    const Distribution &wanted) {
  Value tile = operand.get();
  if (getDistribution(tile) == wanted)
    return;
  RankedTensorType type = withDistribution(tile.getType(), wanted);
  if (recomputable.contains(tile)) {
    Operation *op = tile.getDefiningOp();
    auto sources =
        llvm::make_filter_range(op->getOpOperands(), [](OpOperand &source) {
          return isa<TensorType>(source.get().getType());
        });
    if (std::optional<Distribution> needed = isPointwise(op) || sources.empty()
                                                 ? wanted
                                                 : getSourceFor(op, wanted)) {
      setDistribution(tile, wanted);
      for (OpOperand &source : sources)
        convertOperand(source, *needed);
      return;
    }
  }
  ImplicitLocOpBuilder builder(operand.getOwner()->getLoc(),
                               operand.getOwner());
  operand.set(RedistributeOp::create(builder, type, tile));
}

/// Inserts the changes of distribution that `op` needs around it.
void LayoutAssigner::reconcile(Operation *op) {
  if (std::optional<MmaDistributions> needs = products.lookup(op)) {
    for (auto [operand, wanted] : llvm::zip(
             op->getOpOperands(), std::array{&needs->a, &needs->b, &needs->c}))
      if (isa<TensorType>(operand.get().getType()))
        convertOperand(operand, *wanted);
    // The result of a group's product is readable only after its wait.
    Value result = op->getResult(0);
    Operation *wait =
        isa<GroupMmaOp>(op) && result.hasOneUse() ? *op->user_begin() : nullptr;
    if (isa_and_present<MmaWaitOp>(wait)) {
      convertResult(wait->getResult(result.use_begin()->getOperandNumber()),
                    needs->c);
      result.setType(withDistribution(result.getType(), needs->c));
    } else {
      convertResult(result, needs->c);
    }
    return;
  }
  if (!isa<TransposeOp, BroadcastOp, ReshapeOp, BitcastOp, ReduceOp>(op))
    return;
  std::optional<Distribution> source = getDistribution(op->getOperand(0));
  std::optional<Distribution> result = getDistribution(op->getResult(0));
  if (!source || !result || staysInThreads(op))
    return;
  // Exchange the smaller side. If neither will do, shared memory reshapes.
  std::optional<Distribution> wanted = getSourceFor(op, *result);
  std::optional<Distribution> produced = getResultFor(op, *source);
  if (wanted && (!produced || isa<BroadcastOp>(op) ||
                 recomputable.contains(op->getOperand(0))))
    convertOperand(op->getOpOperand(0), *wanted);
  else if (produced)
    for (Value tile : op->getResults())
      convertResult(tile, *produced);
}

/// Whether `current` uses under a sector at a time, or a fraction of the width.
bool LayoutAssigner::isScattered(const GlobalAccess &access,
                                 const Distribution &current) const {
  ShapedType type = access.getType();
  if (type.getNumElements() < 4 * threads ||
      current.valueCount() * threads > 2 * type.getNumElements())
    return false;
  int dim = access.contiguity.dim;
  int64_t run = current.runLength(dim);
  int64_t width = access.contiguity.width;
  int64_t bits = access.getElementBits();
  // Either short runs waste the width, or narrow accesses of long runs leave
  // each lane in a sector of its own.
  // Reads of whole words lose less than an exchange would cost.
  bool wastesWidth =
      4 * run <= width && !(access.reads() && run * bits >= 32 &&
                            access.op->getParentOfType<scf::ForOp>());
  if (wastesWidth || (width * bits < 8 * kVectorBytes && run > width &&
                      run * bits >= 8 * kSectorBytes))
    return true;
  if (auto lanes = splitDigits(current.threads(), target.subgroupSize))
    for (const Distribution::Digit &digit : lanes->first)
      if (digit.dim == dim && digit.stride == run)
        run *= digit.size;
  return run < type.getDimSize(dim) && run * bits < 8 * kSectorBytes;
}

/// The first op in the block of `op` that is, or holds, one of its users.
static Operation *getFirstUser(Operation *op) {
  Operation *first = nullptr;
  for (Operation *user : op->getUsers())
    if (Operation *outer = op->getBlock()->findAncestorOpInBlock(*user);
        !first || outer->isBeforeInBlock(first))
      first = outer;
  return first;
}

void LayoutAssigner::coalesce(const GlobalAccess &access) {
  std::optional<Distribution> current = getDistribution(access.getTile());
  if (!current || !isScattered(access, *current))
    return;
  int dim = access.contiguity.dim;
  int64_t width = access.contiguity.width;
  Distribution wanted =
      Distribution::blocked(access.getType().getShape(), dim, width, threads);
  // One line from each of several rows coalesces as well as one long row, and
  // lets a swizzle spread a transposed access over all the banks.
  int64_t lineThreads = 8 * kLineBytes / (width * access.getElementBits());
  auto line = splitDigits(wanted.threads(), lineThreads);
  if (line && line->first.size() == 1 && line->second.size() > 1 &&
      line->second.front().dim == dim) {
    std::rotate(line->second.begin(), line->second.begin() + 1,
                line->second.end());
    llvm::append_range(line->first, line->second);
    wanted = Distribution(wanted.rank(), line->first, wanted.values());
  }
  if (!access.reads())
    return convertOperand(access.op->getOpOperand(0), wanted);
  // Other loads start before the exchange waits for this one.
  Operation *firstUser = getFirstUser(access.op);
  convertResult(access.getTile(), wanted);
  if (firstUser && wanted != *current)
    access.op->getNextNode()->moveBefore(firstUser);
}

LogicalResult LayoutAssigner::run() {
  SmallVector<GlobalAccess> unpinned;
  if (failed(anchorPins()) || failed(anchorProducts()))
    return failure();
  findAccesses();
  llvm::copy_if(
      accesses, std::back_inserter(unpinned), [](const GlobalAccess &access) {
        return asTransfer(access.op) && !getDistribution(access.getTile());
      });
  anchorMemory();
  kernel.walk([&](Operation *op) { reconcile(op); });
  // Where shared memory is no faster, a scattered access beats a detour.
  if (target.sharedBanks > 0)
    for (const GlobalAccess &access : unpinned)
      coalesce(access);
  return success();
}

namespace {
struct AssignLayoutsPass : impl::TileAssignLayoutsBase<AssignLayoutsPass> {
  void runOnOperation() override {
    KernelOp kernel = getOperation();
    FailureOr<Target> target = getTarget(kernel);
    FailureOr<int64_t> threads =
        succeeded(target) ? getTileThreads(kernel) : FailureOr<int64_t>();
    if (failed(threads) || failed(checkTiles(kernel, *target)))
      return signalPassFailure();
    if (failed(LayoutAssigner(kernel, *target, *threads).run()))
      signalPassFailure();
  }
};
} // namespace

} // namespace weft::tile
