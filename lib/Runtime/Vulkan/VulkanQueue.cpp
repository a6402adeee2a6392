// Records calls into batches, and recycles the batches that have ended.

#include "Bundle/Interruption.h"
#include "Runtime/Recordings.h"
#include "Runtime/Vulkan/Batch.h"
#include "Runtime/Vulkan/DescriptorSets.h"
#include "Runtime/Vulkan/Dispatch.h"
#include "Runtime/Vulkan/LoopWatch.h"
#include "Runtime/Vulkan/Memory.h"
#include "Runtime/Vulkan/Pipeline.h"
#include "Runtime/Vulkan/Trace.h"

#include <chrono>
#include <cstring>
#include <deque>

namespace weft::runtime {
namespace {

using Clock = std::chrono::steady_clock;

/// Bounds the memory of a caller who never waits.
constexpr size_t kMaxRunningBatches = 8;
/// With this many unfinished, the device has work until the next call comes.
constexpr size_t kBusyBatches = 2;
/// Launches wait for company until they have this share of a submission's work.
constexpr uint64_t kHeldShare = 32;
/// Bounds the cost of a launch whose work is far overestimated.
constexpr uint64_t kMaxGridParts = 256;
/// Fewer blocks would leave cores idle, and take no less time.
constexpr uint64_t kMinBlocksInPart = 16;
/// Bounds the states of the blocks that one dispatch may suspend.
constexpr uint64_t kMaxStateBytes = uint64_t{16} << 20;

/// The commands of one call, which are submitted each time that it comes. It
/// keeps none of the call's buffers alive, and is never found again once one is
/// gone.
struct Recording {
  explicit Recording(VulkanDevice &device)
      : sets(device), batch(device, /*isReusable=*/true) {}

  DescriptorSets sets;
  Batch batch;
};

uint64_t identifyBuffer(const Array &array) {
  return array.isEmpty() ? 0
                         : VulkanBuffer::getRange(
                               *static_cast<const Buffer *>(array.buffer), 0, 0)
                               .id;
}

class VulkanQueue final : public Queue {
public:
  explicit VulkanQueue(const std::shared_ptr<VulkanDevice> &device)
      : Queue(device), vulkan(*device), vk(device->vk), sets(*device),
        recordings(identifyBuffer) {}

  ~VulkanQueue() override {
    // Nobody is left to hear of a failure.
    (void)submitRecorded();
    recording.reset();
    running.clear();
    vk.vkDestroyQueryPool(vulkan.handle, timestamps, nullptr);
  }

  Status submit() override {
    std::scoped_lock lock(mutex);
    return submitRecorded();
  }

