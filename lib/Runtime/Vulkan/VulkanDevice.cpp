#include "Runtime/Vulkan/VulkanDevice.h"

#include "Runtime/Vulkan/Batch.h"
#include "Runtime/Vulkan/FragmentProbe.h"
#include "Runtime/Vulkan/Memory.h"
#include "Runtime/Vulkan/Pipeline.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

namespace weft::runtime {

static constexpr uint64_t kPlaceholderBytes = 256;

static std::string readVariable(const char *name) {
  const char *value = std::getenv(name);
  return value ? value : "";
}

VulkanDevice::VulkanDevice(std::unique_ptr<VulkanContext> opened,
                           bool alwaysStage)
    : vk(opened->vk), handle(opened->device), context(std::move(opened)),
      abilities(Abilities::query(*context)) {
  VkPhysicalDevice physical = context->physicalDevice;
  const VkPhysicalDeviceProperties &properties = abilities.properties;
  vk.vkGetPhysicalDeviceMemoryProperties(physical, &memoryProperties);
  timestampBits =
      getQueueFamilies(vk, physical)[context->queueFamily].timestampValidBits;
  unified = !alwaysStage &&
            (properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU ||
             properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU);
  info.api = Api::Vulkan;
  info.name = properties.deviceName;
  constexpr uint32_t kNvidiaVendor = 0x10de;
  info.hangsAfterFork = properties.vendorID == kNvidiaVendor;
  abilities.isDiscrete |= readVariable("WEFT_VULKAN_DISCRETE") == "1";
  traceFolder = readVariable("WEFT_VULKAN_TRACE");
  info.bindingAlignment = std::max<uint64_t>(
      kVectorBytes, properties.limits.minStorageBufferOffsetAlignment);
  info.maxBindingBytes = properties.limits.maxStorageBufferRange;
  info.subgroupSize = abilities.subgroupSize;
}

VulkanDevice::~VulkanDevice() {
  vk.vkDestroyPipelineCache(handle, cache, nullptr);
  for (auto [bindings, layout] : setLayouts)
    vk.vkDestroyDescriptorSetLayout(handle, layout, nullptr);
}

Status VulkanDevice::check(VkResult result, std::string_view doing) {
  if (result == VK_ERROR_DEVICE_LOST)
    lost = true;
  return lost ? checkNotLost() : checkVulkan(result, doing);
}

Status VulkanDevice::checkNotLost() const {
  if (!lost)
    return {};
  return makeError(
      kDeviceLost, "'", info.name,
      "' gave VK_ERROR_DEVICE_LOST, as after a fault or a job that "
      "ran too long, and its buffers' contents are gone; open it "
      "again, and load programs and data anew");
}

Result<VkDescriptorSetLayout> VulkanDevice::getSetLayout(uint32_t bindings) {
  std::scoped_lock lock(layoutMutex);
  VkDescriptorSetLayout &layout = setLayouts[bindings];
  if (layout != VK_NULL_HANDLE)
    return layout;
  std::vector<VkDescriptorSetLayoutBinding> buffers(bindings);
  for (uint32_t index = 0; index < bindings; ++index)
    buffers[index] = {index, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1,
                      VK_SHADER_STAGE_COMPUTE_BIT};
  VkDescriptorSetLayoutCreateInfo info{
      .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
      .bindingCount = bindings,
      .pBindings = buffers.data()};
  if (VkResult result =
          createHandle(vk.vkCreateDescriptorSetLayout, handle, info, layout);
      result != VK_SUCCESS)
    return describeVulkanError(result, "making a descriptor set layout");
  return layout;
}

Status VulkanDevice::initialize() {
  placeholder = std::make_unique<VulkanMemory>(*this);
  if (Status status =
          placeholder->allocate(kPlaceholderBytes, Memory::Mappable);
      !status)
    return status;
  std::memset(placeholder->getMapping(), 0, kPlaceholderBytes);
  VkPipelineCacheCreateInfo empty{VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO};
  if (VkResult result =
          createHandle(vk.vkCreatePipelineCache, handle, empty, cache);
      result != VK_SUCCESS)
    return checkVulkan(result, "making a pipeline cache");

  if (abilities.hasFastSharedMemory() && abilities.hasCertainSubgroups() &&
      traceFolder.empty()) {
    Result<std::vector<std::string>> instructions = probeFragments(*this);
    if (!instructions)
      return instructions.error();
    abilities.matrixInstructions = *instructions;
  }
  // The variable has a whole target, or only settings.
  info.target = readVariable("WEFT_VULKAN_TARGET");
  if (info.target.empty() || info.target.starts_with('+'))
    info.target.insert(0, abilities.getTarget());
  return {};
}

BufferRange VulkanDevice::getPlaceholder() const {
  return placeholder->getRange(0, kPlaceholderBytes);
}

uint64_t VulkanDevice::getAddress(const BufferRange &range) const {
  VkBufferDeviceAddressInfo info{
      .sType = VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO,
      .buffer = range.buffer};
  auto query = getApiVersion() >= VK_API_VERSION_1_2
                   ? vk.vkGetBufferDeviceAddress
                   : vk.vkGetBufferDeviceAddressKHR;
  return query(handle, &info) + range.offset;
}

Result<std::shared_ptr<Buffer>> VulkanDevice::allocate(uint64_t size,
                                                       Memory memory) {
  if (Status status = checkNotLost(); !status)
    return status.error();
  auto buffer = std::make_shared<VulkanBuffer>(share(), size);
  if (Status status = buffer->initialize(memory); !status)
    return status.error();
  return {std::move(buffer)};
}

Status VulkanDevice::submit(VkCommandBuffer commands, VkFence fence) {
  VkSubmitInfo info{.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                    .commandBufferCount = 1,
                    .pCommandBuffers = &commands};
  std::scoped_lock lock(queueMutex);
  if (Status status = checkNotLost(); !status)
    return status;
  return check(vk.vkQueueSubmit(context->queue, 1, &info, fence),
               "submitting to the device");
}

Status VulkanDevice::copy(VkBuffer from, VkBuffer to,
                          const VkBufferCopy &region) {
  Batch batch(*this);
  if (Status status = batch.begin(); !status)
    return status;
  batch.recordAlone([&](VkCommandBuffer commands) {
    vk.vkCmdCopyBuffer(commands, from, to, 1, &region);
  });
  Status status = batch.submit();
  return status ? batch.finish() : status;
}

Result<std::shared_ptr<VariantCode>>
VulkanDevice::compile(const Signature &signature, const Variant &variant) {
  auto code = std::make_shared<VulkanCode>(share());
  if (!traceFolder.empty())
    return {std::move(code)};
  std::scoped_lock lock(cacheMutex);
  for (const Launch &launch : variant.launches)
    if (Status status = code->load(signature, launch, cache); !status)
      return makeError(status.error().message,
                       variant.isFallback
                           ? "; only a call past 32-bit indices or one binding "
                             "needs that"
                           : "");
  return {std::move(code)};
}

Result<std::string> VulkanDevice::getPipelineCache() {
  std::scoped_lock lock(cacheMutex);
  size_t size = 0;
  VkResult result = vk.vkGetPipelineCacheData(handle, cache, &size, nullptr);
  std::string bytes(result == VK_SUCCESS ? size : 0, '\0');
  if (result == VK_SUCCESS)
    result = vk.vkGetPipelineCacheData(handle, cache, &size, bytes.data());
  if (result != VK_SUCCESS)
    return describeVulkanError(result, "reading the pipeline cache");
  bytes.resize(size);
  return bytes;
}

Status VulkanDevice::setPipelineCache(std::string_view bytes) {
  const VkPhysicalDeviceProperties &properties = abilities.properties;
  // Drivers should ignore foreign bytes, but not all of them check.
  VkPipelineCacheHeaderVersionOne header{
      sizeof(header), VK_PIPELINE_CACHE_HEADER_VERSION_ONE, properties.vendorID,
      properties.deviceID};
  std::ranges::copy(properties.pipelineCacheUUID,
                    std::begin(header.pipelineCacheUUID));
  if (!bytes.starts_with(std::string_view(
          reinterpret_cast<const char *>(&header), sizeof(header))))
    return {};

  VkPipelineCacheCreateInfo info{
      .sType = VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO,
      .initialDataSize = bytes.size(),
      .pInitialData = bytes.data()};
  VkPipelineCache saved = VK_NULL_HANDLE;
  VkResult result = createHandle(vk.vkCreatePipelineCache, handle, info, saved);
  if (result == VK_SUCCESS) {
    std::scoped_lock lock(cacheMutex);
    result = vk.vkMergePipelineCaches(handle, cache, 1, &saved);
    vk.vkDestroyPipelineCache(handle, saved, nullptr);
  }
  return checkVulkan(result, "loading a pipeline cache");
}

} // namespace weft::runtime
