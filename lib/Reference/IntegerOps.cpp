// Ops whose operands and results are all integers.

#include "Reference/Pointwise.h"

#include <bit>
#include <functional>
#include <optional>

namespace weft::reference {
namespace {

/// Holds any product or quotient of two operands, modulo 2^128.
using Wide = __int128;
using UnsignedWide = unsigned __int128;
/// Nothing stands for an undefined result, which a kernel may compute in lanes
/// that it then drops.
using Outcome = std::optional<Wide>;

/// One choice of exact operands.
struct Inputs {
  Wide asSigned(unsigned i) const { return values[i]; }
  Wide asUnsigned(unsigned i) const {
    return zeroExtend(values[i], op.operands[i].width);
  }
  Wide asMarked(unsigned i) const {
    return op.isUnsigned[i] ? asUnsigned(i) : asSigned(i);
  }
  unsigned getWidth() const { return op.operands[0].width; }

  const OpInfo &op;
  std::array<int64_t, kMaxOperands> values = {};
};

using Getter = Wide (Inputs::*)(unsigned) const;
constexpr Getter kSigned = &Inputs::asSigned;
constexpr Getter kUnsigned = &Inputs::asUnsigned;

/// Inexact operands are usually a step apart, so each possibility is tried.
template <Outcome (*Function)(const Inputs &)>
Element enumerate(const OpInfo &op, const Element *operands) {
  constexpr uint64_t kMaxChoices = 256;
  unsigned width = op.result.width;
  Inputs inputs{op};
  std::array<uint64_t, kMaxOperands> counts = {};
  uint64_t choices = 1;
  for (unsigned i = 0; i < op.operandCount; ++i) {
    const Integer &x = operands[i].integer;
    inputs.values[i] = x.value;
    counts[i] =
        std::min(static_cast<uint64_t>(x.high) - x.low, kMaxChoices) + 1;
    choices *= counts[i];
  }
  Outcome outcome = Function(inputs);
  Integer result = Integer::exact(signExtend(outcome.value_or(0), width));
  if (!outcome || choices > kMaxChoices)
    return Integer::unbounded(result.value, width);

  for (uint64_t choice = 0; choices > 1 && choice < choices; ++choice) {
    uint64_t rest = choice;
    for (unsigned i = 0; i < op.operandCount; rest /= counts[i++])
      inputs.values[i] = operands[i].integer.low + rest % counts[i];
    outcome = Function(inputs);
    if (!outcome)
      return Integer::unbounded(result.value, width);
    result.low = std::min(result.low, signExtend(*outcome, width));
    result.high = std::max(result.high, signExtend(*outcome, width));
  }
  return result;
}

Wide wrappingProduct(Wide a, Wide b) {
  return static_cast<UnsignedWide>(a) * static_cast<UnsignedWide>(b);
}

template <Getter Get, typename Operator>
Outcome binary(const Inputs &in) {
  return Operator()((in.*Get)(0), (in.*Get)(1));
}

template <Getter Get>
Outcome extend(const Inputs &in) {
  return (in.*Get)(0);
}

template <Getter Get>
Outcome minimum(const Inputs &in) {
  return std::min((in.*Get)(0), (in.*Get)(1));
}

template <Getter Get>
Outcome maximum(const Inputs &in) {
  return std::max((in.*Get)(0), (in.*Get)(1));
}

/// The second result is the high half.
template <Getter Get>
Outcome multiply(const Inputs &in) {
  return wrappingProduct((in.*Get)(0), (in.*Get)(1)) >>
         (in.op.resultIndex * in.getWidth());
}

Outcome addWithCarry(const Inputs &in) {
  return (in.asUnsigned(0) + in.asUnsigned(1)) >>
         (in.op.resultIndex * in.getWidth());
}

Outcome multiplyAdd(const Inputs &in) {
  auto product =
      static_cast<uint64_t>(wrappingProduct(in.asMarked(0), in.asMarked(1)));
  return product + in.asMarked(2);
}

Outcome saturate(const Inputs &in) {
  bool isUnsigned = in.op.isResultUnsigned;
  Wide limit = Wide{1} << (in.op.result.width - !isUnsigned);
  return std::clamp(in.asMarked(0), isUnsigned ? 0 : -limit, limit - 1);
}

template <Getter Get, Rounding Mode>
Outcome divide(const Inputs &in) {
  Wide a = (in.*Get)(0), b = (in.*Get)(1);
  bool overflows = b == -1 && a == -(Wide{1} << (in.getWidth() - 1));
  if (b == 0 || overflows)
    return std::nullopt;
  bool negative = (a < 0) != (b < 0);
  if (a % b != 0 && Mode == (negative ? Rounding::Down : Rounding::Up))
    return a / b + (negative ? -1 : 1);
  return a / b;
}

template <Getter Get>
Outcome remainder(const Inputs &in) {
  Wide b = (in.*Get)(1);
  return b == 0 ? Outcome() : (in.*Get)(0) % b;
}

Outcome shiftLeft(const Inputs &in) {
  Wide count = in.asUnsigned(1);
  return count >= in.getWidth() ? Outcome() : in.asUnsigned(0) << count;
}

template <Getter Get>
Outcome shiftRight(const Inputs &in) {
  Wide count = in.asUnsigned(1);
  return count >= in.getWidth() ? Outcome() : (in.*Get)(0) >> count;
}

Outcome compare(const Inputs &in) {
  // The predicates are eq, ne, then lt, le, gt, ge as signed and as unsigned.
  unsigned predicate = in.op.mode;
  Getter get = predicate >= 6 ? kUnsigned : kSigned;
  Wide a = (in.*get)(0), b = (in.*get)(1);
  const bool answers[] = {a == b, a != b, (a < b), a <= b, (a > b), a >= b};
  return answers[predicate >= 6 ? predicate - 4 : predicate];
}

Outcome absolute(const Inputs &in) {
  return std::max(in.asSigned(0), -in.asSigned(0));
}

Outcome countLeadingZeros(const Inputs &in) {
  return in.getWidth() - std::bit_width<uint64_t>(in.asUnsigned(0));
}

Outcome countTrailingZeros(const Inputs &in) {
  return std::min<unsigned>(std::countr_zero<uint64_t>(in.asUnsigned(0)),
                            in.getWidth());
}

Outcome countOnes(const Inputs &in) {
  return std::popcount<uint64_t>(in.asUnsigned(0));
}

Element select(const OpInfo &op, const Element *operands) {
  const Integer &condition = operands[0].integer;
  const Element &taken = operands[condition.value ? 1 : 2];
  return condition.isExact()
             ? taken
             : cover(taken, operands[condition.value ? 2 : 1], op.result);
}

constexpr PointwiseOp kOps[] = {
    {"arith.addi", enumerate<binary<kSigned, std::plus<>>>},
    {"arith.addui_extended", enumerate<addWithCarry>},
    {"arith.andi", enumerate<binary<kSigned, std::bit_and<>>>},
    {"arith.bitcast", enumerate<extend<kSigned>>},
    {"arith.ceildivsi", enumerate<divide<kSigned, Rounding::Up>>},
    {"arith.ceildivui", enumerate<divide<kUnsigned, Rounding::Up>>},
    {"arith.cmpi", enumerate<compare>},
    {"arith.divsi", enumerate<divide<kSigned, Rounding::TowardZero>>},
    {"arith.divui", enumerate<divide<kUnsigned, Rounding::TowardZero>>},
    {"arith.extsi", enumerate<extend<kSigned>>},
    {"arith.extui", enumerate<extend<kUnsigned>>},
    {"arith.floordivsi", enumerate<divide<kSigned, Rounding::Down>>},
    {"arith.index_cast", enumerate<extend<kSigned>>},
    {"arith.index_castui", enumerate<extend<kUnsigned>>},
    {"arith.maxsi", enumerate<maximum<kSigned>>},
    {"arith.maxui", enumerate<maximum<kUnsigned>>},
    {"arith.minsi", enumerate<minimum<kSigned>>},
    {"arith.minui", enumerate<minimum<kUnsigned>>},
    {"arith.muli", enumerate<multiply<kSigned>>},
    {"arith.mulsi_extended", enumerate<multiply<kSigned>>},
    {"arith.mului_extended", enumerate<multiply<kUnsigned>>},
    {"arith.ori", enumerate<binary<kSigned, std::bit_or<>>>},
    {"arith.remsi", enumerate<remainder<kSigned>>},
    {"arith.remui", enumerate<remainder<kUnsigned>>},
    {"arith.select", select},
    {"arith.shli", enumerate<shiftLeft>},
    {"arith.shrsi", enumerate<shiftRight<kSigned>>},
    {"arith.shrui", enumerate<shiftRight<kUnsigned>>},
    {"arith.subi", enumerate<binary<kSigned, std::minus<>>>},
    {"arith.trunci", enumerate<extend<kSigned>>},
    {"arith.xori", enumerate<binary<kSigned, std::bit_xor<>>>},
    {"math.absi", enumerate<absolute>},
    {"math.ctlz", enumerate<countLeadingZeros>},
    {"math.ctpop", enumerate<countOnes>},
    {"math.cttz", enumerate<countTrailingZeros>},
    {"tile.fma", enumerate<multiplyAdd>},
    {"tile.saturate", enumerate<saturate>},
};

} // namespace

PointwiseFunction findIntegerOp(std::string_view name) {
  return findIn(kOps, name);
}

} // namespace weft::reference
