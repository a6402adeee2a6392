// Reductions and scans within a thread, and then between lanes.
//
// There is no neutral element, so dead slots are left out by selects. Live
// elements come first along a dimension: a group of slots has one if its first
// slot is live.

#include "Dialect/Tile/Analysis/Rearranging.h"
#include "Dialect/Tile/Transforms/Distribute/Shapes.h"
#include "Layout/Combining.h"
#include "Layout/Reshaping.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace weft::tile {

namespace {
/// One element of each source.
using Tuple = Elements;

/// A thread's values at one place in the other dimensions, in order.
struct Line {
  SmallVector<int64_t> values;
  SmallVector<int64_t> offsets;
};

/// What a reduction and a scan have in common.
class Combiner {
public:
  Combiner(Distributor &state, Operation *op, uint32_t dim);

protected:
  bool hasOneDistribution(ValueRange tiles) const {
    return llvm::all_equal(llvm::map_range(tiles, getDistribution));
  }
  Line getLine(Coord coord) const;
  SmallVector<Tuple> getTuples(const Line &line) const;
  Tuple combine(const Tuple &first, const Tuple &second);
  Tuple choose(const Int &condition, const Tuple &ifTrue, const Tuple &ifFalse);
  /// The tuples of the lower and the upper of two lanes. Both lanes combine
  /// them in that order, and so get the same bits from any combiner.
  std::pair<Tuple, Tuple> trade(const Tuple &own, const LaneBit &bit);
  Tuple receive(const Tuple &own, const LaneBit &bit);
  Int isUpper(const LaneBit &bit) { return less(0, thread & bit.mask); }
  /// Whether the slot `offset` past the first that `merged` lanes hold is live.
  Int isLive(ArrayRef<LaneBit> merged, int64_t offset);

  Distributor &state;
  Operation *op;
  int dim;
  int64_t extent;
  int64_t lanes;
  Distribution source;
  std::vector<LaneBit> bits;
  Int thread;
  Int start;
};

class Reducer : Combiner {
public:
  using Combiner::Combiner;
  LogicalResult run();

private:
  Tuple reduceOwn(ArrayRef<Tuple> tuples, ArrayRef<int64_t> offsets);
  /// Whether two lanes get the same value, whichever tuple each takes first.
  bool isCommutative() const;
  Tuple reduce(const Line &line);
};

class Scanner : Combiner {
public:
  Scanner(Distributor &state, ScanOp op)
      : Combiner(state, op, op.getDim()), reverse(op.getReverse()) {}
  LogicalResult run();

private:
  /// Neighbouring elements that have been scanned among themselves.
  struct Run {
    int64_t offset;
    /// The thread's own elements of it, and what all of them combine to.
    MutableArrayRef<Tuple> own;
    Tuple total;
  };

  /// Whether the run at `offset`, met before another, has something to add.
  Int precedes(ArrayRef<LaneBit> merged, int64_t offset) {
    return reverse ? isLive(merged, offset) : 1;
  }
  Tuple prepend(const Int &counts, const Tuple &first, const Tuple &second) {
    return counts.is(0) ? second
                        : choose(counts, combine(first, second), second);
  }
  Run joinOwn(ArrayRef<Run> runs, size_t mergedBits);
  void joinLanes(Run &run, size_t firstBit, size_t endBit);
  SmallVector<Tuple> scan(const Line &line);

  bool reverse;
};
} // namespace

Combiner::Combiner(Distributor &state, Operation *op, uint32_t dim)
    : state(state), op(op), dim(static_cast<int>(dim)),
      extent(getShapeOf(op->getOperand(0).getType())[dim]),
      lanes(getShuffleLanes(state.threads, state.target)),
      source(state.getDistributionOf(op->getOperand(0))),
      bits(getLaneBits(source, this->dim, lanes)), thread(state.getThreadId()),
      start(state.getCoord(source, thread)[dim]) {}

Line Combiner::getLine(Coord coord) const {
  Line line;
  for (coord[dim] = 0; coord[dim] < source.shape()[dim]; ++coord[dim])
    if (source.threadOf(coord) == 0) {
      line.values.push_back(source.valueOf(coord));
      line.offsets.push_back(coord[dim]);
    }
  return line;
}

