#include "Runtime/Vulkan/Abilities.h"

#include <gtest/gtest.h>

namespace weft::test {
namespace {

using runtime::Abilities;

Abilities makeDevice(uint32_t vendor, std::string_view name,
                     uint32_t subgroupSize) {
  Abilities device{.features = {"shaderInt8", "shaderInt16", "shaderInt64",
                                "shaderFloat16", "subgroupShuffle"},
                   .subgroupSize = subgroupSize,
                   .minSubgroupSize = subgroupSize,
                   .maxSubgroupSize = subgroupSize};
  device.properties.apiVersion = VK_API_VERSION_1_3;
  device.properties.vendorID = vendor;
  name.copy(device.properties.deviceName, name.size());
  device.properties.limits.maxComputeWorkGroupInvocations = 1024;
  device.properties.limits.maxComputeWorkGroupSize[0] = 2048;
  device.properties.limits.maxComputeSharedMemorySize = 32768;
  return device;
}

TEST(Abilities, DescribeMaliWithoutShuffles) {
  Abilities device = makeDevice(0x13b5, "Mali-G720 MC4", 16);
  device.fastDotProducts = true;
  EXPECT_EQ(device.getTarget(),
            "mali-g720+subgroup_size=16+max_threads=512+max_shared_bytes=32768"
            "+dot_products=1+missing_types=f64");
}

TEST(Abilities, RelyOnlyOnASubgroupSizeThatIsCertain) {
  Abilities device = makeDevice(0x8086, "several sizes", 32);
  device.minSubgroupSize = 8;
  device.cooperativeMatrices = {"8x8x16.f16.f16.f32", "8x8x32.s8.s8.s32"};
  EXPECT_FALSE(device.hasSubgroupsOf(32, 64));
  EXPECT_EQ(device.getTarget(), "vulkan+subgroup_size=32+max_threads=1024"
                                "+max_shared_bytes=32768+missing_types=f64");

  device.maxPinnedSubgroups = 16;
  EXPECT_TRUE(device.hasSubgroupsOf(8, 128));
  EXPECT_FALSE(device.hasSubgroupsOf(8, 256));
  EXPECT_FALSE(device.hasSubgroupsOf(64, 64));
  EXPECT_EQ(device.getTarget(),
            "vulkan+subgroup_size=32+max_threads=512+max_shared_bytes=32768"
            "+cheap_shuffles=1+missing_types=f64"
            "+cooperative_matrices=8x8x16.f16.f16.f32,8x8x32.s8.s8.s32");
}

TEST(Abilities, AssumeNothingOfVulkan10) {
  Abilities device = makeDevice(0, "old", 0);
  device.properties.apiVersion = VK_API_VERSION_1_0;
  device.features.clear();
  EXPECT_FALSE(device.hasSubgroupsOf(8, 64));
  EXPECT_EQ(device.getTarget(),
            "vulkan+spirv_version=0+max_threads=1024+max_shared_bytes=32768"
            "+missing_types=i8,i16,i64,f16,f64");
}

} // namespace
} // namespace weft::test
