// Matrix products that each thread computes alone.

#include "Dialect/Tile/Analysis/Memory.h"
#include "Dialect/Tile/Analysis/Products.h"
#include "Dialect/Tile/Transforms/Distribute/Distributor.h"
#include "Dialect/Tile/Transforms/Distribute/Fields.h"
#include "Dialect/Tile/Utils/Numbers.h"
#include "weft/Dialect/Tile/IR/CooperativeOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace weft::tile {
namespace {

/// The columns and the depth that one instruction covers.
struct Issue {
  int64_t columns = 1;
  int64_t depth = 1;
};

/// One instruction: its sum, and the values of A and of B in its lanes.
struct Term {
  size_t sum;
  int64_t k;
  std::array<SmallVector<int64_t, kDotDepth>, 2> factors;
};

/// Moves the reads and arithmetic that lead up to a product down to their first
/// uses in it, so that few of their results are live at once.
class Sinker {
public:
  /// What `pinned` follows from stays where it is.
  Sinker(OpBuilder &builder, ArrayRef<Value> pinned);

  void pull(Operation *op);
  /// Moves the ops that have been left above their operands.
  void finish();

private:
  void move(Operation *op);

  OpBuilder &builder;
  SmallVector<Operation *> lastFirst;
  DenseSet<Operation *> waiting;
  DenseSet<Operation *> moved;
};

} // namespace

Sinker::Sinker(OpBuilder &builder, ArrayRef<Value> pinned) : builder(builder) {
  DenseSet<Operation *> staying;
  for (Value value : pinned)
    staying.insert(value.getDefiningOp());
  for (Operation &op : llvm::reverse(*builder.getBlock())) {
    if (op.getNumRegions() != 0 ||
        !(isa<ReadOp>(op) || isMemoryEffectFree(&op)))
      break;
    if (staying.contains(&op)) {
      for (Value operand : op.getOperands())
        staying.insert(operand.getDefiningOp());
    } else {
      lastFirst.push_back(&op);
      waiting.insert(&op);
    }
  }
}

void Sinker::pull(Operation *op) {
  if (!waiting.erase(op))
    return;
  for (Value operand : op->getOperands())
    pull(operand.getDefiningOp());
  move(op);
}

void Sinker::move(Operation *op) {
  op->moveBefore(builder.getBlock(), builder.getInsertionPoint());
  moved.insert(op);
}

void Sinker::finish() {
  for (Operation *op : llvm::reverse(lastFirst))
    if (waiting.contains(op) &&
        llvm::any_of(op->getOperands(), [&](Value operand) {
          return moved.contains(operand.getDefiningOp());
        }))
      move(op);
}

/// The read that `element` mostly comes from, if any.
static ReadOp findRead(Value element) {
  while (Operation *op = element.getDefiningOp()) {
    if (isa<ReadOp>(op) || op->getNumOperands() == 0 ||
        op->getNumRegions() != 0)
      return dyn_cast<ReadOp>(op);
    element = op->getOperand(isa<arith::SelectOp>(op) ? 1 : 0);
  }
  return nullptr;
}

static int64_t countReadWords(ArrayRef<Value> elements) {
  DenseSet<Operation *> reads;
  int64_t words = 0;
  for (Value element : elements)
    if (ReadOp read = findRead(element); read && reads.insert(read).second) {
      auto vector = dyn_cast<VectorType>(read.getType());
      words += vector ? vector.getNumElements() : 1;
    }
  return words;
}

/// Finishes with each read of the larger operand before the next is needed.
static void sortByReads(SmallVector<Term> &terms,
                        std::array<ArrayRef<Value>, 2> operands, int streamed,
                        int64_t sumBits) {
  // Elements that are widened go one at a time. Otherwise rows do, and so free
  // a register before the next row's read takes its own.
  bool isWidened = 32 * countReadWords(operands[streamed]) <
                   llvm::size(operands[streamed]) * sumBits;
  DenseMap<Operation *, size_t> readRanks;
  DenseMap<int64_t, std::pair<size_t, size_t>> ranks;
  for (const Term &term : terms)
    if (int64_t value = term.factors[streamed].front();
        !ranks.contains(value)) {
      Operation *read = findRead(operands[streamed][value]);
      size_t rank = readRanks.try_emplace(read, readRanks.size()).first->second;
      ranks.try_emplace(value, rank, isWidened ? ranks.size() : 0);
    }
  auto getPlace = [&](const Term &term) {
    return std::tuple(ranks.at(term.factors[streamed].front()), term.k,
                      term.sum);
  };
  llvm::sort(terms, [&](const Term &first, const Term &second) {
    return getPlace(first) < getPlace(second);
  });
}