SmallVector<Tuple> Combiner::getTuples(const Line &line) const {
  SmallVector<Tuple> tuples(line.values.size());
  for (Value tile : op->getOperands())
    for (auto [tuple, value] : llvm::zip(tuples, line.values))
      tuple.push_back(state.getElements(tile)[value]);
  return tuples;
}

Tuple Combiner::combine(const Tuple &first, const Tuple &second) {
  Block &body = op->getRegion(0).front();
  IRMapping mapping;
  mapping.map(body.getArguments(), llvm::concat<const Value>(first, second));
  for (Operation &inner : body) {
    for (Value operand : inner.getOperands())
      if (!mapping.contains(operand))
        mapping.map(operand, state.getScalar(operand));
    if (!isa<YieldOp>(inner))
      state.builder.clone(inner, mapping);
  }
  return llvm::map_to_vector(body.back().getOperands(), [&](Value yielded) {
    return mapping.lookup(yielded);
  });
}

Tuple Combiner::choose(const Int &condition, const Tuple &ifTrue,
                       const Tuple &ifFalse) {
  Tuple chosen;
  for (auto [a, b] : llvm::zip(ifTrue, ifFalse))
    chosen.push_back(tile::choose(state.builder, condition, a, b));
  return chosen;
}

Tuple Combiner::receive(const Tuple &own, const LaneBit &bit) {
  Int lane = (thread % lanes) ^ bit.mask;
  return llvm::map_to_vector(own, [&](Value element) {
    return shuffle(state, element, lane).front();
  });
}

std::pair<Tuple, Tuple> Combiner::trade(const Tuple &own, const LaneBit &bit) {
  Tuple other = receive(own, bit);
  Int upper = isUpper(bit);
  Tuple lower = choose(upper, other, own);
  return {lower, choose(upper, own, other)};
}

Int Combiner::isLive(ArrayRef<LaneBit> merged, int64_t offset) {
  int64_t last = source.maxThreadCoord(dim);
  for (const LaneBit &bit : merged)
    last -= bit.stride;
  if (offset >= extent || offset + last < extent)
    return offset < extent ? 1 : 0;
  Int first = start;
  for (const LaneBit &bit : merged)
    first = first - thread / bit.mask % 2 * bit.stride;
  return less(first, extent - offset);
}

/// As a tree, whose branches don't wait for each other.
Tuple Reducer::reduceOwn(ArrayRef<Tuple> tuples, ArrayRef<int64_t> offsets) {
  if (tuples.size() == 1)
    return tuples.front();
  size_t half = tuples.size() / 2;
  Tuple lower = reduceOwn(tuples.take_front(half), offsets);
  Int counts = isLive({}, offsets[half]);
  if (counts.is(0))
    return lower;
  Tuple upper = reduceOwn(tuples.drop_front(half), offsets.drop_front(half));
  return choose(counts, combine(lower, upper), lower);
}

bool Reducer::isCommutative() const {
  Block &body = op->getRegion(0).front();
  Operation &step = body.front();
  // These two may give either zero.
  return op->getNumResults() == 1 && llvm::hasNItems(body, 2) &&
         step.hasTrait<OpTrait::IsCommutative>() &&
         !isa<arith::MaxNumFOp, arith::MinNumFOp>(step) &&
         body.back().getOperand(0) == step.getResult(0) &&
         llvm::all_of(body.getArguments(), [&](Value argument) {
           return llvm::is_contained(step.getOperands(), argument);
         });
}

Tuple Reducer::reduce(const Line &line) {
  Tuple total = reduceOwn(getTuples(line), line.offsets);
  for (auto [index, bit] : llvm::enumerate(bits)) {
    Int counts = isLive(ArrayRef(bits).take_front(index + 1), bit.stride);
    auto [lower, upper] = counts.is(1) && isCommutative()
                              ? std::pair(total, receive(total, bit))
                              : trade(total, bit);
    total = counts.is(0) ? lower : choose(counts, combine(lower, upper), lower);
  }
  return total;
}

LogicalResult Reducer::run() {
  if (!op->hasAttr(kPartialAttr) && getFarStride(source, dim, lanes))
    return op->emitOpError(
        "needs shared memory; run --tile-stage-reductions first");
  Partials partials = getPartials(source, dim, extent, lanes);
  Distribution result = state.getDistributionOf(op->getResult(0));
  if (!hasOneDistribution(op->getOperands()) ||
      !hasOneDistribution(op->getResults()) || result.rank() != source.rank() ||
      !holdAlike(result, partials.distribution))
    return emitMismatch(op);

  SmallVector<Elements> results(op->getNumResults());
  for (int64_t value : llvm::seq(result.valueCount()))
    for (auto [elements, element] :
         llvm::zip(results, reduce(getLine(result.valueCoord(value)))))
      elements.push_back(element);
  for (auto [tile, elements] : llvm::zip(op->getResults(), results))
    state.lowered[tile] = elements;
  return success();
}

