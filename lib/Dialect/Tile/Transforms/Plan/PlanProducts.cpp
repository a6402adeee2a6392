#include "Dialect/Tile/Transforms/Plan/PlanProducts.h"

#include "Dialect/Tile/Analysis/Contiguity.h"
#include "Dialect/Tile/Analysis/Distributions.h"
#include "Dialect/Tile/Analysis/Memory.h"
#include "Dialect/Tile/Analysis/Products.h"
#include "Dialect/Tile/Analysis/SplitSums.h"
#include "Layout/Fragments.h"

#include <numeric>

#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/ScopedPrinter.h"

using namespace mlir;
using llvm::formatv;

namespace weft::tile {

constexpr int64_t kMaxGroups = 4;

namespace {
struct Arrangement {
  std::array<int64_t, 3> shape;
  SmallVector<int64_t, 3> units;
};
} // namespace

static bool isComputed(Value tile) {
  return !isa_and_present<LoadOp, GatherOp>(
      Factor(tile).source.getDefiningOp());
}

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

/// Wastes the least work on dead slots, then reads the fewest operands, and
/// then has the fewest units compute the same part of a left operand.
static std::optional<Arrangement> arrange(MmaOp mma,
                                          const MatrixInstruction *instruction,
                                          int64_t threads, bool keepsRows) {
  int64_t unitThreads = instruction ? instruction->threadCount() : 1;
  if (threads % unitThreads != 0)
    return std::nullopt;
  int64_t units = threads / unitThreads;
  int64_t m = mma.getType().getDimSize(0);
  int64_t n = mma.getType().getDimSize(1);
  bool keepRows = instruction && keepsRows;
  bool computesLeft = instruction && isComputed(mma.getA());
  bool readsShared = instruction && instruction->unit.right == Storage::Shared;

  std::optional<Arrangement> best;
  std::tuple<int64_t, bool, int64_t, int64_t> bestCost;
  for (int64_t down = 1; down <= units; ++down)
    for (int64_t across = 1; down * across <= units; ++across) {
      if (units % (down * across) != 0)
        continue;
      auto share = [](int64_t extent, int64_t count, int64_t granule) {
        return llvm::divideCeilSigned(extent, count * granule) * granule;
      };
      int64_t rows = share(m, down, instruction ? instruction->m : 1);
      int64_t columns = share(n, across, instruction ? instruction->n : 1);
      if (readsShared && (rows * down != m || columns * across != n))
        continue;
      // A group's issue reads all of its B, but only 64 rows of A.
      int64_t reads = readsShared ? across : rows + columns;
      std::tuple cost(rows * columns, keepRows && across > 1, reads,
                      computesLeft ? across : 0);
      if (!best || cost < bestCost) {
        best = {getIssueShape(mma, instruction, rows, columns), {down, across}};
        bestCost = cost;
      }
    }
  return best;
}

/// From shared memory, only 16-bit operands can be read transposed.
static bool suitsSharedReads(MmaOp mma) {
  Factor right(mma.getB());
  return getElementBytes(mma.getB().getType()) == 2 || !right.read ||
         getContiguity(right.read).dim == (right.isTransposed ? 1 : 0);
}

/// A warpgroup's issue whose left operand is in registers takes as long for 8
/// columns as for 64. Up to two of a warp's own issues are quicker than that.
static bool prefersWarps(MmaOp mma, const MatrixInstruction &instruction) {
  return !instruction.unit.isAsynchronous && isComputed(mma.getA()) &&
         Factor(mma.getB()).read &&
         mma.getType().getDimSize(1) <= 2 * instruction.n &&
         getElementBytes(mma.getA().getType()) == 2;
}

static SmallVector<const MatrixInstruction *>
listInstructions(MmaOp mma, bool canStage, const Target &target) {
  SmallVector<const MatrixInstruction *> fitting;
  SmallVector<const MatrixInstruction *> others;
  for (const std::string &name : target.matrixInstructions)
    if (const MatrixInstruction *instruction = findMatrixInstruction(name);
        takesOperandsOf(*instruction, mma) &&
        (instruction->unit.right != Storage::Shared ||
         (canStage && suitsSharedReads(mma))))
      (prefersWarps(mma, *instruction) ? fitting : others)
          .push_back(instruction);
  fitting.append(others);
  return fitting;
}

bool hasFastPlan(MmaOp mma, const Target &target) {
  return llvm::any_of(
      listInstructions(mma, /*canStage=*/true, target),
      [&](const MatrixInstruction *instruction) {
        return instruction->unit.right != Storage::Shared ||
               (mma.getType().getDimSize(0) % instruction->m == 0 &&
                mma.getType().getDimSize(1) % instruction->n == 0);
      });
}

/// How many of `spare` sets of units may each take a part of K.
int64_t ProductPlanner::countDepthUnits(MmaOp mma,
                                        const MatrixInstruction &instruction,
                                        int64_t spare) const {
  int64_t depth = mma.getDepth();
  Accumulation sums(mma);
  if (!isNarrow(mma) || depth % (kIssuesInPart * instruction.k) != 0 ||
      getElementBytes(mma.getType()) != 4 || !sums.loop ||
      sums.products.size() > 1 || description.hasPinnedTiles)
    return 1;
  return std::gcd(spare, depth / (kIssuesInPart * instruction.k));
}

/// One warpgroup for each 64 rows if their registers hold `words`; else as few
/// as do; else those that spill least.
std::optional<int64_t> ProductPlanner::chooseGroupThreads(
    MmaOp mma, const MatrixInstruction &instruction, int64_t words) const {
  int64_t size = instruction.threadCount();
  int64_t natural = mma.getType().getDimSize(0) / instruction.m;
  std::optional<std::pair<int64_t, int64_t>> best;
  for (int64_t groups : {natural < kMaxGroups ? natural : 0, int64_t{2},
                         int64_t{3}, kMaxGroups}) {
    int64_t threads = groups * size;
    std::optional<Arrangement> found =
        groups ? arrange(mma, &instruction, threads, description.keepsRows)
               : std::nullopt;
    if (!found || found->units[0] * found->units[1] != groups)
      continue;
    int64_t excess =
        words / threads + kMinWorkingRegisters -
        getRegisterBudget({threads, kWarpgroupThreads}, target).consumers;
    if (excess <= 0)
      return threads;
    best = std::min(best.value_or(std::pair(excess, threads)),
                    std::pair(excess, threads));
  }
  return best ? std::optional(best->second) : std::nullopt;
}

int64_t ProductPlanner::chooseThreads() const {
  MmaOp mma = *llvm::max_element(description.products, [](MmaOp a, MmaOp b) {
    return getTileWords(a.getType()) < getTileWords(b.getType());
  });
  int64_t sums = getTileWords(mma.getType());
  int64_t live = 0;
  for (MmaOp product : description.products)
    live = std::max(live, description.pressure.getSumWords(product));

  int64_t sumsPerThread = std::min<int64_t>(target.registersPerThread / 2, 64);
  // No more threads than have an issue of their own.
  int64_t usefulThreads = mma.getType().getNumElements();
  int64_t threads = target.preferredThreads;
  for (const MatrixInstruction *instruction :
       listInstructions(mma, canStage, target)) {
    if (!instruction->unit.isAsynchronous) {
      sumsPerThread = (target.registersPerThread + 1) / 2;
      // Each warp's products form one chain, so a block that is alone on its SM
      // needs two warps for each scheduler.
      if (target.bulkCopies && prefersWarps(mma, *instruction))
        threads *= 2;
      usefulThreads =
          llvm::divideCeilSigned(mma.getType().getDimSize(0), instruction->m) *
          llvm::divideCeilSigned(mma.getType().getDimSize(1), instruction->n) *
          instruction->threadCount() *
          countDepthUnits(mma, *instruction,
                          threads / instruction->threadCount());
      break;
    }
    std::optional<int64_t> group = chooseGroupThreads(mma, *instruction, live);
    if (!group)
      continue;
    // A warpgroup keeps the whole of a computed operand in registers, so two
    // share a long one.
    constexpr int64_t kMaxWords = 80;
    bool isLong =
        isComputed(mma.getA()) && *group == instruction->threadCount() &&
        getTileWords(mma.getA().getType()) + sums > kMaxWords * *group;
    return *group * (isLong ? countDepthUnits(mma, *instruction, 2) : 1);
  }

  while (threads > target.subgroupSize && threads > usefulThreads)
    threads /= 2;
  // Sums that a loop works on are live beside what it makes of them.
  for (MmaOp product : description.products)
    if (product->getParentOfType<scf::ForOp>() && !Accumulation(product).loop)
      live = std::max(live, description.pressure.getSumWords(product) +
                                getTileWords(product.getType()));
  // Past this, more threads would each have fewer registers.
  auto gainsRegisters = [&] {
    return getRegisterLimit(2 * threads, target) == target.registersPerThread;
  };
  while (2 * threads <= target.maxThreads &&
         (threads * sumsPerThread < sums ||
          (threads * sumsPerThread * 3 / 2 <
               live + threads * description.countFillRegisters(threads) &&
           gainsRegisters())))
    threads *= 2;
  return threads;
}

void ProductPlanner::remarkOnInstruction(
    MmaOp mma, const MatrixInstruction *chosen) const {
  const MatrixInstruction *best = nullptr;
  for (const std::string &name : llvm::reverse(target.matrixInstructions))
    if (const MatrixInstruction *row = findMatrixInstruction(name);
        row->inputType == llvm::to_string(getElementTypeOrSelf(mma.getA())) &&
        row->accumulatorType == llvm::to_string(mma.getType().getElementType()))
      best = row;
  if (chosen && (chosen == best || prefersWarps(mma, *chosen)))
    return;
  Obstacle obstacle;
  if (best && best->inputType == "f32" && !mma.getTf32())
    obstacle = {"tensor cores round f32 operands",
                "allow tf32, or use 16-bit operands"};
  else if (!best || !chosen)
    obstacle = {"no matrix instruction takes its types",
                "use f16, bf16, fp8 or signed 8-bit operands of one type"};
  else if (!canStage)
    obstacle = {"its operands don't fit in shared memory",
                "use a shorter tile along K"};
  else if (!suitsSharedReads(mma))
    obstacle = {"wgmma reads 8-bit operands only with K contiguous",
                "store the right operand by columns"};
  else if (mma.getType().getDimSize(0) % best->m == 0 &&
           mma.getType().getDimSize(1) % best->n == 0 &&
           mma.getDepth() % best->k == 0)
    obstacle = {"the block's threads aren't warpgroups that divide it evenly",
                "pin `threads` to 128 for each 64 rows"};
  else
    obstacle = {
        formatv("its {0}x{1}x{2} doesn't divide into warpgroups' {3}x{4}x{5}",
                mma.getType().getDimSize(0), mma.getType().getDimSize(1),
                mma.getDepth(), best->m, best->n, best->k),
        "use multiples of those"};
  remarkMissed(mma.getLoc(),
               "the product uses " + Twine(chosen ? chosen->name : "FMAs"),
               obstacle);
}

MmaPlanAttr ProductPlanner::choosePlan(MmaOp mma, int64_t threads) const {
  SmallVector<const MatrixInstruction *> choices =
      listInstructions(mma, canStage, target);
  choices.push_back(nullptr);
  for (const MatrixInstruction *instruction : choices) {
    std::optional<Arrangement> found =
        arrange(mma, instruction, threads, description.keepsRows);
    if (!found)
      continue;
    remarkOnInstruction(mma, instruction);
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
    int64_t widest =
        2 * (getRegisterLimit(threads + kWarpgroupThreads, target) -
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