static bool isBuffered(ArrayRef<Value> operand) {
  ReadOp read = findRead(operand.front());
  return read && isShared(read.getMemory().getType());
}

/// A driver joins a buffer's reads for one step along K. They are then all at
/// hand, and the elements of the `other` operand can be widened one at a time.
static void sortBySteps(SmallVector<Term> &terms, int other) {
  auto getPlace = [&](const Term &term) {
    return std::tuple(term.k, term.factors[other].front(), term.sum);
  };
  llvm::sort(terms, [&](const Term &first, const Term &second) {
    return getPlace(first) < getPlace(second);
  });
}

static Issue chooseIssue(MmaOp op, const MmaDistributions &tiles,
                         const Target &target) {
  int64_t depth = tiles.a.shape()[1];
  if (suitsDotProducts(op, target) && depth % kDotDepth == 0)
    return {1, kDotDepth};
  if (!isPaired(op.getType().getElementType()))
    return {};
  // Pairs go the way that B's already do.
  if (depth % 2 == 0 && tiles.b.values().front().dim == 0 &&
      target.sharedBanks == 0)
    return {1, 2};
  return {tiles.c.valueCount() % 2 == 0 ? 2 : 1, 1};
}

static SmallVector<Term> listTerms(const MmaDistributions &tiles, int64_t depth,
                                   Issue issue) {
  SmallVector<Term> terms;
  for (int64_t k = 0; k < depth; k += issue.depth)
    for (int64_t sum : llvm::seq(tiles.c.valueCount() / issue.columns)) {
      Term &term = terms.emplace_back(Term{static_cast<size_t>(sum), k, {}});
      for (int64_t lane : llvm::seq(issue.columns * issue.depth)) {
        Coord coord =
            tiles.c.valueCoord(sum * issue.columns + lane % issue.columns);
        int64_t at = k + lane / issue.columns;
        term.factors[0].push_back(tiles.a.valueOf(Coord{coord[0], at}));
        term.factors[1].push_back(tiles.b.valueOf(Coord{at, coord[1]}));
      }
    }
  return terms;
}

/// Whether `element` is a signed 4-bit field of a word, extended.
static bool isSignedNibble(Value element) {
  auto extension = element.getDefiningOp<arith::ExtSIOp>();
  return extension && extension.getIn().getType().isInteger(4);
}

/// A word of four bytes, each 16 times one of these nibbles. That leaves a sign
/// where it is, so a shift and a mask decode all four.
static Value raiseNibbles(ImplicitLocOpBuilder &builder, ArrayRef<Value> lanes,
                          Sinker *sinker) {
  constexpr int64_t kUpperNibbles = static_cast<int32_t>(0xf0f0f0f0);
  std::array<Elements, 2> halves;
  for (auto [place, lane] : llvm::enumerate(lanes)) {
    Value nibble = lane.getDefiningOp()->getOperand(0);
    if (sinker)
      sinker->pull(nibble.getDefiningOp());
    Field field = findField(builder, nibble);
    if (field.offset % 4 != 0)
      field = {(Int(builder, field.word) >> field.offset).asI32(builder), 0};
    Elements &bytes = halves[field.offset / 4 % 2];
    if (bytes.empty())
      bytes.assign(kDotDepth, makeZero(builder, builder.getI8Type()));
    bytes[place] =
        fromWords(builder, field.word, builder.getI8Type())[field.offset / 8];
  }
  Int word;
  for (auto [isUpper, bytes] : llvm::enumerate(halves))
    if (!bytes.empty()) {
      Int gathered(builder, toWords(builder, bytes).front());
      word = word | ((isUpper != 0 ? gathered : gathered << 4) & kUpperNibbles);
    }
  return word.asI32(builder);
}

