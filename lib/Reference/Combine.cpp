#include "Reference/Combine.h"

#include "Reference/Polynomial.h"

#include <unordered_map>

namespace weft::reference {
namespace {

/// How a value depends on the order of combining. Each includes those before.
enum class Dependence : uint8_t {
  None,       ///< Nothing is rounded.
  Polynomial, ///< Only sums and products are, and the bound is proven.
  General,    ///< The bound is estimated from two orders.
};

enum class Role : uint8_t {
  Add,
  Subtract,
  Multiply,
  MultiplyAdd,
  Negate,
  Select,
  Exact,
  Rounds
};

Role getRole(const Instruction &op) {
  static const std::unordered_map<PointwiseFunction, Role> roles = [] {
    using enum Role;
    std::unordered_map<PointwiseFunction, Role> all;
    for (auto [name, role] :
         std::initializer_list<std::pair<const char *, Role>>{
             {"arith.addf", Add},
             {"arith.subf", Subtract},
             {"arith.mulf", Multiply},
             {"math.fma", MultiplyAdd},
             {"tile.fma", MultiplyAdd},
             {"arith.negf", Negate},
             {"arith.select", Select},
             {"arith.maximumf", Exact},
             {"arith.minimumf", Exact},
             {"arith.maxnumf", Exact},
             {"arith.minnumf", Exact},
             {"math.absf", Exact},
             {"math.copysign", Exact},
             {"math.clampf", Exact},
             {"arith.bitcast", Exact}})
      all[findFloatOp(name)] = role;
    return all;
  }();
  const OpInfo &info = op.info;
  if (!info.result.format)
    return Role::Exact;
  auto found = roles.find(op.function);
  if (found == roles.end() ||
      (found->second == Role::MultiplyAdd &&
       std::ranges::any_of(info.operands, [&](ScalarType type) {
         return type.format != info.result.format;
       })))
    return Role::Rounds;
  return found->second;
}

/// A scalar of the combiner.
struct Slot {
  Element element;
  Polynomial polynomial;
};

/// Runs the combiner on lines of elements. A line holds a slot for each source
/// at each place in turn.
class Combiner {
public:
  using Line = std::vector<Slot>;

  Combiner(const Frame &frame, const Instruction &op)
      : frame(frame), isScan(op.opcode == Opcode::Scan),
        width(op.operands.size()) {
    const Block &body = op.blocks[0];
    for (Register r : body.arguments)
      addSlot(r, {});
    for (const Instruction &inner : body.instructions)
      addStep(inner);
    for (Register r : body.yields)
      yields.push_back(getSlot(r));
    if (frame.rules != Rules::None)
      analyze();
  }

  size_t getStepCount() const { return steps.size(); }

  Slot makeSlot(const Element &element, ScalarType type) const {
    return {element, type.format && frame.rules != Rules::None
                         ? Polynomial::get(element.real)
                         : Polynomial()};
  }

  /// Leaves a scan's results in place, and a reduction's at the front.
  void run(Line &line) {
    Line other = isGeneral ? line : Line();
    if (isScan)
      scanInOrder(line);
    else
      reduceAsTree(line);
    if (isGeneral && isScan)
      scanByDoubling(other);
    else if (isGeneral)
      reduceInOrder(other);
    if (frame.rules == Rules::None)
      return;
    // A thread reduces at most 8,192 values, and a block has 1,024 threads.
    constexpr int64_t kLongestChain = 8192 + 1024;
    int64_t last = std::min<int64_t>(line.size() / width - 1, kLongestChain);
    for (size_t at = 0; at < (isScan ? line.size() : width); ++at)
      if (int64_t combines = isScan ? at / width : last)
        bound(line[at], isGeneral ? other[at] : line[at], yields[at % width],
              combines);
  }

private:
  struct Step {
    PointwiseFunction function;
    OpInfo info;
    Role role;
    std::array<unsigned, kMaxOperands> operands;
    unsigned result;
  };

  struct Facts {
    ScalarType type;
    Dependence dependence = Dependence::None;
    /// The most that a term meets in one run of the combiner.
    int64_t roundings = 0;
  };

  unsigned addSlot(Register r, const Element &element) {
    ScalarType type = frame.getType(r).element;
    slots.push_back(makeSlot(element, type));
    facts.push_back({type});
    return numbers[r] = slots.size() - 1;
  }

