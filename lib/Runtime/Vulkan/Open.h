// The ways to get a Vulkan device.

#ifndef WEFT_LIB_RUNTIME_VULKAN_OPEN_H
#define WEFT_LIB_RUNTIME_VULKAN_OPEN_H

#include "Runtime/Device.h"
#include "weft-c/Runtime.h"

namespace weft::runtime {

struct VulkanOptions {
  /// An index, with the best device first, or part of a name. If it is empty,
  /// WEFT_VULKAN_DEVICE decides, and failing that the best is taken.
  std::string selector;
  /// Treats unified memory as a discrete GPU's, so that tests reach that path.
  bool alwaysStage = false;
};

Result<std::shared_ptr<Device>> openVulkanDevice(const VulkanOptions &options);

Result<std::shared_ptr<Device>>
adoptVulkanDevice(const WeftVulkanHandles &handles);

} // namespace weft::runtime

#endif // WEFT_LIB_RUNTIME_VULKAN_OPEN_H
