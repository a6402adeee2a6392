#include "Dialect/Tile/Transforms/PlanProducts.h"

#include "Dialect/Tile/Analysis/BulkCopies.h"
#include "Dialect/Tile/Analysis/Distributions.h"
#include "Dialect/Tile/Analysis/Memory.h"
#include "Dialect/Tile/Analysis/SplitSums.h"
#include "Dialect/Tile/Transforms/Accumulation.h"
#include "Dialect/Tile/Transforms/Occupancy.h"
#include "Layout/Fragments.h"

#include <numeric>

using namespace mlir;

namespace weft::tile {

/// Registers are granted eight at a time.
constexpr int64_t kRegisterGranule = 8;
constexpr int64_t kMaxGroups = 4;

int64_t getRegisterLimit(int64_t threads, const Target &target) {
  if (target.registersPerBlock == 0)
    return target.registersPerThread;
  return std::min<int64_t>(
      target.registersPerThread,
      llvm::alignDown(target.registersPerBlock / threads, kRegisterGranule));
}

std::pair<int64_t, int64_t>
getRoleRegisters(int64_t consumers, int64_t producers, const Target &target) {
  constexpr int64_t kMinProducerRegisters = 32;
  int64_t even = getRegisterLimit(consumers + producers, target);
  if (even == target.registersPerThread)
    return {even, even};
  int64_t pool = even * (consumers + producers);
  auto consumer = static_cast<int64_t>(
      llvm::alignDown((pool - kMinProducerRegisters * producers) / consumers,
                      kRegisterGranule));
  return {consumer, llvm::alignDown((pool - consumer * consumers) / producers,
                                    kRegisterGranule)};
}

int64_t getTileWords(Type tile) {
  // Only 16-bit floats are kept two to a register.
  int64_t bytes = getElementBytes(tile);
  if (!isa<FloatType>(cast<ShapedType>(tile).getElementType()))
    bytes = std::max<int64_t>(bytes, 4);
  return llvm::divideCeilSigned(cast<ShapedType>(tile).getNumElements() * bytes,
                                4);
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

/// Whether some product's result is reduced along its rows, or becomes the left
/// operand of another. It stays in its registers if all products' units split
/// only the rows.
static bool keepsRows(KernelOp kernel) {
  DenseSet<Operation *> seen;
  return kernel
      .walk([&](MmaOp mma) {
        return needsWholeRows(Accumulation(mma).end, seen)
                   ? WalkResult::interrupt()
                   : WalkResult::advance();
      })
      .wasInterrupted();
}

namespace {
struct Arrangement {
  std::array<int64_t, 3> shape;
  SmallVector<int64_t, 3> units;
};
} // namespace

/// How one issue would cover a unit's share of `rows` by `columns`.
static std::array<int64_t, 3>
getIssueShape(MmaOp mma, const MatrixInstruction *instruction, int64_t rows,
              int64_t columns) {
  if (!instruction)
    return {
        std::gcd(rows, kVectorBytes / getElementBytes(mma.getA().getType())),
        std::gcd(columns, kVectorBytes / getElementBytes(mma.getB().getType())),
        1};
  int64_t n = instruction->maxN;
  while (columns % n != 0)
    n -= instruction->n;
  return {instruction->m, n, instruction->k};
}

/// Wastes the least work on dead slots, and then reads the fewest operands.
static std::optional<Arrangement>
arrange(MmaOp mma, const MatrixInstruction *instruction, int64_t threads) {
  int64_t unitThreads = instruction ? instruction->threadCount() : 1;
  if (threads % unitThreads != 0)
    return std::nullopt;
  int64_t units = threads / unitThreads;
  int64_t m = mma.getType().getDimSize(0);
  int64_t n = mma.getType().getDimSize(1);
  bool keepRows = instruction && keepsRows(mma->getParentOfType<KernelOp>());

  std::optional<Arrangement> best;
  std::tuple<int64_t, bool, int64_t> bestCost;
  for (int64_t down = 1; down <= units; ++down)
    for (int64_t across = 1; down * across <= units; ++across) {
      if (units % (down * across) != 0)
        continue;
      auto share = [](int64_t extent, int64_t count, int64_t granule) {
        return llvm::divideCeilSigned(extent, count * granule) * granule;
      };
      int64_t rows = share(m, down, instruction ? instruction->m : 1);
      int64_t columns = share(n, across, instruction ? instruction->n : 1);
      if (instruction && instruction->readsShared() &&
          (rows * down != m || columns * across != n))
        continue;
      // A group's issue reads all of its B, but only 64 rows of A.
      int64_t reads =
          instruction && instruction->readsShared() ? across : rows + columns;
      std::tuple cost(rows * columns, keepRows && across > 1, reads);
      if (!best || cost < bestCost) {
        best = {getIssueShape(mma, instruction, rows, columns), {down, across}};
        bestCost = cost;
      }
    }
  return best;
}

/// From shared memory, only 16-bit operands can be read transposed.
static bool suitsSharedReads(MmaOp mma) {
  auto load = mma.getB().getDefiningOp<LoadOp>();
  return getElementBytes(mma.getB().getType()) == 2 || !load ||
         isShared(load.getSource().getType()) ||
         getContiguity(load.getSource(), load.getIndices(),
                       mma.getB().getType().getShape())
                 .dim == 0;
}

static SmallVector<const MatrixInstruction *>
listInstructions(MmaOp mma, bool canStage, const Target &target) {
  SmallVector<const MatrixInstruction *> fitting;
  for (const std::string &name : target.matrixInstructions)
    if (const MatrixInstruction *instruction = findMatrixInstruction(name);
        takesOperandsOf(*instruction, mma) &&
        (!instruction->readsShared() || (canStage && suitsSharedReads(mma))))
      fitting.push_back(instruction);
  return fitting;
}

bool hasFastPlan(MmaOp mma, const Target &target) {
  return llvm::any_of(
      listInstructions(mma, /*canStage=*/true, target),
      [&](const MatrixInstruction *instruction) {
        return !instruction->readsShared() ||
               (mma.getType().getDimSize(0) % instruction->m == 0 &&
                mma.getType().getDimSize(1) % instruction->n == 0);
      });
}

/// How many of `spare` sets of units may each take a part of K.
static int64_t countDepthUnits(MmaOp mma, const MatrixInstruction &instruction,
                               int64_t spare) {
  int64_t depth = mma.getA().getType().getDimSize(1);
  if (!isNarrow(mma) || depth % (kIssuesInPart * instruction.k) != 0 ||
      getElementBytes(mma.getType()) != 4 || !Accumulation(mma).loop ||
      hasPinnedTiles(mma->getParentOfType<KernelOp>()))
    return 1;
  return std::gcd(spare, depth / (kIssuesInPart * instruction.k));
}

static bool isComputed(Value tile) { return !tile.getDefiningOp<LoadOp>(); }

/// One group for each 64 rows if that fits; else as few as hold the sums.
static std::optional<int64_t>
chooseGroupThreads(MmaOp mma, const MatrixInstruction &instruction,
                   const Target &target) {
  int64_t size = instruction.threadCount();
  int64_t natural = mma.getType().getDimSize(0) / instruction.m;
  std::optional<int64_t> largest;
  for (int64_t groups : {natural < kMaxGroups ? natural : 0, int64_t{2},
                         int64_t{3}, kMaxGroups}) {
    std::optional<Arrangement> found =
        groups ? arrange(mma, &instruction, groups * size) : std::nullopt;
    if (!found || found->units[0] * found->units[1] != groups)
      continue;
    int64_t threads = groups * size;
    if (getTileWords(mma.getType()) / threads + kWorkingRegisters <=
        getRoleRegisters(threads, size, target).first)
      return threads;
    largest = std::max(largest.value_or(0), threads);
  }
  return largest;
}

/// A group keeps the whole of a computed operand in registers, so two share a
/// long one.
static int64_t countGroupParts(MmaOp mma, const MatrixInstruction &instruction,
                               int64_t threads) {
  constexpr int64_t kMaxWords = 80;
  bool isLong = isComputed(mma.getA()) && getTileWords(mma.getA().getType()) +
                                                  getTileWords(mma.getType()) >
                                              kMaxWords * threads;
  return isLong && threads == instruction.threadCount()
             ? countDepthUnits(mma, instruction, 2)
             : 1;
}

int64_t chooseThreads(MmaOp mma, bool canStage, const Target &target) {
  int64_t wordsPerThread = std::min<int64_t>(target.registersPerThread / 2, 64);
  // No more threads than have an issue of their own.
  int64_t usefulThreads = mma.getType().getNumElements();
  for (const MatrixInstruction *instruction :
       listInstructions(mma, canStage, target)) {
    if (!instruction->readsShared()) {
      wordsPerThread = (target.registersPerThread + 1) / 2;
      usefulThreads =
          llvm::divideCeilSigned(mma.getType().getDimSize(0), instruction->m) *
          llvm::divideCeilSigned(mma.getType().getDimSize(1), instruction->n) *
          instruction->threadCount() *
          countDepthUnits(mma, *instruction,
                          target.preferredThreads / instruction->threadCount());
      break;
    }
    if (std::optional<int64_t> threads =
            chooseGroupThreads(mma, *instruction, target))
      return *threads * countGroupParts(mma, *instruction, *threads);
  }
  int64_t threads = target.preferredThreads;
  while (threads > target.subgroupSize && threads > usefulThreads)
    threads /= 2;
  while (2 * threads <= target.maxThreads &&
         threads * wordsPerThread < getTileWords(mma.getType()))
    threads *= 2;
  return threads;
}

MmaPlanAttr choosePlan(MmaOp mma, int64_t threads, bool canStage,
                       const Target &target) {
  SmallVector<const MatrixInstruction *> choices =
      listInstructions(mma, canStage, target);
  choices.push_back(nullptr);
  for (const MatrixInstruction *instruction : choices) {
    std::optional<Arrangement> found = arrange(mma, instruction, threads);
    if (!found)
      continue;
    if (!instruction)
      return MmaPlanAttr::get(mma.getContext(), kFmaInstruction, found->shape,
                              found->units);
    // Units that split a few columns would each need the same left operand.
    constexpr int64_t kFewColumns = 32;
    int64_t units = threads / instruction->threadCount();
    int64_t down =
        std::gcd(units, llvm::divideCeilSigned(mma.getType().getDimSize(0),
                                               instruction->m));
    if (down < units &&
        (mma.getType().getDimSize(1) <= kFewColumns ||
         isComputed(mma.getA())) &&
        countDepthUnits(mma, *instruction, units / down) == units / down) {
      found->units = {down, 1};
      found->shape = getIssueShape(
          mma, instruction, 0,
          llvm::divideCeilSigned(mma.getType().getDimSize(1), instruction->n) *
              instruction->n);
    }
    // ptxas refuses an issue that doesn't fit the registers before any trade.
    constexpr int64_t kOperandRegisters = 32;
    int64_t widest = 2 * (getRegisterLimit(threads + kProducerThreads, target) -
                          kOperandRegisters);
    for (int64_t whole = found->shape[1];
         found->shape[1] > instruction->n &&
         (found->shape[1] > widest || whole % found->shape[1] != 0);)
      found->shape[1] -= instruction->n;
    if (int64_t parts = countDepthUnits(mma, *instruction,
                                        units / llvm::product_of(found->units));
        parts > 1)
      found->units.push_back(parts);
    return MmaPlanAttr::get(mma.getContext(), instruction->name, found->shape,
                            found->units);
  }
  llvm_unreachable("one thread can do any product by FMAs");
}

} // namespace weft::tile