  /// A value from outside the combiner is a constant of it.
  unsigned getSlot(Register r) {
    auto found = numbers.find(r);
    return found != numbers.end()
               ? found->second
               : addSlot(r, frame.getTile(r).elements.front());
  }

  void addStep(const Instruction &op) {
    Register result = op.results[0];
    if (op.opcode == Opcode::Constant) {
      addSlot(result, decode(op.numbers[0], frame.getType(result).element,
                             frame.rules));
      return;
    }
    Step step{op.function, frame.getInfo(op), getRole(op)};
    for (size_t i = 0; i < op.operands.size(); ++i)
      step.operands[i] = getSlot(op.operands[i]);
    step.result = addSlot(result, {});
    steps.push_back(step);
  }

  void analyze(const Step &step) {
    using enum Dependence;
    auto get = [&](unsigned i) { return facts[step.operands[i]]; };
    Dependence in = None;
    int64_t most = 0;
    for (unsigned i = 0; i < step.info.operandCount; ++i) {
      in = std::max(in, get(i).dependence);
      most = std::max(most, get(i).roundings);
    }
    Facts &out = facts[step.result];
    out.dependence = std::max(in, Polynomial);
    switch (step.role) {
    case Role::Add:
    case Role::Subtract:
      out.roundings = most + 1;
      break;
    case Role::Multiply:
    case Role::MultiplyAdd:
      out.roundings = std::max(get(0).roundings + get(1).roundings, most) +
                      (step.role == Role::Multiply ? 1 : 2);
      break;
    case Role::Negate:
    case Role::Select:
      // A reduction's choice may change with the order, as on a tie.
      out.dependence = step.role == Role::Select && in != None &&
                               (!isScan || get(0).dependence != None)
                           ? General
                           : in;
      out.roundings = most;
      break;
    case Role::Exact:
      out.dependence = in == None ? None : General;
      break;
    case Role::Rounds:
      out.dependence = General;
      break;
    }
  }

  void analyze() {
    // A result is an argument of the next run.
    for (bool changed = true; std::exchange(changed, false);) {
      for (const Step &step : steps)
        analyze(step);
      for (size_t i = 0; i < 2 * width; ++i) {
        Dependence next = facts[yields[i % width]].dependence;
        changed |= std::exchange(facts[i].dependence, next) != next;
      }
    }
    for (unsigned yield : yields) {
      isGeneral |= facts[yield].dependence == Dependence::General;
      roundings = std::max(roundings, facts[yield].roundings);
    }
    // One op that is commutative needs no second look.
    triesSwapped = !isScan && steps.size() != 1;
  }

  Polynomial follow(const Step &step, const Element &result) const {
    auto get = [&](unsigned i) -> const Polynomial & {
      return slots[step.operands[i]].polynomial;
    };
    switch (step.role) {
    case Role::Add:
      return get(0) + get(1);
    case Role::Subtract:
      return get(0) + -get(1);
    case Role::Multiply:
      return get(0) * get(1);
    case Role::MultiplyAdd:
      return get(0) * get(1) + get(2);
    case Role::Negate:
      return -get(0);
    case Role::Select: {
      const Integer &condition = slots[step.operands[0]].element.integer;
      Polynomial chosen = get(condition.value ? 1 : 2);
      if (!condition.isExact()) {
        chosen.drift = INFINITY;
        chosen.integral = false;
      }
      return chosen;
    }
    default:
      return makeSlot(result, step.info.result).polynomial;
    }
  }

  void evaluate(const Slot *first, const Slot *second) {
    std::copy_n(first, width, slots.begin());
    std::copy_n(second, width, slots.begin() + width);
    for (const Step &step : steps) {
      std::array<Element, kMaxOperands> operands;
      for (unsigned i = 0; i < step.info.operandCount; ++i)
        operands[i] = slots[step.operands[i]].element;
      Slot &slot = slots[step.result];
      slot.element = apply(step.function, step.info, operands.data());
      if (frame.rules == Rules::None || !step.info.result.format)
        continue;
      slot.polynomial = follow(step, slot.element);
      // Another order rounds other numbers.
      if (isGeneral &&
          (step.role < Role::Negate || step.role == Role::Rounds)) {
        Real &x = slot.element.real;
        double unit = step.info.result.format->unitRoundoff;
        x.low *= 1 - std::copysign(unit, x.low);
        x.high *= 1 + std::copysign(unit, x.high);
      }
    }
  }