Elements multiplyByFmas(Distributor &state, MmaOp op,
                        const MmaDistributions &tiles, const Elements &a,
                        const Elements &b) {
  ImplicitLocOpBuilder &builder = state.builder;
  Type type = op.getType().getElementType();
  Issue issue = chooseIssue(op, tiles, state.target);
  bool byDots = issue.depth == kDotDepth;
  std::array<ArrayRef<Value>, 2> operands = {a, b};
  std::array<bool, 2> isUnsigned = {op.getAUnsigned(), op.getBUnsigned()};
  SmallVector<Term> terms =
      listTerms(tiles, op.getA().getType().getDimSize(1), issue);
  Elements sums = state.getElements(op.getC());
  // Where operands are staged, the assembler orders their reads.
  std::optional<Sinker> sinker;
  int streamed = countReadWords(a) > countReadWords(b) ? 0 : 1;
  if (state.target.sharedBanks == 0) {
    if (type.isF32() && (isBuffered(a) || isBuffered(b)))
      sortBySteps(terms, isBuffered(a) ? 1 : 0);
    else
      sortByReads(terms, operands, streamed, 8 * getElementBytes(type));
    // A read that two products share must stay with the first, or all of that
    // one would follow it down, away from its own reads.
    llvm::append_range(state.earlierSums, sums);
    sinker.emplace(builder, state.earlierSums);
  }

  // These are multiplied at 16 times their values, into sums of their own.
  std::array<bool, 2> isRaised = {};
  for (int side : {0, 1})
    isRaised[side] = byDots && !isUnsigned[side] &&
                     llvm::all_of(operands[side], isSignedNibble);
  int64_t excessBits = 4 * llvm::count(isRaised, true);
  Elements starts = sums;
  if (excessBits != 0)
    sums.assign(sums.size(), makeZero(builder, type));

  // A pair along K keeps two sums, of which the second starts at -0.
  bool splitsSums = issue.depth == 2;
  if (splitsSums) {
    Value nothing =
        arith::ConstantOp::create(builder, builder.getFloatAttr(type, -0.0));
    for (Value &sum : sums)
      sum = toVector(builder, {sum, nothing});
  } else {
    sums = toVectors(builder, sums, issue.columns);
  }

  std::array<std::map<SmallVector<int64_t, kDotDepth>, Value>, 2> registers;
  auto getFactor = [&](const Term &term, int side) {
    Value &factor = registers[side][term.factors[side]];
    if (factor)
      return factor;
    Elements lanes = pick(operands[side], term.factors[side]);
    if (isRaised[side])
      return factor = raiseNibbles(builder, lanes, sinker ? &*sinker : nullptr);
    for (Value &lane : lanes) {
      if (sinker)
        sinker->pull(lane.getDefiningOp());
      if (!byDots)
        lane = convertNumber(builder, lane, type, isUnsigned[side]);
    }
    return factor = (byDots ? toWords(builder, lanes)
                            : toVectors(builder, lanes, lanes.size()))
                        .front();
  };
  for (const Term &term : terms) {
    // The address that outlives its read comes first, and leaves no gap.
    if (sinker)
      getFactor(term, streamed);
    Value left = getFactor(term, 0);
    Value right = getFactor(term, 1);
    Value &sum = sums[term.sum];
    sum = byDots ? DotOp::create(builder, left, right, sum, isUnsigned[0],
                                 isUnsigned[1])
                 : multiplyAdd(builder, left, right, sum);
  }
  if (sinker) {
    sinker->finish();
    llvm::append_range(state.earlierSums, sums);
  }

  if (excessBits != 0)
    for (auto [sum, start] : llvm::zip(sums, starts))
      sum = (shiftRightSigned(Int(builder, sum), excessBits) +
             Int(builder, start))
                .asI32(builder);
  if (!splitsSums)
    return fromVectors(builder, sums);
  for (Value &sum : sums) {
    Elements halves = toElements(builder, sum);
    sum = arith::AddFOp::create(builder, halves[0], halves[1]);
  }
  return sums;
}

} // namespace weft::tile
