// Launches on a CUDA stream. A call of one launch keeps all its state on the
// stack, so it allocates nothing, and takes no lock unless it has watched
// arrays or counters.

#include "Bundle/Interruption.h"
#include "Runtime/Cuda/CaptureTail.h"
#include "Runtime/Cuda/Graphs.h"
#include "Runtime/Cuda/LaunchEncoder.h"

#include <algorithm>
#include <thread>

namespace weft::runtime {
namespace {

class CudaQueue final : public Queue {
public:
  CudaQueue(const std::shared_ptr<CudaDevice> &device, cu::Handle stream,
            bool ownsStream)
      : Queue(device), cuda(*device), driver(device->driver), stream(stream),
        ownsStream(ownsStream), tail(driver, stream),
        graphs(*device, stream, ownsStream) {}

  ~CudaQueue() override {
    if (!ownsStream && !events[0])
      return;
    SetupScope scope(cuda);
    for (cu::Handle event : events)
      if (event)
        driver.eventDestroy(event);
    if (ownsStream)
      cuda.destroyStream(stream);
  }

  Status submit() override { return {}; }

  Status wait() override {
    if (Status status = pollUntilIdle(); !status)
      return status;
    SetupScope scope(cuda);
    return driver.check(driver.streamSynchronize(stream),
                        "running the launches");
  }

  Status follow(Queue &earlier) override {
    if (isCapturing() || earlier.isCapturing())
      return {};
    SetupScope scope(cuda);
    cu::Handle event = nullptr;
    int code = driver.eventCreate(&event, cu::kEventDisableTiming);
    if (code == 0) {
      code =
          driver.eventRecord(event, static_cast<CudaQueue &>(earlier).stream);
      if (code == 0)
        code = driver.streamWaitEvent(stream, event, 0);
      // The driver keeps it for as long as the wait needs it.
      driver.eventDestroy(event);
    }
    return driver.check(code, "ordering two streams");
  }

  bool isCapturing() const override {
    CurrentContext current(cuda);
    // The query fails only on a stream that would disturb a capture.
    int status = 0;
    return driver.streamIsCapturing(stream, &status) != 0 || status != 0;
  }

  Status startTimer() override {
    std::scoped_lock lock(timerMutex);
    CurrentContext current(cuda);
    int code = 0;
    for (cu::Handle &event : events)
      if (code == 0 && !event)
        code = driver.eventCreate(&event, 0);
    return driver.check(code != 0 ? code
                                  : driver.eventRecord(events[0], stream),
                        "starting a timer");
  }

  Result<double> stopTimer() override {
    std::scoped_lock lock(timerMutex);
    if (!events[1])
      return makeError("the timer was not started");
    SetupScope scope(cuda);
    float milliseconds = 0;
    int code = driver.eventRecord(events[1], stream);
    if (code == 0)
      code = driver.eventSynchronize(events[1]);
    if (code == 0)
      code = driver.eventElapsedTime(&milliseconds, events[0], events[1]);
    if (Status status = driver.check(code, "running the timed launches");
        !status)
      return status.error();
    return milliseconds * 1e-3;
  }

private:
  Result<bool> replay(const Call &call) override {
    // The caller's own graph takes the launches one by one.
    return isCapturing() ? false : graphs.replay(call);
  }

  Result<bool> recordGraph(const Call &call, const WorkspaceLayout &layout) {
    if (call.variant.launches.size() < 2 || layout.hasLogs() || isCapturing())
      return false;
    return graphs.record(call, layout.isUnused() ? 0 : layout.getTotalBytes(),
                         [&](cu::Handle capturing, cu::Address workspaces) {
                           return run(call, layout, workspaces, capturing);
                         });
  }

  Status record(const Call &call) override {
    Result<WorkspaceLayout> layout = call.layOutWorkspaces();
    if (!layout)
      return layout.error();
    CurrentContext current(cuda);
    if (Result<bool> isDone = recordGraph(call, *layout); !isDone || *isDone)
      return isDone ? Status() : isDone.error();
    if (layout->isUnused())
      return run(call, *layout, 0, stream);
    if (layout->hasLogs() && isCapturing())
      return call.refuse(
          "it prints or asserts on the device, so a call waits for it, which "
          "is impossible while a CUDA graph is captured; remove its prints and "
          "assertions, or call it outside the capture");
    if (call.scratch) {
      Result<uint64_t> address =
          call.scratch->allocate(layout->getTotalBytes());
      return address ? run(call, *layout, *address, stream) : address.error();
    }

    // Stream-ordered memory is private to this call, and a graph captures it.
    SetupScope scope(cuda);
    Result<cu::Handle> pool = cuda.getPool();
    if (!pool)
      return pool.error();
    cu::Address address = 0;
    int code = driver.memAllocFromPoolAsync(&address, layout->getTotalBytes(),
                                            *pool, stream);
    if (code != 0) {
      // The pool has taken all that was free, and would keep it from others.
      driver.memPoolTrimTo(*pool, 0);
      return driver.check(code, "allocating ", layout->getTotalBytes(),
                          " bytes of workspace");
    }
    Status status = run(call, *layout, address, stream);
    code = driver.memFreeAsync(address, stream);
    return status ? driver.check(code, "freeing a workspace") : status;
  }

