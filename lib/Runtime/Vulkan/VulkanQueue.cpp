// Records calls into batches, and recycles the batches that have ended.

#include "Runtime/Vulkan/Batch.h"
#include "Runtime/Vulkan/Dispatch.h"
#include "Runtime/Vulkan/Memory.h"
#include "Runtime/Vulkan/Pipeline.h"

#include <chrono>
#include <deque>

namespace weft::runtime {
namespace {

using Clock = std::chrono::steady_clock;

// These two bound the memory of a caller who never waits.
constexpr size_t kMaxBatchSize = 16384;
constexpr size_t kMaxRunningBatches = 8;

constexpr uint64_t kMaxSpilledBytes = kMaxParameters * sizeof(uint64_t);

class VulkanQueue final : public Queue {
public:
  explicit VulkanQueue(const std::shared_ptr<VulkanDevice> &device)
      : Queue(device), vulkan(*device), vk(device->vk) {}

  ~VulkanQueue() override {
    // Nobody is left to hear of a failure.
    (void)submitRecorded();
    running.clear();
    vk.vkDestroyQueryPool(vulkan.handle, timestamps, nullptr);
  }

  Status submit() override {
    std::scoped_lock lock(mutex);
    return submitRecorded();
  }

  Status wait() override {
    std::scoped_lock lock(mutex);
    return drain();
  }

  Status startTimer() override {
    std::scoped_lock lock(mutex);
    if (vulkan.getTimestampBits() == 0) {
      Status status = drain();
      timing = static_cast<bool>(status);
      hostStart = Clock::now();
      return status;
    }
    VkQueryPoolCreateInfo info{.sType =
                                   VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
                               .queryType = VK_QUERY_TYPE_TIMESTAMP,
                               .queryCount = 2};
    if (timestamps == VK_NULL_HANDLE)
      if (VkResult result = createHandle(vk.vkCreateQueryPool, vulkan.handle,
                                         info, timestamps);
          result != VK_SUCCESS)
        return describeVulkanError(result, "making a timer");
    Status status = writeTimestamp(0);
    timing = static_cast<bool>(status);
    return status;
  }

  Result<double> stopTimer() override {
    std::scoped_lock lock(mutex);
    if (!std::exchange(timing, false))
      return makeError("the timer was not started");
    if (vulkan.getTimestampBits() == 0) {
      if (Status status = drain(); !status)
        return status.error();
      return std::chrono::duration<double>(Clock::now() - hostStart).count();
    }
    Status status = writeTimestamp(1);
    if (status)
      status = drain();
    std::array<uint64_t, 2> ticks = {};
    if (status)
      status =
          checkVulkan(vk.vkGetQueryPoolResults(
                          vulkan.handle, timestamps, 0, 2, sizeof(ticks),
                          ticks.data(), sizeof(uint64_t),
                          VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT),
                      "reading a timer");
    if (!status)
      return status.error();
    uint64_t elapsed = (ticks[1] - ticks[0]) &
                       (UINT64_MAX >> (64 - vulkan.getTimestampBits()));
    return static_cast<double>(elapsed) * vulkan.getLimits().timestampPeriod *
           1e-9;
  }

private:
  Status writeTimestamp(uint32_t query) {
    if (Status status = beginRecording(); !status)
      return status;
    VkCommandBuffer commands = recording->next();
    vk.vkCmdResetQueryPool(commands, timestamps, query, 1);
    vk.vkCmdWriteTimestamp(commands, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT,
                           timestamps, query);
    return {};
  }

  Status finishOldest() {
    std::unique_ptr<Batch> batch = std::move(running.front());
    running.pop_front();
    Status status = batch->finish();
    if (status)
      idle.push_back(std::move(batch));
    return status;
  }

  Status beginRecording() {
    if (recording &&
        (recording->isClosed() || recording->getSize() >= kMaxBatchSize))
      if (Status status = submitRecorded(); !status)
        return status;
    if (recording)
      return {};
    while (!running.empty() && (running.size() >= kMaxRunningBatches ||
                                running.front()->hasEnded()))
      if (Status status = finishOldest(); !status)
        return status;
    if (idle.empty())
      idle.push_back(std::make_unique<Batch>(vulkan));
    std::unique_ptr<Batch> batch = std::move(idle.back());
    idle.pop_back();
    Status status = batch->begin();
    if (status)
      recording = std::move(batch);
    return status;
  }

  Status submitRecorded() {
    std::unique_ptr<Batch> batch = std::move(recording);
    if (!batch)
      return {};
    Status status = batch->submit();
    if (status)
      running.push_back(std::move(batch));
    else if (isOutOfMemory(status.error()))
      recording = std::move(batch);
    return status;
  }

  Status drain() {
    Status status = submitRecorded();
    while (status && !running.empty())
      status = finishOldest();
    return status;
  }

  /// Makes `buffer` hold `bytes`. Barriers separate all commands, so every call
  /// on this queue can use the same one.
  Status reserve(std::shared_ptr<Buffer> &buffer, uint64_t bytes) {
    if (bytes > (buffer ? buffer->getSize() : 0)) {
      auto larger = vulkan.allocate(bytes, Memory::Device);
      if (!larger)
        return larger.error();
      buffer = std::move(*larger);
    }
    if (bytes != 0)
      recording->retain(buffer);
    return {};
  }

