// The values of a running program.

#ifndef WEFT_LIB_REFERENCE_FRAME_H
#define WEFT_LIB_REFERENCE_FRAME_H

#include "Reference/Memory.h"

#include <variant>

namespace weft::reference {

/// What an instruction and one element of it cost, against a multiply-add.
inline constexpr uint64_t kInstructionWork = 256;
inline constexpr uint64_t kElementWork = 24;

using Numbers = std::vector<int64_t>;

struct Frame {
  using Value =
      std::variant<std::shared_ptr<const Tile>, std::shared_ptr<const View>>;

  Frame(const Program &program, Rules rules)
      : program(program), rules(rules), values(program.types.size()) {}

  const ValueType &getType(Register r) const { return program.types[r]; }
  const Tile &getTile(Register r) const { return *std::get<0>(values[r]); }
  const View &getView(Register r) const { return *std::get<1>(values[r]); }

  void set(Register r, Tile tile) {
    work += kElementWork * tile.elements.size();
    values[r] = std::make_shared<Tile>(std::move(tile));
  }

  OpInfo getInfo(const Instruction &op) const {
    OpInfo info = op.info;
    info.rules = rules;
    return info;
  }

  const Program &program;
  const Rules rules;
  std::vector<Value> values;
  uint64_t work = 0;
  /// As `Scratch::Slot::writer` counts.
  int64_t iteration = 0;
};

inline Tile fill(const ValueType &type, const Element &element) {
  return {std::vector(countElements(type.shape), element)};
}

inline Error refuseUncertain(const Instruction &op) {
  return makeError(op.origin,
                   "depends on an integer that is undefined, or that rounding "
                   "or an unspecified order may change, so no one result is "
                   "right; choose between values with arith.select");
}

} // namespace weft::reference

#endif // WEFT_LIB_REFERENCE_FRAME_H
