#include "Runtime/Vulkan/Dispatch.h"

#include "Runtime/Vulkan/Memory.h"

#include <algorithm>

namespace weft::runtime {

static Result<VkDescriptorBufferInfo>
bindArray(const VulkanDevice &device, const Call &call, unsigned argument) {
  const Array &array = call.getArray(argument);
  // A shader may read index 0 of any binding under a false mask.
  if (array.isEmpty())
    return device.getPlaceholder();
  uint64_t start = array.getBindingStart(call.inputs.bindingAlignment);
  uint64_t end = array.address + array.getSpan().value_or(ByteSpan{}).end;
  uint64_t range = roundUp(end - start, kVectorBytes);
  if (uint32_t limit = device.getLimits().maxStorageBufferRange; range > limit)
    return call.refuse(describeArgument(call.signature, argument), " spans ",
                       range,
                       " bytes, past the device's maxStorageBufferRange of ",
                       limit, "; split the call");
  // Shaders read packed arrays by words.
  if (uint64_t elements =
          (end - start) * 8 / (array.packing ? 32 : getBitWidth(array.type));
      elements > uint64_t{1} << 31)
    return call.refuse(
        describeArgument(call.signature, argument), " spans ", elements,
        " elements, past the 2^31 that a shader can index; split the call");
  return VkDescriptorBufferInfo{
      VulkanBuffer::getHandle(*static_cast<const Buffer *>(array.buffer)),
      start, range};
}

Status Dispatch::encode(const VulkanDevice &device, const Call &call,
                        const Launch &launch, VkBuffer scratch,
                        const WorkspaceLayout &layout) {
  Result<Grid> blocks = call.evaluateGrid(
      launch, std::to_array(device.getLimits().maxComputeWorkGroupCount));
  if (!blocks)
    return blocks.error();
  grid = *blocks;
  if (isEmpty())
    return {};

  bindings.clear();
  words.clear();
  auto addWords = [&](uint64_t value, unsigned bits) {
    words.push_back(static_cast<uint32_t>(value));
    if (bits > 32)
      words.push_back(static_cast<uint32_t>(value >> 32));
  };
  for (const Parameter &parameter : launch.parameters) {
    if (const auto *buffer = std::get_if<BufferParameter>(&parameter)) {
      auto binding = bindArray(device, call, buffer->argument);
      if (!binding)
        return binding.error();
      bindings.push_back(*binding);
    } else if (const auto *workspace =
                   std::get_if<WorkspaceParameter>(&parameter)) {
      bindings.push_back({scratch, layout.offsets[workspace->workspace],
                          layout.getSize(workspace->workspace)});
    } else if (const auto *scalar = std::get_if<ScalarParameter>(&parameter)) {
      const Scalar &value = call.getScalar(scalar->argument);
      addWords(value.getZeroExtended(), getBitWidth(value.type));
    } else if (const auto *computed = std::get_if<ValueParameter>(&parameter)) {
      Result<uint64_t> value = call.evaluate(*computed);
      if (!value)
        return value.error();
      addWords(*value, computed->bits);
    }
  }
  words.resize(
      std::max<size_t>(roundUp(words.size(), kVectorBytes / sizeof(uint32_t)),
                       kPushConstantWords));
  return {};
}

} // namespace weft::runtime
