// The ABI of VK_KHR_cooperative_matrix, which Debian 12's headers predate.

#ifndef WEFT_LIB_RUNTIME_VULKAN_COOPERATIVEMATRIX_H
#define WEFT_LIB_RUNTIME_VULKAN_COOPERATIVEMATRIX_H

#include "Runtime/Vulkan/Driver.h"

#include <array>

namespace weft::runtime::cooperative {

inline constexpr const char *kExtension = "VK_KHR_cooperative_matrix";
inline constexpr const char *kListShapes =
    "vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR";

/// Indexed by `VkComponentTypeKHR`, and spelled as a target spells them.
inline constexpr auto kTypes =
    std::to_array({"f16", "f32", "f64", "s8", "s16", "s32", "s64", "u8", "u16",
                   "u32", "u64"});
inline constexpr uint32_t kSubgroupScope = 3;

struct Features {
  uint32_t sType = 1000506000;
  void *pNext = nullptr;
  VkBool32 cooperativeMatrix = VK_FALSE;
  VkBool32 robustBufferAccess = VK_FALSE;
};

struct Shape {
  uint32_t sType = 1000506001;
  void *pNext = nullptr;
  uint32_t m = 0, n = 0, k = 0;
  uint32_t aType = 0, bType = 0, cType = 0, resultType = 0;
  VkBool32 saturates = VK_FALSE;
  uint32_t scope = 0;
};

using ListShapes = VkResult(VKAPI_PTR *)(VkPhysicalDevice, uint32_t *, Shape *);

} // namespace weft::runtime::cooperative

#endif // WEFT_LIB_RUNTIME_VULKAN_COOPERATIVEMATRIX_H
