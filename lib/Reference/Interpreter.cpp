#include "Reference/Interpreter.h"

#include "Reference/Mma.h"

#include <memory>
#include <variant>

namespace weft::reference {
namespace {

/// What an instruction and one element of it cost, against a multiply-add.
constexpr uint64_t kInstructionWork = 256;
constexpr uint64_t kElementWork = 24;

using Value =
    std::variant<std::shared_ptr<const Tile>, std::shared_ptr<const View>>;
using Registers = std::span<const Register>;
using Numbers = std::vector<int64_t>;

/// Visits the elements of a tile at `start` that lie in `view`.
template <typename Visit>
void forEachInside(const View &view, std::span<const int64_t> start,
                   const Shape &shape, Visit visit) {
  if (view.missing)
    return;
  Shape padded(view.dims.size() - shape.size(), 1);
  padded.insert(padded.end(), shape.begin(), shape.end());
  Shape index(padded.size());
  int64_t count = 0;
  do {
    Position position = view.origin;
    bool inside = true;
    for (size_t dim = 0; dim < index.size(); ++dim) {
      // A sum that is negative or overflows is at least 2^63, and so outside.
      uint64_t coordinate = static_cast<uint64_t>(start[dim]) + index[dim];
      inside &= coordinate < static_cast<uint64_t>(view.dims[dim].extent);
      position.move(view.dims[dim].step, coordinate);
    }
    if (inside && view.nested)
      position.offset = getOffset(*view.nested, position.index);
    if (inside)
      visit(count, position);
    ++count;
  } while (nextIndex(index, padded));
}

class Interpreter {
public:
  Interpreter(const Program &program, Memory &memory, Rules rules,
              const WalkTiles &walk)
      : program(program), memory(memory), rules(rules), walk(walk),
        values(program.types.size()) {}

  Status run(std::span<const CallArgument> arguments) {
    for (unsigned i = 0; i < arguments.size(); ++i) {
      Register argument = program.body.arguments[i];
      if (const auto *array = std::get_if<Array>(&arguments[i]))
        values[argument] = std::make_shared<View>(
            View::whole(i, *array, getType(argument).axisCounts));
      else
        setScalar(argument, std::get<Scalar>(arguments[i]).getZeroExtended());
    }
    return run(program.body);
  }

private:
  const ValueType &getType(Register r) const { return program.types[r]; }
  const Tile &getTile(Register r) const { return *std::get<0>(values[r]); }
  const View &getView(Register r) const { return *std::get<1>(values[r]); }

  void set(Register r, Tile tile) {
    work += kElementWork * tile.elements.size();
    values[r] = std::make_shared<Tile>(std::move(tile));
  }

  void setScalar(Register r, uint64_t bits) {
    set(r, {{decode(bits, getType(r).element, rules)}});
  }

  /// Reads all before it writes, since a loop may permute its values.
  void copy(Registers from, Registers to) {
    std::vector<Value> moved;
    for (Register r : from)
      moved.push_back(values[r]);
    for (size_t i = 0; i < to.size(); ++i)
      values[to[i]] = std::move(moved[i]);
  }

  /// The scalars that decide what `op` does.
  Result<Numbers> getNumbers(const Instruction &op, Registers registers) const {
    Numbers numbers;
    for (Register r : registers) {
      const Integer &x = getTile(r).elements.front().integer;
      if (!x.isExact())
        return makeError(op.origin, "depends on an integer that is undefined "
                                    "or that rounding may change, "
                                    "so no one result is right; choose between "
                                    "values with arith.select");
      numbers.push_back(x.value);
    }
    return numbers;
  }

  Status run(const Block &block) {
    for (const Instruction &op : block.instructions) {
      work += kInstructionWork;
      Result<Numbers> numbers = getNumbers(op, getDecidingOperands(op));
      if (!numbers)
        return numbers.error();
      if (Status status = run(op, *numbers); !status)
        return status;
    }
    return {};
  }

  Registers getDecidingOperands(const Instruction &op) const {
    Registers operands = op.operands;
    switch (op.opcode) {
    case Opcode::Assert:
    case Opcode::If:
      return operands.first(1);
    case Opcode::Dim:
    case Opcode::View:
      return operands.subspan(1);
    case Opcode::For:
      return operands.first(3);
    case Opcode::Forall:
      return operands;
    case Opcode::Load:
      return operands.subspan(1, getView(operands[0]).dims.size());
    case Opcode::Store:
      return operands.subspan(2);
    default:
      return {};
    }
  }

