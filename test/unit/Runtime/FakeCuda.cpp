#include "FakeCuda.h"

#include <bit>
#include <cstring>
#include <gtest/gtest.h>
#include <span>

namespace weft::test {
namespace {

namespace cu = runtime::cu;

FakeCuda *fake = nullptr;

int inContext() {
  std::scoped_lock lock(fake->mutex);
  EXPECT_TRUE(
      !fake->contexts.empty() &&
      fake->live.contains(reinterpret_cast<uint64_t>(fake->contexts.back())));
  return 0;
}

int outsideCapture() {
  EXPECT_TRUE(!fake->capturing || fake->captureMode == cu::kCaptureModeRelaxed);
  return inContext();
}

int note(std::string entry) {
  std::scoped_lock lock(fake->mutex);
  fake->log.push_back(std::move(entry));
  return inContext();
}

template <typename Handle>
int make(Handle *handle) {
  std::scoped_lock lock(fake->mutex);
  if (fake->outOfMemory)
    return cu::kErrorOutOfMemory;
  fake->live.insert(fake->nextHandle += 0x10000);
  std::memcpy(static_cast<void *>(handle), &fake->nextHandle, sizeof(uint64_t));
  return 0;
}

template <typename Handle>
int release(Handle handle) {
  std::scoped_lock lock(fake->mutex);
  EXPECT_EQ(fake->live.erase(std::bit_cast<uint64_t>(handle)), 1U);
  return 0;
}

template <typename Handle>
int releaseIdle(Handle handle) {
  std::scoped_lock lock(fake->mutex);
  EXPECT_TRUE(fake->busyStreams.empty());
  return release(handle);
}

bool isCapturing(cu::Handle stream) {
  return fake->capturing || (stream && stream == fake->recordingStream);
}

template <typename T>
int give(T *out, T value) {
  *out = value;
  return 0;
}

void fakeDevices(runtime::CudaDriver &driver) {
  driver.getErrorName = [](int, const char **name) {
    return give(name, "CUDA_ERROR_FAKE");
  };
  driver.getErrorString = [](int, const char **text) {
    return give(text, "a fake error");
  };
  driver.driverGetVersion = [](int *version) {
    return give(version, fake->driverVersion);
  };
  driver.streamIsCapturing = [](cu::Handle stream, int *status) {
    return inContext() + give(status, isCapturing(stream) ? 1 : 0);
  };
  driver.deviceGetCount = [](int *count) {
    return give(count, fake->deviceCount);
  };
  driver.deviceGet = [](int *device, int ordinal) {
    return give(device, ordinal);
  };
  driver.deviceGetName = [](char *name, int, int) { return give(name, 'G'); };
  driver.deviceGetAttribute = [](int *value, int attribute, int) {
    if (attribute == cu::kAttributeCapabilityMajor)
      return give(value, fake->computeCapability / 10);
    if (attribute == cu::kAttributeCapabilityMinor)
      return give(value, fake->computeCapability % 10);
    return give(value,
                attribute == cu::kAttributeSmCount ? 132 : fake->sharedBytes);
  };
  driver.primaryCtxRetain = [](cu::Handle *context, int) {
    int status = make(context);
    fake->retained.push_back(*context);
    return status;
  };
  driver.primaryCtxRelease = [](int) {
    cu::Handle context = fake->retained.back();
    fake->retained.pop_back();
    return release(context);
  };
  driver.ctxGetCurrent = [](cu::Handle *context) {
    return give(context,
                fake->contexts.empty() ? nullptr : fake->contexts.back());
  };
  driver.ctxPushCurrent = [](cu::Handle context) {
    fake->contexts.push_back(context);
    return 0;
  };
  driver.ctxPopCurrent = [](cu::Handle *) {
    fake->contexts.pop_back();
    return 0;
  };
  driver.ctxGetDevice = [](int *device) {
    return inContext() + give(device, fake->currentDevice);
  };
  driver.exchangeCaptureMode = [](int *mode) {
    return give(mode, std::exchange(fake->captureMode, *mode));
  };
  driver.streamCreate = [](cu::Handle *stream, unsigned) {
    return outsideCapture() + make(stream);
  };
  driver.streamDestroy = release;
  driver.streamSynchronize = [](cu::Handle stream) {
    std::scoped_lock lock(fake->mutex);
    fake->busyStreams.erase(stream);
    return outsideCapture();
  };
}

std::string name(cu::Handle stream) {
  return std::to_string(reinterpret_cast<uintptr_t>(stream));
}

void fakeOrdering(runtime::CudaDriver &driver) {
  driver.streamQuery = [](cu::Handle) {
    return outsideCapture() + (fake->hangs ? cu::kErrorNotReady : 0);
  };
  driver.streamGetCaptureInfo = [](cu::Handle stream, int *status,
                                   uint64_t *capture, cu::Handle *,
                                   const cu::Handle **nodes, size_t *count) {
    static_assert(sizeof fake->capturedNodes == sizeof(cu::Handle));
    *status = isCapturing(stream) ? cu::kCaptureActive : 0;
    *capture = fake->capture;
    if (nodes) {
      *nodes = reinterpret_cast<const cu::Handle *>(&fake->capturedNodes);
      *count = fake->capturedNodes == 0 ? 0 : 1;
    }
    return inContext();
  };
  driver.streamGetId = [](cu::Handle stream, uint64_t *number) {
    return outsideCapture() + give(number, std::bit_cast<uint64_t>(stream));
  };
  driver.userObjectCreate = [](cu::Handle *, void *data,
                               cu::HostFunction destroy, unsigned, unsigned) {
    std::scoped_lock lock(fake->mutex);
    fake->heldByGraphs.emplace_back(data, destroy);
    return inContext();
  };
  driver.graphRetainUserObject = [](cu::Handle, cu::Handle, unsigned,
                                    unsigned) { return 0; };
  driver.eventCreate = [](cu::Handle *event, unsigned) { return make(event); };
  driver.eventDestroy = [](cu::Handle event) {
    std::scoped_lock lock(fake->mutex);
    fake->events.erase(event);
    return release(event);
  };
  driver.eventRecord = [](cu::Handle event, cu::Handle stream) {
    std::scoped_lock lock(fake->mutex);
    fake->events[event] = stream;
    return inContext();
  };
  driver.streamWaitEvent = [](cu::Handle stream, cu::Handle event, unsigned) {
    std::scoped_lock lock(fake->mutex);
    auto earlier = fake->events.find(event);
    if (earlier == fake->events.end() || earlier->second == stream)
      return inContext();
    return note(name(stream) + " follows " + name(earlier->second));
  };
}

void fakeGraphs(runtime::CudaDriver &driver) {
  driver.streamBeginCapture = [](cu::Handle stream, int) {
    EXPECT_EQ(std::exchange(fake->recordingStream, stream), nullptr);
    ++fake->capture;
    return note("capture");
  };
  driver.streamEndCapture = [](cu::Handle stream, cu::Handle *graph) {
    EXPECT_EQ(std::exchange(fake->recordingStream, nullptr), stream);
    return make(graph);
  };
  driver.graphInstantiate = [](cu::Handle *executable, cu::Handle, uint64_t) {
    return inContext() + make(executable);
  };
  driver.graphDestroy = release;
  driver.graphExecDestroy = release;
  driver.graphLaunch = [](cu::Handle executable, cu::Handle stream) {
    std::scoped_lock lock(fake->mutex);
    EXPECT_TRUE(fake->live.contains(std::bit_cast<uint64_t>(executable)));
    return note("graph on " + name(stream));
  };
  driver.eventSynchronize = [](cu::Handle) { return outsideCapture(); };
}

void fakeMemory(runtime::CudaDriver &driver) {
  driver.memAlloc = [](cu::Address *address, size_t bytes) {
    int code = outsideCapture() + make(address);
    fake->nextHandle += bytes / 0x10000 * 0x10000;
    return code;
  };
  driver.memFree = [](cu::Address address) {
    return outsideCapture() + releaseIdle(address);
  };
  driver.memsetAsync = [](cu::Address, unsigned char, size_t bytes,
                          cu::Handle) {
    ++fake->capturedNodes;
    return note("clear " + std::to_string(bytes));
  };
  driver.memcpyHtoDAsync = [](cu::Address, const void *, size_t, cu::Handle) {
    return inContext();
  };
  driver.memcpyDtoHAsync = [](void *data, cu::Address address, size_t bytes,
                              cu::Handle) {
    std::vector<uint32_t> words = fake->memory;
    words.resize(1024 / sizeof(uint32_t));
    std::memset(data, 0, bytes);
    std::memcpy(data, &words[address % 1024 / sizeof(uint32_t)],
                std::min<size_t>(bytes, 1024 - address % 1024));
    return note("read " + std::to_string(bytes));
  };
  driver.memPoolCreate = [](cu::Handle *pool, const cu::PoolProperties *) {
    return outsideCapture() + make(pool);
  };
  driver.memPoolDestroy = release;
  driver.memPoolSetAttribute = [](cu::Handle, int, void *) { return 0; };
  driver.memPoolTrimTo = [](cu::Handle, size_t) { return note("trim"); };
  driver.memAllocFromPoolAsync = [](cu::Address *address, size_t bytes,
                                    cu::Handle, cu::Handle) {
    return note("allocate " + std::to_string(bytes)) + make(address);
  };
  driver.memFreeAsync = [](cu::Address address, cu::Handle) {
    return note("free") + release(address);
  };
}

void fakeKernels(runtime::CudaDriver &driver) {
  driver.moduleLoadDataEx = [](cu::Handle *module, const void *image, unsigned,
                               int *, void **values) {
    std::string code = static_cast<const char *>(image);
    if (code != "bad")
      return outsideCapture() + note("load " + code) + make(module);
    std::string_view("line 1; fatal").copy(static_cast<char *>(values[0]), 32);
    return 218;
  };
  driver.moduleUnload = releaseIdle;
  driver.moduleGetFunction = [](cu::Handle *function, cu::Handle module,
                                const char *) {
    return give(function, module);
  };
  driver.funcGetAttribute = [](int *value, int attribute, cu::Handle) {
    if (attribute == cu::kFunctionRegisters)
      return give(value, 168);
    return give(value,
                attribute == cu::kFunctionLocalBytes ? 24 : fake->maxThreads);
  };
  driver.funcSetAttribute = [](cu::Handle, int, int bytes) {
    return give(&fake->sharedBytesAllowed, bytes);
  };
  driver.launchKernel = [](cu::Handle, unsigned x, unsigned y, unsigned z,
                           unsigned threads, unsigned, unsigned,
                           unsigned sharedBytes, cu::Handle stream,
                           void **parameters, void **) {
    std::scoped_lock lock(fake->mutex);
    if (fake->live.contains(reinterpret_cast<uint64_t>(stream)) &&
        stream != fake->recordingStream)
      fake->busyStreams.insert(stream);
    fake->launches.push_back({{x, y, z}, threads, sharedBytes, stream});
    for (size_t index = 0; index < fake->parameterCount; ++index)
      fake->launches.back().parameters.push_back(
          *static_cast<uint64_t *>(parameters[index]));
    ++fake->capturedNodes;
    return note("launch");
  };
  driver.launchKernelEx = [](const cu::LaunchConfig *config,
                             cu::Handle function, void **parameters, void **) {
    std::scoped_lock lock(fake->mutex);
    auto [x, y, z] = config->grid;
    int code = fake->driver.launchKernel(function, x, y, z, config->block[0], 1,
                                         1, config->sharedBytes, config->stream,
                                         parameters, nullptr);
    for (auto [id, value] :
         std::span(config->attributes, config->attributeCount))
      if (id == cu::kLaunchClusterDimension)
        fake->launches.back().cluster = {value[0], value[1], value[2]};
      else if (id == cu::kLaunchProgrammaticSerialization)
        fake->launches.back().early = value[0] != 0;
    return code;
  };
  driver.tensorMapEncodeTiled =
      [](cu::TensorMap *map, int type, uint32_t rank, void *address,
         const uint64_t *extents, const uint64_t *strides, const uint32_t *,
         const uint32_t *, int, int swizzle, int, int) {
        EXPECT_EQ(reinterpret_cast<uint64_t>(map) % 64, 0U);
        map->opaque[0] = reinterpret_cast<uint64_t>(address);
        fake->maps.push_back({type,
                              {extents, extents + rank},
                              {strides, strides + rank - 1},
                              swizzle});
        return strides[0] % 16 == 0 ? inContext() : 1;
      };
}

} // namespace

FakeCuda::FakeCuda() {
  fake = this;
  fakeDevices(driver);
  fakeOrdering(driver);
  fakeGraphs(driver);
  fakeMemory(driver);
  fakeKernels(driver);
}

FakeCuda::~FakeCuda() {
  EXPECT_TRUE(live.empty());
  EXPECT_TRUE(contexts.empty());
  EXPECT_EQ(captureMode, 0);
  fake = nullptr;
}

} // namespace weft::test
