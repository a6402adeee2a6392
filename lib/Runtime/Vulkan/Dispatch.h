// Turns a launch's parameters into bindings and constants, by the rule that
// `Launch` states.

#ifndef WEFT_LIB_RUNTIME_VULKAN_DISPATCH_H
#define WEFT_LIB_RUNTIME_VULKAN_DISPATCH_H

#include "Runtime/Call.h"
#include "Runtime/Vulkan/Driver.h"

namespace weft::runtime {

class VulkanDevice;

/// Reusing one reuses its memory.
struct Dispatch {
  /// Workspaces lie in `scratch` as `layout` says.
  Status encode(const VulkanDevice &device, const Call &call,
                const Launch &launch, VkBuffer scratch,
                const WorkspaceLayout &layout);

  bool isEmpty() const { return grid[0] == 0; }
  /// The words that don't fit the push constants.
  std::span<const uint32_t> getSpilledWords() const {
    return std::span(words).subspan(kPushConstantWords);
  }

  Grid grid = {};
  std::vector<VkDescriptorBufferInfo> bindings;
  /// At least `kPushConstantWords`, padded with zeros to a whole vector.
  std::vector<uint32_t> words;
  VkDescriptorSet set = VK_NULL_HANDLE;
};

} // namespace weft::runtime

#endif // WEFT_LIB_RUNTIME_VULKAN_DISPATCH_H