  Status reserveWorkspaces(const Call &call, const WorkspaceLayout &layout) {
    uint32_t limit = vulkan.getLimits().maxStorageBufferRange;
    for (unsigned index = 0; index < call.variant.workspaces.size(); ++index)
      if (layout.getSize(index) > limit)
        return call.refuse(
            "workspace ", index, " has ", layout.getSize(index),
            " bytes, past the device's maxStorageBufferRange of ", limit,
            "; split the call");
    return reserve(scratch, layout.totalBytes);
  }

  /// Does all of a launch that can fail.
  Status prepare(const Call &call, size_t launch,
                 const WorkspaceLayout &layout) {
    Dispatch &dispatch = dispatches[launch];
    VkBuffer workspaces =
        scratch ? VulkanBuffer::getHandle(*scratch) : VK_NULL_HANDLE;
    Status status = dispatch.encode(vulkan, call, call.variant.launches[launch],
                                    workspaces, layout);
    if (!status || dispatch.isEmpty())
      return status;
    if (size_t bytes = dispatch.getSpilledWords().size_bytes(); bytes != 0) {
      if (status = reserve(spilled, kMaxSpilledBytes); !status)
        return status;
      dispatch.bindings.push_back(
          {VulkanBuffer::getHandle(*spilled), 0, bytes});
    }

    auto count = static_cast<uint32_t>(dispatch.bindings.size());
    auto set =
        recording->allocateSet(getPipeline(call, launch).setLayout, count);
    if (!set)
      return set.error();
    dispatch.set = *set;
    writes.clear();
    for (uint32_t binding = 0; binding < count; ++binding)
      writes.push_back({.sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                        .dstSet = *set,
                        .dstBinding = binding,
                        .descriptorCount = 1,
                        .descriptorType = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
                        .pBufferInfo = &dispatch.bindings[binding]});
    vk.vkUpdateDescriptorSets(vulkan.handle, count, writes.data(), 0, nullptr);
    return {};
  }

  static const Pipeline &getPipeline(const Call &call, size_t launch) {
    return static_cast<const VulkanCode &>(*call.code).getPipeline(launch);
  }

  void recordDispatch(const Pipeline &pipeline, const Dispatch &dispatch) {
    if (std::span<const uint32_t> words = dispatch.getSpilledWords();
        !words.empty())
      vk.vkCmdUpdateBuffer(recording->next(), VulkanBuffer::getHandle(*spilled),
                           0, words.size_bytes(), words.data());
    VkCommandBuffer commands = recording->next();
    vk.vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE,
                         pipeline.handle);
    vk.vkCmdBindDescriptorSets(commands, VK_PIPELINE_BIND_POINT_COMPUTE,
                               pipeline.layout, 0, 1, &dispatch.set, 0,
                               nullptr);
    vk.vkCmdPushConstants(
        commands, pipeline.layout, VK_SHADER_STAGE_COMPUTE_BIT, 0,
        kPushConstantWords * sizeof(uint32_t), dispatch.words.data());
    vk.vkCmdDispatch(commands, dispatch.grid[0], dispatch.grid[1],
                     dispatch.grid[2]);
  }

  Status record(const Call &call) override {
    Result<WorkspaceLayout> layout = call.layOutWorkspaces();
    if (!layout)
      return layout.error();
    size_t launches = call.variant.launches.size();
    std::scoped_lock lock(mutex);
    dispatches.resize(std::max(dispatches.size(), launches));
    Status status = beginRecording();
    if (status)
      status = reserveWorkspaces(call, *layout);
    for (size_t launch = 0; status && launch < launches; ++launch)
      status = prepare(call, launch, *layout);
    if (!status)
      return status;

    recording->retain(call.code);
    for (const CallArgument &argument : call.inputs.arguments)
      if (const auto *array = std::get_if<Array>(&argument);
          array && !array->isEmpty())
        recording->retain(
            static_cast<const Buffer *>(array->buffer)->shared_from_this());
    for (unsigned index = 0; index < call.variant.workspaces.size(); ++index)
      if (call.variant.workspaces[index].zeroed)
        vk.vkCmdFillBuffer(recording->next(), VulkanBuffer::getHandle(*scratch),
                           layout->offsets[index], layout->getSize(index), 0);
    for (size_t launch = 0; launch < launches; ++launch)
      if (!dispatches[launch].isEmpty())
        recordDispatch(getPipeline(call, launch), dispatches[launch]);
    if (!layout->hasLogs)
      return {};
    if (status = drain(); !status)
      return status;
    return call.reportLogs(*layout,
                           [&](uint64_t offset, void *data, size_t bytes) {
                             return scratch->read(offset, data, bytes);
                           });
  }

  VulkanDevice &vulkan;
  const VulkanDriver &vk;
  std::mutex mutex;
  std::unique_ptr<Batch> recording;
  /// Oldest first.
  std::deque<std::unique_ptr<Batch>> running;
  std::vector<std::unique_ptr<Batch>> idle;
  std::shared_ptr<Buffer> scratch;
  std::shared_ptr<Buffer> spilled;
  std::vector<Dispatch> dispatches;
  std::vector<VkWriteDescriptorSet> writes;
  VkQueryPool timestamps = VK_NULL_HANDLE;
  /// Stands in for timestamps on a device that has none.
  Clock::time_point hostStart;
  bool timing = false;
};

} // namespace

Result<std::unique_ptr<Queue>> VulkanDevice::createQueue() {
  return {std::make_unique<VulkanQueue>(share())};
}

} // namespace weft::runtime