  /// `numbers` are the values of the deciding operands.
  Status run(const Instruction &op, const Numbers &numbers) {
    const std::vector<Register> &in = op.operands;
    switch (op.opcode) {
    case Opcode::Assert:
      return numbers[0] ? Status()
                        : makeError(op.origin, "failed: ", op.message);
    case Opcode::Dim:
      return runDim(op, numbers[0]);
    case Opcode::For:
      return runFor(op, numbers);
    case Opcode::Forall:
      return runForall(op, numbers);
    case Opcode::If:
      return runIf(op, numbers[0] != 0);
    case Opcode::Load:
      return runLoad(op, numbers);
    case Opcode::While:
      return runWhile(op);
    case Opcode::Alloc:
      work += kElementWork * countElements(op.numbers);
      values[op.results[0]] =
          std::make_shared<View>(View::allocate(op.numbers));
      break;
    case Opcode::Broadcast:
      set(op.results[0], broadcast(getTile(in[0]), getType(in[0]).shape,
                                   getType(op.results[0]).shape));
      break;
    case Opcode::Constant:
      runConstant(op);
      break;
    case Opcode::Identity:
      copy(in, op.results);
      break;
    case Opcode::Mma:
      runMma(op);
      break;
    case Opcode::Pointwise:
      runPointwise(op);
      break;
    case Opcode::Store:
      runStore(op, numbers);
      break;
    case Opcode::Transpose:
      set(op.results[0],
          transpose(getTile(in[0]), getType(in[0]).shape, op.numbers));
      break;
    case Opcode::View:
      runView(op, numbers);
      break;
    }
    return {};
  }

  void runConstant(const Instruction &op) {
    const ValueType &type = getType(op.results[0]);
    Tile tile;
    for (int64_t bits : op.numbers)
      tile.elements.push_back(decode(bits, type.element, rules));
    Element splat = tile.elements.front();
    tile.elements.resize(countElements(type.shape), splat);
    set(op.results[0], std::move(tile));
  }

  Status runDim(const Instruction &op, int64_t dim) {
    const View &view = getView(op.operands[0]);
    if (static_cast<uint64_t>(dim) >= view.dims.size())
      return makeError(op.origin, "asks for dimension ", dim,
                       " of a memref of rank ", view.dims.size());
    setScalar(op.results[0], view.dims[dim].extent);
    return {};
  }

  void runView(const Instruction &op, const Numbers &bounds) {
    const View &source = getView(op.operands[0]);
    std::span numbers(op.numbers);
    size_t rank = source.dims.size();
    values[op.results[0]] = std::make_shared<View>(
        source.select(bounds, numbers.first(rank), numbers.subspan(rank)));
  }

  Status runLoad(const Instruction &op, const Numbers &start) {
    const View &view = getView(op.operands[0]);
    const ValueType &type = getType(op.results[0]);
    bool hasPadding = op.operands.size() > start.size() + 1;
    Tile tile;
    tile.elements.assign(countElements(type.shape),
                         hasPadding
                             ? getTile(op.operands.back()).elements.front()
                             : decode(0, type.element, rules));
    Status status;
    forEachInside(view, start, type.shape, [&](int64_t i, Position position) {
      if (!view.scratch) {
        tile.elements[i] = memory.read(view.argument, position);
        return;
      }
      const Scratch::Slot &slot = view.scratch->slots[position.index];
      if (slot.writer == 0 || slot.writer == iteration)
        tile.elements[i] = slot.element;
      else if (status)
        status = refuseUndefined(op, i, slot.writer > 0);
    });
    set(op.results[0], std::move(tile));
    return status;
  }

  /// `element` counts in the row-major order of the loaded tile.
  Error refuseUndefined(const Instruction &load, int64_t element,
                        bool isStale) const {
    const Shape &shape = getType(load.results[0]).shape;
    std::string place;
    for (size_t dim = shape.size(); dim-- > 0; element /= shape[dim])
      place.insert(0, (dim ? ", " : "") + std::to_string(element % shape[dim]));
    return makeError(load.origin, "reads element [", place,
                     "] of its tile from a place in a 'tile.alloc' that ",
                     isStale ? "another iteration of the 'scf.forall' stored"
                             : "was never stored",
                     "; store it first");
  }

  void runStore(const Instruction &op, const Numbers &start) {
    const Tile &tile = getTile(op.operands[0]);
    const View &view = getView(op.operands[1]);
    forEachInside(view, start, getType(op.operands[0]).shape,
                  [&](int64_t i, Position position) {
                    if (view.scratch)
                      view.scratch->slots[position.index] = {tile.elements[i],
                                                             iteration};
                    else
                      memory.write(view.argument, position, tile.elements[i]);
                  });
    // Each is recorded and later compared.
    work += 8 * kElementWork * tile.elements.size();
  }

  OpInfo getInfo(const Instruction &op) const {
    OpInfo info = op.info;
    info.rules = rules;
    return info;
  }

  void runMma(const Instruction &op) {
    const std::vector<Register> &in = op.operands;
    MmaShape shape{getType(in[0]).shape[0], getType(in[1]).shape[1],
                   getType(in[0]).shape[1]};
    work += shape.m * shape.n * shape.k;
    set(op.results[0], mma(getInfo(op), shape, getTile(in[0]), getTile(in[1]),
                           getTile(in[2])));
  }

