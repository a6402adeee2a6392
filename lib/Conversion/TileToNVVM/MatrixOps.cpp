// mma.sync and wgmma.

#include "Conversion/TileToNVVM/KernelLowering.h"
#include "Dialect/Tile/Transforms/Distribute/Registers.h"
#include "Layout/Fragments.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace weft::tile {

LogicalResult lower(KernelLowering &state, ThreadMmaOp op) {
  ImplicitLocOpBuilder &builder = state.builder;
  const MatrixInstruction &instruction =
      *findMatrixInstruction(op.getInstruction());
  NVVM::MMATypes input = NVVM::symbolizeMMATypes(instruction.inputType)
                             .value_or(NVVM::MMATypes::s8);
  // NVVM takes f16 as pairs, and every other type as words.
  auto toOperands = [&](ValueRange words) {
    return input == NVVM::MMATypes::f16
               ? toVectors(builder,
                           fromWords(builder, words, builder.getF16Type()), 2)
               : Elements(words);
  };
  Elements a = toOperands(op.getA());
  Elements b = toOperands(op.getB());
  auto type = LLVM::LLVMStructType::getLiteral(
      op.getContext(), llvm::to_vector(op.getResultTypes()));
  Value sums = NVVM::MmaOp::create(
      builder, type, a, b, op.getC(),
      ArrayRef<int64_t>({instruction.m, instruction.n, instruction.k}),
      std::nullopt,
      input == NVVM::MMATypes::s8 ? std::optional(NVVM::MMAIntOverflow::wrapped)
                                  : std::nullopt,
      std::array{input, input},
      std::array{NVVM::MMALayout::row, NVVM::MMALayout::col});
  for (OpResult sum : op.getD())
    sum.replaceAllUsesWith(
        LLVM::ExtractValueOp::create(builder, sums, sum.getResultNumber()));
  return success();
}

LogicalResult lower(KernelLowering &state, DescriptorOp op) {
  ImplicitLocOpBuilder &builder = state.builder;
  // Addresses and strides are in units of 16 bytes. The start is in bits 0-13,
  // the leading stride in 16-29, the other in 32-45, and the swizzle in 62-63.
  constexpr int64_t kAddressMask = 0x3ffff;
  uint32_t swizzle = op.getSwizzleBytes();
  uint64_t mode = swizzle == 128  ? 1
                  : swizzle == 64 ? 2
                  : swizzle == 32 ? 3
                                  : 0;
  uint64_t fields = uint64_t{op.getDisplacement()} >> 4 |
                    uint64_t{op.getLeadingBytes()} >> 4 << 16 |
                    uint64_t{op.getStrideBytes()} >> 4 << 32 | mode << 62;
  Int address(builder,
              LLVM::PtrToIntOp::create(
                  builder, builder.getI32Type(),
                  state.getPointer(op.getMemory(), op.getAddress(), {})));
  // No field overflows, so the sum is of the low words alone.
  Value low = (((address & kAddressMask) >> 4) + static_cast<int32_t>(fields))
                  .asI32(builder);
  Value high = state.getI32(static_cast<int32_t>(fields >> 32));
  op.replaceAllUsesWith(
      fromWords(builder, {low, high}, builder.getI64Type()).front());
  return success();
}

/// Constraints under which `count` f32 registers are read and written in place,
/// with `others` as the inputs between.
static std::string tieRegisters(size_t count, StringRef others) {
  std::string constraints;
  for (size_t index = 0; index < count; ++index)
    constraints += "=f,";
  constraints += others;
  for (size_t index = 0; index < count; ++index)
    constraints += std::to_string(index) + ",";
  return constraints + "~{memory}";
}

static std::string listOperands(size_t first, size_t count) {
  return llvm::join(
      llvm::map_range(llvm::seq(first, first + count),
                      [](size_t i) { return "$" + std::to_string(i); }),
      ", ");
}

// NVVM's wgmma op takes A only from shared memory, and its wait has no operands
// to keep the accumulators' readers after it.

LogicalResult lower(KernelLowering &state, ThreadGroupMmaOp op) {
  const MatrixInstruction &instruction =
      *findMatrixInstruction(op.getInstruction());
  size_t sums = op.getC().size();
  size_t lefts = op.getA().size();
  bool inRegisters = lefts > 1;
  std::string a = inRegisters ? "{" + listOperands(sums, lefts) + "}"
                              : listOperands(sums, 1);
  std::string transposes = inRegisters           ? ""
                           : op.getATransposed() ? "1, "
                                                 : "0, ";
  transposes += op.getBTransposed() ? "1" : "0";
  // The three ones scale D, A and B.
  std::string text =
      llvm::formatv("wgmma.mma_async.sync.aligned.m{0}n{1}k{2}.{3}.{4}.{4} "
                    "{5}, {6}, {7}, 1, 1, 1, {8};",
                    instruction.m, op.getColumns(), instruction.k,
                    instruction.accumulatorType, instruction.inputType,
                    "{" + listOperands(0, sums) + "}", a,
                    listOperands(sums + lefts, 1), transposes);
  // In the same statement, the fence follows whatever wrote these registers.
  if (op.getFirst())
    text = "wgmma.fence.sync.aligned;\n\t" + text;
  op->replaceAllUsesWith(state.emitAsm(
      text, tieRegisters(sums, inRegisters ? "r,r,r,r,l," : "l,l,"),
      op.getResultTypes(), op.getOperands()));
  if (op.getLast())
    NVVM::WgmmaGroupSyncAlignedOp::create(state.builder);
  return success();
}

LogicalResult lower(KernelLowering &state, MmaWaitOp op) {
  if (!llvm::all_of(op.getResultTypes(), llvm::IsaPred<Float32Type>))
    return op.emitOpError("passes through only f32 accumulators");
  op->replaceAllUsesWith(state.emitAsm(
      llvm::formatv("wgmma.wait_group.sync.aligned {0};", op.getPending())
          .str(),
      tieRegisters(op.getNumResults(), ""), op.getResultTypes(),
      op.getAccumulators()));
  return success();
}

} // namespace weft::tile
