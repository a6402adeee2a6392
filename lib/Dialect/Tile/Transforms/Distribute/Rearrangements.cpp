// Ops that only move elements: within a thread, or between lanes.

#include "Dialect/Tile/Transforms/Distribute/Distributor.h"
#include "Dialect/Tile/Transforms/Numbers.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace weft::tile {

LogicalResult distribute(Distributor &state, BroadcastOp op) {
  ArrayRef<int64_t> from = getShapeOf(op.getSource().getType());
  ArrayRef<int64_t> to = op.getType().getShape();
  Distribution source = state.getDistributionOf(op.getSource());
  Distribution result = state.getDistributionOf(op);
  if (result.beforeBroadcast(from, to) != source &&
      source.afterBroadcast(from, to) != result)
    return emitMismatch(op);

  size_t added = to.size() - from.size();
  Elements elements;
  for (int64_t value : llvm::seq(result.valueCount())) {
    Coord coord = ArrayRef(result.valueCoord(value)).drop_front(added);
    for (auto [dim, coordinate] : llvm::enumerate(coord))
      coordinate /= to[added + dim] / from[dim];
    elements.push_back(
        state.getElements(op.getSource())[source.valueOf(coord)]);
  }
  state.lowered[op] = elements;
  return success();
}

LogicalResult distribute(Distributor &state, TransposeOp op) {
  if (state.getDistributionOf(op.getSource()).transposed(op.getOrder()) !=
      state.getDistributionOf(op))
    return emitMismatch(op);
  Elements elements = state.getElements(op.getSource());
  state.lowered[op] = elements;
  return success();
}

/// The thread's or value's number that `digits` give the element at `coord`.
static Int getNumber(const Distribution::Digits &digits, ArrayRef<Int> coord) {
  Int number;
  int64_t place = 1;
  for (const Distribution::Digit &digit : digits) {
    if (!digit.isCopies())
      number = number + coord[digit.dim] / digit.stride % digit.size * place;
    place *= digit.size;
  }
  return number;
}

static Elements shuffle(ImplicitLocOpBuilder &builder, ArrayRef<Value> elements,
                        Value lane) {
  Value bits = toBits(builder, elements);
  Value word =
      convertNumber(builder, bits, builder.getI32Type(), /*isUnsigned=*/true);
  Value received = convertNumber(
      builder, ShuffleOp::create(builder, word, lane), bits.getType(), true);
  return fromBits(builder, received, elements.front().getType());
}

LogicalResult distribute(Distributor &state, RedistributeOp op) {
  Exchange exchange = getExchange(op, state.target);
  if (exchange.kind == Exchange::Kind::SharedMemory)
    return op.emitOpError(
        "needs shared memory; run --tile-stage-exchanges first");
  ImplicitLocOpBuilder &builder = state.builder;
  Distribution from = state.getDistributionOf(op.getSource());
  Distribution to = state.getDistributionOf(op);
  Elements source = state.getElements(op.getSource());
  Ints start = state.getCoord(to, state.getThreadId());
  Int copy = state.getCopyNumber(from);

  // A slot that is dead in every thread has no candidate, and may hold
  // anything.
  Elements result(to.valueCount(), source.front());
  for (const Exchange::Step &step : exchange.steps) {
    Ints coord;
    for (auto [first, offset] : llvm::zip(start, step.run.coord))
      coord.push_back(first + offset);
    Int wanted = getNumber(from.values(), coord);
    Int lane =
        (getNumber(from.threads(), coord) + copy) % state.target.subgroupSize;
    for (const std::vector<int64_t> &candidate : step.candidates) {
      Elements elements = pick(source, candidate);
      if (exchange.kind == Exchange::Kind::Shuffles)
        elements = shuffle(builder, elements, lane.asI32(builder));
      Value isWanted = &candidate == &step.candidates.front()
                           ? nullptr
                           : equal(wanted, candidate.front()).asMask(builder);
      for (auto [value, element] : llvm::zip(step.run.values, elements))
        result[value] = isWanted
                            ? arith::SelectOp::create(builder, isWanted,
                                                      element, result[value])
                            : element;
    }
  }
  state.lowered[op] = result;
  return success();
}

} // namespace weft::tile
