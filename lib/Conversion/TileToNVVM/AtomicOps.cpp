// Atomic updates of global memory.

#include "Conversion/TileToNVVM/KernelLowering.h"

#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace weft::tile {

/// As in `atom.add.u32`; empty if PTX has no such instruction.
static std::string spellAtomic(arith::AtomicRMWKind kind, Type type) {
  using enum arith::AtomicRMWKind;
  static constexpr std::array<std::pair<arith::AtomicRMWKind, StringLiteral>, 9>
      kNames = {{{addf, "add.f"},
                 {addi, "add.u"},
                 {mins, "min.s"},
                 {minu, "min.u"},
                 {maxs, "max.s"},
                 {maxu, "max.u"},
                 {andi, "and.b"},
                 {ori, "or.b"},
                 {xori, "xor.b"}}};
  for (auto [known, name] : kNames)
    if (known == kind && (kind == addf) == isa<FloatType>(type))
      return (name + Twine(type.getIntOrFloatBitWidth())).str();
  return {};
}

static std::string getConstraint(Type type) {
  return type.isF32()         ? "f"
         : type.isF64()       ? "d"
         : type.isInteger(32) ? "r"
                              : "l";
}

LogicalResult lower(KernelLowering &state, ThreadAtomicOp op) {
  Type type = op.getType();
  std::string name = spellAtomic(op.getKind(), type);
  if (name.empty())
    return op.emitOpError("has no instruction; use 'tile.compare_swap'");
  SmallVector<Value> inputs{
      state.getPointer(op.getMemory(), op.getAddress(), type), op.getValue(),
      op.getMask() ? op.getMask()
                   : Int(1).as(state.builder, state.builder.getI1Type())};
  std::string operands = "l," + getConstraint(type) + ",b,";
  // With no result to wait for, the thread runs on at once.
  if (op.use_empty()) {
    state.emitAsm("@$2 red.relaxed.gpu.global." + name + " [$0], $1;",
                  operands + "~{memory}", {}, inputs);
    return success();
  }
  inputs.push_back(arith::ConstantOp::create(state.builder,
                                             state.builder.getZeroAttr(type)));
  op->replaceAllUsesWith(
      state.emitAsm("@$3 atom.relaxed.gpu.global." + name + " $0, [$1], $2;",
                    "=" + getConstraint(type) + "," + operands + "0,~{memory}",
                    type, inputs));
  return success();
}

LogicalResult lower(KernelLowering &state, CompareSwapOp op) {
  Type type = op.getType();
  op->replaceAllUsesWith(state.emitAsm(
      llvm::formatv("atom.relaxed.gpu.global.cas.b{0} $0, [$1], $2, $3;",
                    type.getIntOrFloatBitWidth())
          .str(),
      llvm::formatv("={0},l,{0},{0},~{{memory}", getConstraint(type)).str(),
      type,
      {state.getPointer(op.getMemory(), op.getAddress(), type),
       op.getExpected(), op.getValue()}));
  return success();
}

} // namespace weft::tile