  void runPointwise(const Instruction &op) {
    OpInfo info = getInfo(op);
    const Shape &shape = getType(op.results[0]).shape;
    std::array<Tile, kMaxOperands> expanded;
    std::array<const Element *, kMaxOperands> sources = {};
    for (unsigned i = 0; i < info.operandCount; ++i) {
      const Tile *tile = &getTile(op.operands[i]);
      if (const Shape &from = getType(op.operands[i]).shape; from != shape) {
        expanded[i] = broadcast(*tile, from, shape);
        tile = &expanded[i];
      }
      sources[i] = tile->elements.data();
    }

    Tile result;
    result.elements.resize(countElements(shape));
    for (Element &element : result.elements) {
      std::array<Element, kMaxOperands> operands;
      for (unsigned i = 0; i < info.operandCount; ++i)
        operands[i] = *sources[i]++;
      element = op.function(info, operands.data());
      if (rules == Rules::None)
        element = info.result.format
                      ? Element(Real::exact(element.real.value))
                      : Element(Integer::exact(element.integer.value));
    }
    work += 2 * kElementWork * result.elements.size();
    set(op.results[0], std::move(result));
  }

  Status runIf(const Instruction &op, bool condition) {
    const Block &block = op.blocks[condition ? 0 : 1];
    Status status = run(block);
    if (status)
      copy(block.yields, op.results);
    return status;
  }

  static Error refuseStep(const Instruction &op, int64_t step) {
    return makeError(op.origin, "has the step ", step,
                     ", but a step must be positive");
  }

  Status runFor(const Instruction &op, const Numbers &bounds) {
    auto extend = [&](int64_t x) -> __int128 {
      if (op.info.isUnsigned[0])
        return zeroExtend(x, getType(op.operands[0]).element.width);
      return x;
    };
    if (extend(bounds[2]) <= 0)
      return refuseStep(op, bounds[2]);
    const Block &body = op.blocks[0];
    Registers carried = Registers(body.arguments).subspan(1);
    copy(Registers(op.operands).subspan(3), carried);
    for (__int128 i = extend(bounds[0]); i < extend(bounds[1]);
         i += extend(bounds[2])) {
      setScalar(body.arguments[0], i);
      if (Status status = run(body); !status)
        return status;
      copy(body.yields, carried);
    }
    copy(carried, op.results);
    return {};
  }

  Status runWhile(const Instruction &op) {
    const Block &before = op.blocks[0], &after = op.blocks[1];
    copy(op.operands, before.arguments);
    while (true) {
      if (Status status = run(before); !status)
        return status;
      Registers yields = before.yields;
      Result<Numbers> condition = getNumbers(op, yields.first(1));
      if (!condition)
        return condition.error();
      copy(yields.subspan(1),
           condition->front() ? after.arguments : op.results);
      if (!condition->front())
        return {};
      if (Status status = run(after); !status)
        return status;
      copy(after.yields, before.arguments);
    }
  }

  Status runForall(const Instruction &op, const Numbers &bounds) {
    const Block &body = op.blocks[0];
    Shape counts;
    int64_t total = 1;
    for (size_t dim = 0; dim < body.arguments.size(); ++dim) {
      __int128 length = __int128{bounds[3 * dim + 1]} - bounds[3 * dim];
      int64_t step = bounds[3 * dim + 2];
      if (step <= 0)
        return refuseStep(op, step);
      __int128 count = length > 0 ? (length + step - 1) / step : 0;
      if (count > INT64_MAX || __builtin_mul_overflow(total, count, &total))
        return makeError(op.origin, "has 2^63 or more iterations");
      counts.push_back(static_cast<int64_t>(count));
    }
    return walk(counts, [&](int64_t tile) -> Result<uint64_t> {
      uint64_t workBefore = work;
      iteration = tile + 1;
      for (size_t dim = counts.size(); dim-- > 0; tile /= counts[dim])
        setScalar(body.arguments[dim],
                  bounds[3 * dim] +
                      __int128{tile % counts[dim]} * bounds[3 * dim + 2]);
      Status status = run(body);
      iteration = 0;
      if (!status)
        return status.error();
      return kInstructionWork + work - workBefore;
    });
  }

  const Program &program;
  Memory &memory;
  Rules rules;
  const WalkTiles &walk;
  std::vector<Value> values;
  uint64_t work = 0;
  /// As `Scratch::Slot::writer` counts.
  int64_t iteration = 0;
};

} // namespace

Status interpret(const Program &program,
                 std::span<const CallArgument> arguments, Memory &memory,
                 Rules rules, const WalkTiles &walk) {
  return Interpreter(program, memory, rules, walk).run(arguments);
}

} // namespace weft::reference
