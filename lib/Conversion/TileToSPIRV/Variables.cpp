#include "Conversion/TileToSPIRV/Variables.h"

#include "Conversion/TileToSPIRV/Steps.h"
#include "Dialect/Tile/Analysis/Memory.h"
#include "Dialect/Tile/Analysis/SharedLayout.h"
#include "weft/Dialect/Tile/IR/ThreadOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

#include "llvm/ADT/EquivalenceClasses.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using spirv::StorageClass;

namespace weft::tile::shader {

/// By argument, whether it or one that it may be in place with is written.
static SmallVector<bool> findWrittenArguments(KernelOp kernel) {
  llvm::EquivalenceClasses<unsigned> aliases;
  for (unsigned i = 0; i < kernel.getNumArguments(); ++i) {
    auto other =
        kernel.getArgAttrOfType<IntegerAttr>(i, KernelOp::kInPlaceAttr);
    aliases.unionSets(i, other ? other.getValue().getZExtValue() : i);
  }
  SmallVector<bool> written(kernel.getNumArguments());
  for (BlockArgument argument : kernel.getArguments())
    if (isa<MemRefType>(argument.getType()) &&
        llvm::any_of(argument.getUsers(),
                     llvm::IsaPred<CompareSwapOp, ThreadAtomicOp, WriteOp>))
      for (unsigned alias : aliases.members(argument.getArgNumber()))
        written[alias] = true;
  return written;
}

Variables::Variables(KernelOp kernel, const Launch &launch,
                     spirv::ModuleOp shader)
    : shader(shader) {
  SmallVector<bool> writtenArguments = findWrittenArguments(kernel);
  for (const Parameter &parameter : launch.parameters) {
    unsigned bits = 0;
    if (auto *value = std::get_if<ValueParameter>(&parameter))
      bits = value->bits;
    if (auto *scalar = std::get_if<ScalarParameter>(&parameter))
      bits =
          kernel.getArgumentTypes()[scalar->argument].getIntOrFloatBitWidth();
    places.push_back(bits ? words : written.size());
    words += llvm::divideCeil(bits, 32);
    auto *buffer = std::get_if<BufferParameter>(&parameter);
    if (!bits)
      written.push_back(!buffer || writtenArguments[buffer->argument]);
  }
  // The binding after those holds the words that push constants can't.
  written.push_back(false);

  kernel.walk([&](BarrierOp) { hasBarrier = true; });
  kernel.walk([&](AllocOp buffer) {
    int64_t &bytes = sharedBytes[getElementBytes(buffer.getType())];
    bytes = std::max(bytes,
                     buffer.getOffsetAttr().getInt() + getSharedBytes(buffer));
  });
}

Value Variables::getAddress(
    ImplicitLocOpBuilder &builder, StringRef name, Type pointee,
    StorageClass storage,
    function_ref<void(spirv::GlobalVariableOp)> describe) {
  spirv::GlobalVariableOp &variable = variables[name];
  if (!variable) {
    auto declarations = OpBuilder::atBlockEnd(shader.getBody());
    variable = spirv::GlobalVariableOp::create(
        declarations, shader.getLoc(),
        spirv::PointerType::get(pointee, storage), name);
    if (describe)
      describe(variable);
  }
  return spirv::AddressOfOp::create(builder, variable);
}

static Value pointIntoBlock(ImplicitLocOpBuilder &builder, Value block,
                            Value index) {
  Value member = spirv::ConstantOp::getZero(builder.getI32Type(),
                                            builder.getLoc(), builder);
  return spirv::AccessChainOp::create(builder, block,
                                      ValueRange{member, index});
}

/// A binding has one variable for each type that it is accessed with.
Value Variables::pointToBuffer(ImplicitLocOpBuilder &builder, unsigned binding,
                               Type type, Value index) {
  int64_t bytes = getAccessBytes(type);
  Type block = spirv::StructType::get(
      {spirv::RuntimeArrayType::get(type, bytes)}, /*offsetInfo=*/{0});
  auto describe = [&](spirv::GlobalVariableOp variable) {
    variable.setDescriptorSet(0);
    variable.setBinding(binding);
    variable->setAttr(written[binding] ? "aliased" : "non_writable",
                      builder.getUnitAttr());
    // A barrier shows other threads only the writes to coherent variables.
    if (written[binding] && hasBarrier)
      variable->setAttr("coherent", builder.getUnitAttr());
  };
  std::string name = llvm::formatv("binding{0}_{1}bit{2}", binding, 8 * bytes,
                                   type.isInteger(64) ? "_whole" : "");
  return pointIntoBlock(
      builder,
      getAddress(builder, name, block, StorageClass::StorageBuffer, describe),
      index);
}

Value Variables::pointToBinding(ImplicitLocOpBuilder &builder, unsigned slot,
                                Type type, Value index) {
  return pointToBuffer(builder, places[slot], type, index);
}

Value Variables::pointToShared(ImplicitLocOpBuilder &builder, Type type,
                               Value index) {
  int64_t bytes = getAccessBytes(type);
  Type array = spirv::ArrayType::get(
      type, std::max<int64_t>(sharedBytes.at(bytes) / bytes, 1));
  std::string name = llvm::formatv("shared_{0}bit", 8 * bytes);
  return spirv::AccessChainOp::create(
      builder, getAddress(builder, name, array, StorageClass::Workgroup, {}),
      index);
}

Value Variables::loadWord(ImplicitLocOpBuilder &builder, unsigned slot,
                          unsigned word) {
  Type type = builder.getI32Type();
  unsigned place = places[slot] + word;
  bool isPushed = place < kPushConstantWords;
  Value index = arith::ConstantIntOp::create(
      builder, isPushed ? place : place - kPushConstantWords, 32);
  if (!isPushed)
    return spirv::LoadOp::create(
        builder, pointToBuffer(builder, written.size() - 1, type, index));

  Type array = spirv::ArrayType::get(type, std::min(words, kPushConstantWords),
                                     /*stride=*/4);
  Value block = getAddress(builder, "parameters",
                           spirv::StructType::get({array}, /*offsetInfo=*/{0}),
                           StorageClass::PushConstant, {});
  return spirv::LoadOp::create(builder, pointIntoBlock(builder, block, index));
}

Value Variables::loadBuiltIn(ImplicitLocOpBuilder &builder,
                             spirv::BuiltIn builtIn, Type type) {
  StringRef name = spirv::stringifyBuiltIn(builtIn);
  auto describe = [&](spirv::GlobalVariableOp variable) {
    variable.setBuiltIn(name);
  };
  return spirv::LoadOp::create(
      builder, getAddress(builder, name, type, StorageClass::Input, describe));
}

} // namespace weft::tile::shader