Scanner::Run Scanner::joinOwn(ArrayRef<Run> runs, size_t mergedBits) {
  const Run *last = nullptr;
  Tuple total;
  for (size_t step : llvm::seq(runs.size())) {
    const Run &run = runs[reverse ? runs.size() - 1 - step : step];
    Int counts =
        last ? precedes(ArrayRef(bits).take_front(mergedBits), last->offset)
             : 0;
    for (Tuple &tuple : run.own)
      tuple = prepend(counts, total, tuple);
    total = prepend(counts, total, run.total);
    last = &run;
  }
  return {runs.front().offset,
          {runs.front().own.begin(), runs.back().own.end()},
          total};
}

/// What the lanes before this one add is gathered first, and applied once.
void Scanner::joinLanes(Run &run, size_t firstBit, size_t endBit) {
  Tuple carry;
  Int hasCarry = 0;
  for (size_t index : llvm::seq(firstBit, endBit)) {
    const LaneBit &bit = bits[index];
    auto [first, second] = trade(run.total, bit);
    if (reverse)
      std::swap(first, second);
    Int counts =
        precedes(ArrayRef(bits).take_front(index + 1), run.offset + bit.stride);
    Int follows = both(counts, reverse ? equal(isUpper(bit), 0) : isUpper(bit));
    carry = hasCarry.is(0)
                ? first
                : choose(follows,
                         choose(hasCarry, combine(first, carry), first), carry);
    hasCarry = hasCarry | follows;
    run.total = prepend(counts, first, second);
  }
  for (Tuple &tuple : run.own)
    tuple = prepend(hasCarry, carry, tuple);
}

/// Runs grow a digit at a time, from the smallest stride.
SmallVector<Tuple> Scanner::scan(const Line &line) {
  SmallVector<Tuple> tuples = getTuples(line);
  SmallVector<Run> runs;
  for (auto [tuple, offset] : llvm::zip(tuples, line.offsets))
    runs.push_back({offset, tuple, tuple});
  int64_t covered = 1;
  for (size_t bit = 0; bit < bits.size();) {
    SmallVector<Run> joined;
    auto count = static_cast<size_t>(bits[bit].stride / covered);
    for (ArrayRef<Run> rest = runs; !rest.empty();
         rest = rest.drop_front(count))
      joined.push_back(joinOwn(rest.take_front(count), bit));
    size_t firstBit = bit;
    for (covered = bits[bit].stride;
         bit < bits.size() && bits[bit].stride == covered; ++bit)
      covered *= 2;
    for (Run &run : joined)
      joinLanes(run, firstBit, bit);
    runs = std::move(joined);
  }
  joinOwn(runs, bits.size());
  return tuples;
}

LogicalResult Scanner::run() {
  if (getFarStride(source, dim, lanes).value_or(extent) < extent)
    return op->emitOpError(
        "needs shared memory; run --tile-stage-reductions first");
  if (!hasOneDistribution(op->getOperands()))
    return emitMismatch(op);
  std::erase_if(bits, [&](const LaneBit &bit) { return bit.stride >= extent; });

  SmallVector<Elements> results(op->getNumResults(),
                                Elements(source.valueCount()));
  for (int64_t value : llvm::seq(source.valueCount())) {
    Coord coord = source.valueCoord(value);
    if (coord[dim] != 0)
      continue;
    Line line = getLine(coord);
    for (auto [number, tuple] : llvm::zip(line.values, scan(line)))
      for (auto [elements, element] : llvm::zip(results, tuple))
        elements[number] = element;
  }
  for (auto [tile, elements] : llvm::zip(op->getResults(), results))
    state.lowered[tile] = elements;
  return success();
}

LogicalResult distribute(Distributor &state, ReduceOp op) {
  return Reducer(state, op, op.getDim()).run();
}

LogicalResult distribute(Distributor &state, ScanOp op) {
  return Scanner(state, op).run();
}

} // namespace weft::tile