  Status submitUnlessBusy() override {
    std::scoped_lock lock(mutex);
    bool isBusy = running.size() >= kBusyBatches &&
                  !running[running.size() - kBusyBatches]->hasEnded();
    // A replayed call counts no work, and may be long.
    uint64_t work = recording ? recording->getWork() : 0;
    bool isShort =
        work != 0 && work < vulkan.getAbilities().maxSubmittedWork / kHeldShare;
    return isBusy && isShort ? Status() : submitRecorded();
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
          vulkan.check(vk.vkGetQueryPoolResults(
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
    recording->recordAlone([&](VkCommandBuffer commands) {
      vk.vkCmdResetQueryPool(commands, timestamps, query, 1);
      vk.vkCmdWriteTimestamp(commands, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT,
                             timestamps, query);
    });
    return {};
  }

  Status finishOldest() {
    while (hasInterruptionCheck() &&
           !running.front()->endsWithin(kInterruptionInterval))
      if (Status status = checkInterruption(); !status || running.empty())
        return status;
    std::unique_ptr<Batch> batch = std::move(running.front());
    running.pop_front();
    Status status = batch->finish();
    if (!status)
      return status;
    sets.release(batch->getSerial());
    idle.push_back(std::move(batch));
    return {};
  }

  Status beginRecording() {
    if (Status status = vulkan.checkNotLost(); !status)
      return status;
    if (recording && recording->isFull())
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
    Status status = batch->begin(++lastSerial);
    if (status)
      recording = std::move(batch);
    return status;
  }

  Status submitRecorded() {
    std::unique_ptr<Batch> batch = std::move(recording);
    if (!batch)
      return vulkan.checkNotLost();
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
    return status ? loopWatch.check() : status;
  }

  /// Makes `buffer` hold `bytes`. Every call on this queue uses the same one,
  /// and waits for those before it as on any other memory.
  Status reserve(std::shared_ptr<Buffer> &buffer, uint64_t bytes,
                 Memory kind = Memory::Device) {
    if (bytes > (buffer ? buffer->getSize() : 0)) {
      auto larger = vulkan.allocate(bytes, kind);
      if (!larger)
        return larger.error();
      buffer = std::move(*larger);
      recordings.dropRecordings();
    }
    if (bytes != 0)
      recording->retain(buffer);
    return {};
  }

  /// Does all of a launch that can refuse it.
  Status prepare(const Call &call, size_t launch,
                 const WorkspaceLayout &layout) {
    Dispatch &dispatch = dispatches[launch];
    Status status = dispatch.encode(
        vulkan, call, call.variant.launches[launch],
        scratch ? VulkanBuffer::getRange(*scratch, 0, 0) : BufferRange(),
        layout);
    if (!status || dispatch.isEmpty())
      return status;
    Result<VariantCode::Part> code = call.findCode(launch);
    if (!code)
      return code.error();
    const Pipeline &pipeline =
        static_cast<const VulkanCode *>(code->code)->getPipeline(code->launch);
    // `bind` fills this in.
    if (!dispatch.getSpilledWords().empty()) {
      dispatch.spilledBinding = dispatch.bindings.size();
      dispatch.bindings.emplace_back();
    }
    if (call.variant.launches[launch].stateBytes != 0) {
      if (status = reserve(states, sizeof(ResumeHeader) + kMaxStateBytes,
                           Memory::Mappable);
          !status)
        return status;
      dispatch.bindings.push_back(
          VulkanBuffer::getRange(*states, 0, states->getSize()));
      if (call.variant.launches[launch].stateBytes > kMaxStateBytes)
        return call.refuse("a block's state is past the limit of ",
                           kMaxStateBytes, " bytes; use smaller tiles");
    }
    if (uint32_t mark = pipeline.mark; mark != 0) {
      auto binding = loopWatch.watch(vulkan, mark, call.signature.name);
      if (!binding)
        return binding.error();
      dispatch.bindings.push_back(*binding);
    }
    dispatch.describe(pipeline);
    return {};
  }

  /// Gives the dispatch what it needs of the batch that it will be in.
  static Status bind(Dispatch &dispatch, Batch &batch, DescriptorSets &sets) {
    if (std::span<const uint32_t> words = dispatch.getSpilledWords();
        !words.empty()) {
      Result<BufferRange> stored = batch.store(words);
      if (!stored)
        return stored.error();
      dispatch.bindings[dispatch.spilledBinding] = *stored;
    }
    auto set = sets.get(dispatch.bindings, batch.getSerial());
    if (!set)
      return set.error();
    dispatch.set = *set;
    return {};
  }

  /// Does all that can fail before `planned` are recorded.
  Status bindAll(std::span<Dispatch> planned, Batch &batch,
                 DescriptorSets &ownSets) const {
    for (Dispatch &dispatch : planned)
      if (!dispatch.isEmpty())
        if (Status status = bind(dispatch, batch, ownSets); !status)
          return status;
    return batch.reserveCuts(countCuts(planned, batch));
  }

  /// The axis along which a long launch is divided.
  static size_t getLongestAxis(const Grid &grid) {
    return std::ranges::max_element(grid) - grid.begin();
  }

  /// The parts of a launch, each of which fits a submission if any can.
  uint64_t countParts(const Dispatch &dispatch) const {
    if (!vulkan.canSplitGrids())
      return 1;
    uint64_t limit = vulkan.getAbilities().maxSubmittedWork;
    uint64_t most = std::clamp<uint64_t>(
        std::ranges::max(dispatch.grid) / kMinBlocksInPart, 1, kMaxGridParts);
    return std::min((dispatch.work + limit - 1) / limit, most);
  }

  /// Whether `work` more would make a submission too long that has `recorded`.
  bool needsCut(uint64_t recorded, uint64_t work) const {
    return recorded != 0 &&
           recorded + work > vulkan.getAbilities().maxSubmittedWork;
  }

  /// The submissions that `recordDispatch` will add for these.
  size_t countCuts(std::span<const Dispatch> planned,
                   const Batch &batch) const {
    size_t cuts = 0;
    uint64_t recorded = batch.getWork();
    for (const Dispatch &dispatch : planned) {
      uint64_t parts = dispatch.isEmpty() ? 0 : countParts(dispatch);
      for (uint64_t part = 0; part < parts; ++part) {
        if (needsCut(recorded, dispatch.work / parts)) {
          ++cuts;
          recorded = 0;
        }
        recorded += dispatch.work / parts;
      }
    }
    return cuts;
  }

  void recordDispatch(const Dispatch &dispatch, Batch &batch) {
    const Pipeline &pipeline = *dispatch.pipeline;
    uint64_t parts = countParts(dispatch);
    size_t axis = getLongestAxis(dispatch.grid);
    for (uint64_t part = 0; part < parts; ++part) {
      if (needsCut(batch.getWork(), dispatch.work / parts))
        batch.cut();
      batch.addWork(dispatch.work / parts);
      VkCommandBuffer commands = batch.orderDispatch(dispatch.accesses);
      vk.vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE,
                           pipeline.handle);
      vk.vkCmdBindDescriptorSets(commands, VK_PIPELINE_BIND_POINT_COMPUTE,
                                 pipeline.layout, 0, 1, &dispatch.set, 0,
                                 nullptr);
      vk.vkCmdPushConstants(
          commands, pipeline.layout, VK_SHADER_STAGE_COMPUTE_BIT, 0,
          kPushConstantWords * sizeof(uint32_t), dispatch.words.data());
      Grid base = {};
      Grid count = dispatch.grid;
      base[axis] = count[axis] * part / parts;
      count[axis] = count[axis] * (part + 1) / parts - base[axis];
      if (parts == 1)
        vk.vkCmdDispatch(commands, count[0], count[1], count[2]);
      else
        vk.vkCmdDispatchBase(commands, base[0], base[1], base[2], count[0],
                             count[1], count[2]);
    }
  }

  void clearWorkspaces(const Call &call, const WorkspaceLayout &layout,
                       Batch &batch) {
    std::span<const Workspace> workspaces = call.variant.workspaces;
    if (layout.isUnused() ||
        std::ranges::none_of(workspaces, &Workspace::zeroed))
      return;
    batch.recordAlone([&](VkCommandBuffer commands) {
      for (unsigned index = 0; index < workspaces.size(); ++index)
        if (workspaces[index].zeroed)
          vk.vkCmdFillBuffer(commands,
                             VulkanBuffer::getRange(*scratch, 0, 0).buffer,
                             layout.getOffset(index), layout.getSize(index), 0);
    });
  }

  void retain(const Call &call) {
    recording->retain(call.code);
    recording->retain(call.constants);
    for (const CallArgument &argument : call.getOwnArguments())
      if (const auto *array = std::get_if<Array>(&argument);
          array && !array->isEmpty())
        recording->retain(
            static_cast<const Buffer *>(array->buffer)->shared_from_this());
  }

  /// Runs a dispatch in a batch of its own, and waits.
  Status runAlone(const Call &call, size_t launch) {
    Status status = checkInterruption();
    if (status)
      status = beginRecording();
    if (status)
      status = bindAll({&dispatches[launch], 1}, *recording, sets);
    if (!status)
      return status;
    // An interruption may end the wait before the dispatch.
    retain(call);
    recording->retain(scratch);
    recordDispatch(dispatches[launch], *recording);
    return drain();
  }

  /// Runs a launch whose blocks may suspend themselves, as `ResumeHeader` says.
  Status runResumable(const Call &call, size_t launch) {
    uint64_t stateBytes = call.variant.launches[launch].stateBytes;
    auto *header = static_cast<ResumeHeader *>(states->getMapping());
    Grid whole = dispatches[launch].grid;
    uint64_t rows = uint64_t{whole[1]} * whole[2];
    for (uint64_t row = 0; row < rows; ++row)
      for (uint32_t first = 0, blocks = 0; first < whole[0]; first += blocks) {
        blocks =
            std::min<uint64_t>(whole[0] - first, kMaxStateBytes / stateBytes);
        dispatches[launch].grid = {blocks, 1, 1};
        header->origin = {first, static_cast<uint32_t>(row % whole[1]),
                          static_cast<uint32_t>(row / whole[1])};
        std::memset(static_cast<void *>(header + 1), 0, blocks * stateBytes);
        do {
          header->isSuspended = 0;
          if (Status status = runAlone(call, launch); !status)
            return status;
        } while (header->isSuspended != 0);
      }
    return {};
  }

  bool maySuspend(const Call &call) const {
    for (size_t launch = 0; launch < call.variant.launches.size(); ++launch)
      if (call.variant.launches[launch].stateBytes != 0 &&
          !dispatches[launch].isEmpty())
        return true;
    return false;
  }

  Status recordLaunches(const Call &call) {
    std::span<const Launch> launches = call.variant.launches;
    isResuming = maySuspend(call);
    // An interrupted call may still be using the states.
    Status status = isResuming ? drain() : Status();
    for (size_t launch = 0; status && launch < launches.size(); ++launch) {
      if (dispatches[launch].isEmpty())
        continue;
      if (!isResuming)
        recordDispatch(dispatches[launch], *recording);
      else
        status = launches[launch].stateBytes != 0 ? runResumable(call, launch)
                                                  : runAlone(call, launch);
    }
    isResuming = false;
    return status;
  }

  /// Null if the driver can't make one, as for lack of memory.
  std::shared_ptr<Recording> makeRecording(const Call &call,
                                           const WorkspaceLayout &layout,
                                           std::span<Dispatch> planned) {
    auto made = std::make_shared<Recording>(vulkan);
    if (!made->batch.begin(/*serial=*/1) ||
        !bindAll(planned, made->batch, made->sets))
      return nullptr;
    made->batch.retain(call.code);
    made->batch.retain(scratch);
    clearWorkspaces(call, layout, made->batch);
    for (const Dispatch &dispatch : planned)
      if (!dispatch.isEmpty())
        recordDispatch(dispatch, made->batch);
    return made->batch.close() ? made : nullptr;
  }

  Status start(const std::shared_ptr<Recording> &made, const Call &call) {
    Status status = submitRecorded();
    if (status)
      status = beginRecording();
    if (!status)
      return status;
    recording->startWith({made, &made->batch});
    retain(call);
    return {};
  }

  Result<bool> replay(const Call &call) override {
    std::scoped_lock lock(mutex);
    std::shared_ptr<Recording> made = recordings.note(call);
    if (!made || isResuming)
      return false;
    if (Status status = start(made, call); !status)
      return status.error();
    return true;
  }

  Status record(const Call &call) override {
    Result<WorkspaceLayout> layout = call.layOutWorkspaces();
    if (!layout)
      return layout.error();
    size_t launches = call.variant.launches.size();
    std::scoped_lock lock(mutex);
    if (isResuming)
      return call.refuse("a signal handler can't launch on a queue that is "
                         "in the middle of a long kernel");
    dispatches.resize(std::max(dispatches.size(), launches));
    Status status = beginRecording();
    if (status)
      status = reserve(scratch, layout->getTotalBytes());
    for (size_t launch = 0; status && launch < launches; ++launch)
      status = prepare(call, launch, *layout);
    if (!status)
      return status;

    std::span planned = std::span(dispatches).first(launches);
    if (launches > 1 && !layout->hasLogs() && !maySuspend(call))
      if (std::shared_ptr<Recording> *room = recordings.findRoom(call)) {
        if (auto made = *room = makeRecording(call, *layout, planned))
          return start(made, call);
      }
    if (status = bindAll(planned, *recording, sets); !status)
      return status;
    retain(call);
    clearWorkspaces(call, *layout, *recording);
    if (status = recordLaunches(call); !status || !layout->hasLogs())
      return status;
    if (status = drain(); !status)
      return status;
    return call.reportLogs(*layout,
                           [&](uint64_t offset, void *data, size_t bytes) {
                             return scratch->read(offset, data, bytes);
                           });
  }

  VulkanDevice &vulkan;
  const VulkanDriver &vk;
  /// A signal handler that runs during a wait may use the queue.
  std::recursive_mutex mutex;
  DescriptorSets sets;
  Recordings<Recording> recordings;
  uint64_t lastSerial = 0;
  std::unique_ptr<Batch> recording;
  /// Oldest first.
  std::deque<std::unique_ptr<Batch>> running;
  std::vector<std::unique_ptr<Batch>> idle;
  std::shared_ptr<Buffer> scratch;
  std::shared_ptr<Buffer> states;
  /// A call is between its dispatches.
  bool isResuming = false;
  LoopWatch loopWatch;
  std::vector<Dispatch> dispatches;
  VkQueryPool timestamps = VK_NULL_HANDLE;
  /// Stands in for timestamps on a device that has none.
  Clock::time_point hostStart;
  bool timing = false;
};

} // namespace

Result<std::unique_ptr<Queue>> VulkanDevice::createQueue() {
  if (!traceFolder.empty())
    return createTraceQueue(share(), traceFolder);
  return {std::make_unique<VulkanQueue>(share())};
}

} // namespace weft::runtime