  /// `result` may be either operand.
  void combine(const Slot *first, const Slot *second, Slot *result) {
    swapped.clear();
    if (triesSwapped) {
      evaluate(second, first);
      for (unsigned yield : yields)
        swapped.push_back(slots[yield].element);
    }
    evaluate(first, second);
    for (size_t i = 0; i < width; ++i) {
      result[i] = slots[yields[i]];
      if (!triesSwapped)
        continue;
      const Facts &known = facts[yields[i]];
      result[i].element = cover(result[i].element, swapped[i], known.type);
      if (known.dependence == Dependence::None)
        result[i] = makeSlot(result[i].element, known.type);
    }
  }

  void reduceAsTree(Line &line) {
    for (size_t gap = width; gap < line.size(); gap *= 2)
      for (size_t at = 0; at + gap < line.size(); at += 2 * gap)
        combine(&line[at], &line[at + gap], &line[at]);
  }

  void reduceInOrder(Line &line) {
    for (size_t at = width; at < line.size(); at += width)
      combine(line.data(), &line[at], line.data());
  }

  void scanInOrder(Line &line) {
    for (size_t at = width; at < line.size(); at += width)
      combine(&line[at - width], &line[at], &line[at]);
  }

  void scanByDoubling(Line &line) {
    for (size_t gap = width; gap < line.size(); gap *= 2)
      for (size_t at = line.size() - width; at >= gap; at -= width)
        combine(&line[at - gap], &line[at], &line[at]);
  }

  void bound(Slot &slot, const Slot &other, unsigned yield,
             int64_t combines) const {
    const Facts &known = facts[yield];
    const FloatFormat *format = known.type.format;
    Real &x = slot.element.real;
    if (known.dependence == Dependence::Polynomial)
      x = slot.polynomial.bound(x.value, combines * roundings, *format,
                                /*mayFlush=*/frame.rules == Rules::Vulkan &&
                                    format->getWidth() > 8);
    if (known.dependence != Dependence::General)
      return;
    slot.element = cover(slot.element, other.element, known.type);
    if (double radius = format ? x.getRadius() : 0; radius > 0)
      x = std::isfinite(radius) ? Real{x.value, x.low - radius, x.high + radius}
                                : Real::unbounded(x.value);
  }

  const Frame &frame;
  const bool isScan;
  /// The number of sources.
  const size_t width;
  std::unordered_map<Register, unsigned> numbers;
  /// The arguments come first.
  std::vector<Slot> slots;
  std::vector<Facts> facts;
  std::vector<Step> steps;
  std::vector<unsigned> yields;
  std::vector<Element> swapped;
  bool isGeneral = false;
  bool triesSwapped = false;
  int64_t roundings = 0;
};

} // namespace

void runCombiner(Frame &frame, const Instruction &op) {
  const Shape &shape = frame.getType(op.operands[0]).shape;
  int64_t length = shape[op.numbers[0]], total = countElements(shape);
  int64_t stride = countElements(std::span(shape).subspan(op.numbers[0] + 1));
  size_t width = op.operands.size();
  bool isScan = op.opcode == Opcode::Scan;

  std::vector<Tile> results;
  results.reserve(width);
  for (Register r : op.results)
    results.push_back(fill(frame.getType(r), {}));
  Combiner combiner(frame, op);
  Combiner::Line line(length * width);
  for (int64_t number = 0; number < total / length; ++number) {
    auto getIndex = [&](int64_t place) {
      int64_t along = op.info.mode ? length - 1 - place : place;
      return (number / stride * length + along) * stride + number % stride;
    };
    for (size_t i = 0; i < width; ++i) {
      const Tile &source = frame.getTile(op.operands[i]);
      ScalarType type = frame.getType(op.operands[i]).element;
      for (int64_t place = 0; place < length; ++place)
        line[place * width + i] =
            combiner.makeSlot(source.elements[getIndex(place)], type);
    }
    combiner.run(line);
    for (size_t i = 0; i < width; ++i)
      for (int64_t place = 0; place < (isScan ? length : 1); ++place)
        results[i].elements[isScan ? getIndex(place) : number] =
            line[place * width + i].element;
  }
  frame.work += 4 * kElementWork * total * (combiner.getStepCount() + width);
  for (size_t i = 0; i < width; ++i)
    frame.set(op.results[i], std::move(results[i]));
}

} // namespace weft::reference