  /// The driver's own wait can't be interrupted. Like it, this spins at first.
  Status pollUntilIdle() {
    if (!hasInterruptionCheck())
      return {};
    using Clock = std::chrono::steady_clock;
    Clock::time_point spinsUntil = Clock::now() + kInterruptionInterval;
    while (true) {
      if (SetupScope scope(cuda);
          driver.streamQuery(stream) != cu::kErrorNotReady)
        return {};
      if (Clock::now() < spinsUntil)
        continue;
      if (Status status = checkInterruption(); !status)
        return status;
      std::this_thread::sleep_for(std::chrono::microseconds(100));
    }
  }

  /// In a graph the overlap is data on an edge, which came with CUDA 12.3 and
  /// joins only two kernels. Code that waits for the launch before it is right
  /// without the overlap too.
  bool canStartEarly(bool followsMemoryWork, cu::Handle target) const {
    return (!followsMemoryWork && cuda.driverVersion >= 12030) ||
           (target == stream && !isCapturing());
  }

  Status copyToHost(void *data, cu::Address address, size_t bytes) {
    if (Status status = pollUntilIdle(); !status)
      return status;
    SetupScope scope(cuda);
    int code = driver.memcpyDtoHAsync(data, address, bytes, stream);
    return driver.check(code != 0 ? code : driver.streamSynchronize(stream),
                        "running the launches");
  }

  /// `target` is the queue's stream, or one that captures a graph for it.
  Status run(const Call &call, const WorkspaceLayout &layout,
             cu::Address workspaces, cu::Handle target) {
    const std::vector<Launch> &launches = call.variant.launches;
    bool hasCounters =
        workspaces != 0 &&
        std::ranges::any_of(call.variant.workspaces, &Workspace::isLeftZeroed);
    LaunchEncoder encoder(cuda, call, layout, workspaces,
                          hasCounters ? cuda.counters.findBlock(target) : 0);
    // Any refusal comes before anything starts, and leaves launch 0 encoded.
    for (size_t index = launches.size(); index-- > 0;) {
      if (Status status = encoder.encode(launches[index]); !status)
        return status;
      if (encoder.hasBlocks())
        if (Result<VariantCode::Part> code = call.findCode(index); !code)
          return code.error();
    }

    bool isOwnGraph = target != stream;
    bool followsMemoryWork = isOwnGraph || (workspaces != 0 && !call.scratch);
    for (unsigned index = 0; index < call.variant.workspaces.size(); ++index) {
      if (!encoder.needsClearing(index))
        continue;
      followsMemoryWork = true;
      if (int code = driver.memsetAsync(workspaces + layout.getOffset(index), 0,
                                        layout.getSize(index), target);
          code != 0)
        return driver.describe(code, "clearing a workspace");
    }

    // Only the first launch can overlap the work of others.
    bool isWatched = !call.watched.empty() && !isOwnGraph;
    bool hasStarted = false;
    for (size_t index = 0; index < launches.size(); ++index) {
      const Launch &launch = launches[index];
      Status status = index == 0 ? Status() : encoder.encode(launch);
      if (!status)
        return status;
      if (!encoder.hasBlocks())
        continue;
      bool early = launch.startsEarly &&
                   canStartEarly(followsMemoryWork && !hasStarted, target) &&
                   (!isWatched || hasStarted || tail.mayOverlap(call));
      auto [code, number] = *call.findCode(index);
      cu::Handle function =
          static_cast<const CudaCode *>(code)->getFunction(number);
      // A call's first launch often follows one like it, which it could no
      // longer overlap if each took most of an SM.
      using Timing = LaunchEncoder::Timing;
      Timing timing = !early       ? Timing::Late
                      : hasStarted ? Timing::EarlyAndApart
                                   : Timing::Early;
      if (status = encoder.start(launch, function, target, timing); !status)
        return status;
      hasStarted = true;
    }
    if (isWatched && hasStarted)
      tail.note(call);
    if (!layout.hasLogs())
      return {};
    return call.reportLogs(
        layout, [&](uint64_t offset, void *data, size_t bytes) {
          return copyToHost(data, workspaces + offset, bytes);
        });
  }

  CudaDevice &cuda;
  const CudaDriver &driver;
  cu::Handle stream;
  bool ownsStream;
  CaptureTail tail;
  Graphs graphs;
  std::mutex timerMutex;
  std::array<cu::Handle, 2> events = {};
};

} // namespace

Result<std::unique_ptr<Queue>> CudaDevice::createQueue() {
  SetupScope scope(*this);
  cu::Handle stream = nullptr;
  if (int code = driver.streamCreate(&stream, cu::kStreamNonBlocking);
      code != 0)
    return driver.describe(code, "making a stream");
  std::scoped_lock lock(streamsMutex);
  ownStreams.push_back(stream);
  return {std::make_unique<CudaQueue>(share(), stream, /*ownsStream=*/true)};
}

void CudaDevice::waitForOwnStreams() {
  std::scoped_lock lock(streamsMutex);
  for (cu::Handle stream : ownStreams)
    driver.streamSynchronize(stream);
}

void CudaDevice::destroyStream(cu::Handle stream) {
  driver.streamSynchronize(stream);
  std::scoped_lock lock(streamsMutex);
  std::erase(ownStreams, stream);
  driver.streamDestroy(stream);
}

Result<std::unique_ptr<Queue>> CudaDevice::adoptCudaStream(void *stream) {
  return {std::make_unique<CudaQueue>(share(), stream, /*ownsStream=*/false)};
}

} // namespace weft::runtime
