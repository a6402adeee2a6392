// mma.sync and wgmma.

#include "Conversion/TileToNVVM/KernelLowering.h"
#include "Dialect/Tile/Analysis/SharedLayout.h"
#include "Dialect/Tile/Utils/Registers.h"
#include "Layout/Fragments.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Matchers.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace weft::tile {

/// A row's name ends in its two types, as PTX spells them.
static StringRef getInputName(const MatrixInstruction &instruction) {
  return StringRef(instruction.name).rsplit('.').second;
}

/// The instruction would cut off the low bits, which makes some NaNs infinite.
static Elements roundToTf32(ImplicitLocOpBuilder &builder, ValueRange words) {
  return llvm::map_to_vector(fromWords(builder, words, builder.getF32Type()),
                             [&](Value number) -> Value {
                               return NVVM::ConvertFloatToTF32Op::create(
                                   builder, builder.getI32Type(), number,
                                   NVVM::FPRoundingMode::RNA,
                                   NVVM::SaturationMode::NONE, /*relu=*/false);
                             });
}

LogicalResult lower(KernelLowering &state, ThreadMmaOp op) {
  ImplicitLocOpBuilder &builder = state.builder;
  const MatrixInstruction &instruction =
      *findMatrixInstruction(op.getInstruction());
  NVVM::MMATypes input = NVVM::symbolizeMMATypes(getInputName(instruction))
                             .value_or(NVVM::MMATypes::s8);
  // NVVM takes f16 as pairs, and every other type as words.
  auto toOperands = [&](ValueRange words) {
    if (input == NVVM::MMATypes::tf32)
      return roundToTf32(builder, words);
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

/// Descriptors count from their own copy of shared memory's address. ptxas puts
/// the common one in a thread's own register once any divergent code uses it,
/// and would then move each descriptor to uniform registers by itself. The copy
/// is made before the loops, since the address takes a slow special register.
static Value getDescriptorBase(KernelLowering &state) {
  ImplicitLocOpBuilder &builder = state.builder;
  Operation *place = &*builder.getInsertionPoint();
  while (auto loop = place->getParentOfType<LoopLikeOpInterface>())
    place = loop;
  Value &base = state.descriptorBases[place->getBlock()];
  if (!base) {
    OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPoint(place);
    // The mask drops the block's place in its cluster.
    std::string text =
        ("mov.u32 $0, " + kSharedSymbol + ";\n\tand.b32 $0, $0, 0x3ffff;")
            .str();
    base = state.emitAsm(text, "=r", builder.getI32Type(), {}).front();
  }
  return base;
}

static Int getOperandAddress(KernelLowering &state, Value memory) {
  AllocOp buffer = getBuffer(memory);
  Int address = state.getInt(getDescriptorBase(state));
  if (auto stage = memory.getDefiningOp<ViewOp>())
    address = address + state.getInt(stage.getBounds().front()).toI32() *
                            getStageBytes(buffer);
  return address + static_cast<int64_t>(buffer.getOffset().value_or(0));
}

LogicalResult lower(KernelLowering &state, DescriptorOp op) {
  ImplicitLocOpBuilder &builder = state.builder;
  // Addresses and strides are in units of 16 bytes. The start is in bits 0-13,
  // the leading stride in 16-29, the other in 32-45, and the swizzle in 62-63.
  uint32_t swizzle = op.getSwizzleBytes();
  uint64_t mode = swizzle == 128  ? 1
                  : swizzle == 64 ? 2
                  : swizzle == 32 ? 3
                                  : 0;
  uint64_t fields = uint64_t{op.getDisplacement()} >> 4 |
                    uint64_t{op.getLeadingBytes()} >> 4 << 16 |
                    uint64_t{op.getStrideBytes()} >> 4 << 32 | mode << 62;
  Int address =
      getOperandAddress(state, op.getMemory()) + state.getInt(op.getAddress());
  // No field overflows, so the sum is of the low words alone.
  Value low = ((address >> 4) + static_cast<int32_t>(fields)).asI32(builder);
  Value high = state.getI32(static_cast<int32_t>(fields >> 32));
  op.replaceAllUsesWith(
      fromWords(builder, {low, high}, builder.getI64Type()).front());
  return success();
}

/// Constraints under which `sums` are written, after `others` as inputs; if
/// `inPlace`, they are read too. No other input may share their registers.
static std::string constrainSums(TypeRange sums, StringRef others,
                                 bool inPlace) {
  std::string constraints;
  for (Type sum : sums)
    constraints +=
        std::string(inPlace ? "=" : "=&") + (sum.isF32() ? "f," : "r,");
  constraints += others;
  for (size_t index = 0; inPlace && index < sums.size(); ++index)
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

/// The instruction, whose left and right operands are numbered from `first`.
static std::string spellIssue(ThreadGroupMmaOp op, size_t first,
                              bool accumulates) {
  const MatrixInstruction &instruction =
      *findMatrixInstruction(op.getInstruction());
  size_t lefts = op.getA().size();
  bool inRegisters = lefts > 1;
  std::string a = inRegisters ? "{" + listOperands(first, lefts) + "}"
                              : listOperands(first, 1);
  // Floats may scale A and B, and 16-bit ones may be transposed.
  bool isFloat = instruction.accumulatorType == "f32";
  std::string options = isFloat ? ", 1, 1" : "";
  if (instruction.inputType.ends_with("f16")) {
    if (!inRegisters)
      options += op.getATransposed() ? ", 1" : ", 0";
    options += op.getBTransposed() ? ", 1" : ", 0";
  }
  return llvm::formatv(
      "wgmma.mma_async.sync.aligned.m{0}n{1}k{2}.{3}.{4}.{4} {5}, {6}, {7}, "
      "{8}{9};",
      instruction.m, op.getColumns(), instruction.k, isFloat ? "f32" : "s32",
      getInputName(instruction), "{" + listOperands(0, op.getC().size()) + "}",
      a, listOperands(first + lefts, 1), accumulates ? 1 : 0, options);
}

/// Whether the next op with an effect is an issue of the same product, which
/// alone takes the sums of `op`.
static bool isContinued(ThreadGroupMmaOp op) {
  Operation *after = op->getNextNode();
  while (after && !isa<ThreadGroupMmaOp>(after) && isMemoryEffectFree(after))
    after = after->getNextNode();
  auto next = dyn_cast_if_present<ThreadGroupMmaOp>(after);
  return next && !op.getLast() && !next.getFirst() &&
         llvm::equal(next.getC(), op.getD()) &&
         llvm::all_of(op.getD(), [](Value sum) { return sum.hasOneUse(); });
}

/// A chain of issues becomes one statement. LLVM's time grows with the operands
/// of its statements, and most of those are sums.
LogicalResult lower(KernelLowering &state, ThreadGroupMmaOp op) {
  if ((op.getATransposed() || op.getBTransposed()) &&
      !findMatrixInstruction(op.getInstruction())->inputType.ends_with("f16"))
    return op.emitOpError("reads 8-bit operands only with K contiguous");
  state.chainedIssues.push_back(op);
  if (isContinued(op))
    return success();

  auto issues = std::exchange(state.chainedIssues, {});
  ThreadGroupMmaOp head = issues.front();
  bool accumulates = !llvm::all_of(head.getC(), [](Value sum) {
    return matchPattern(sum, m_PosZeroFloat()) || matchPattern(sum, m_Zero());
  });
  SmallVector<std::string> lines;
  // In the same statement, the fence follows whatever wrote these registers.
  if (head.getFirst())
    lines.emplace_back("wgmma.fence.sync.aligned;");
  SmallVector<Value> inputs;
  std::string constraints;
  for (ThreadGroupMmaOp issue : issues) {
    lines.push_back(spellIssue(issue, op.getC().size() + inputs.size(),
                               accumulates || issue != head));
    llvm::append_range(inputs, issue.getA());
    inputs.push_back(issue.getB());
    constraints += issue.getA().size() > 1 ? "r,r,r,r,l," : "l,l,";
  }
  if (accumulates)
    llvm::append_range(inputs, head.getC());
  op->replaceAllUsesWith(state.emitAsm(
      llvm::join(lines, "\n\t"),
      constrainSums(op.getResultTypes(), constraints, accumulates),
      op.getResultTypes(), inputs));
  if (op.getLast())
    NVVM::WgmmaGroupSyncAlignedOp::create(state.builder);
  return success();
}

LogicalResult lower(KernelLowering &state, MmaWaitOp op) {
  if (!llvm::all_of(op.getResultTypes(),
                    [](Type sum) { return sum.isF32() || sum.isInteger(32); }))
    return op.emitOpError("passes through only 32-bit accumulators");
  op->replaceAllUsesWith(state.emitAsm(
      llvm::formatv("wgmma.wait_group.sync.aligned {0};", op.getPending())
          .str(),
      constrainSums(op.getResultTypes(), "", /*inPlace=*/true),
      op.getResultTypes(), op.getAccumulators()));
  return success();
}

} // namespace weft::tile
