// Launches on a CUDA stream. A call keeps all its state on the stack, so it
// takes no lock and allocates nothing.

#include "Runtime/Call.h"
#include "Runtime/Cuda/CudaDevice.h"

#include <bit>

namespace weft::runtime {
namespace {

constexpr Grid kMaxGrid = {INT32_MAX, 65535, 65535};

/// A `CUtensorMapDataType`. Copies don't convert, so only the width matters.
int getTensorMapType(ElementType type) {
  constexpr int kU8 = 0, kU16 = 1, kU32 = 2, kU64 = 4;
  switch (getByteWidth(type)) {
  case 1:
    return kU8;
  case 2:
    return kU16;
  case 4:
    return kU32;
  default:
    return kU64;
  }
}

/// A `CUtensorMapSwizzle`: 1, 2 and 3 stand for 32, 64 and 128 bytes.
int getTensorMapSwizzle(uint32_t bytes) {
  return bytes == 0 ? 0 : std::countr_zero(bytes) - 4;
}

/// The grid and the parameters of one launch, as the driver takes them.
class LaunchEncoder {
public:
  LaunchEncoder(const CudaDevice &device, const Call &call,
                const WorkspaceLayout &layout, cu::Address workspaces)
      : device(device), call(call), layout(layout), workspaces(workspaces) {}

  Status encode(const Launch &launch) {
    count = 0;
    mapCount = 0;
    Result<Grid> blocks = call.evaluateGrid(launch, kMaxGrid);
    if (!blocks)
      return blocks.error();
    grid = *blocks;
    if (grid[0] == 0)
      return {};
    for (const Parameter &parameter : launch.parameters)
      if (Status status =
              std::visit([&](const auto &one) { return add(one); }, parameter);
          !status)
        return status;
    return {};
  }

  /// Starts what was last encoded, unless it has no blocks.
  Status start(const Launch &launch, cu::Handle function, cu::Handle stream) {
    if (grid[0] == 0)
      return {};
    int code = device.driver.launchKernel(
        function, grid[0], grid[1], grid[2], launch.threads, 1, 1,
        launch.sharedBytes, stream, pointers.data(), nullptr);
    return device.driver.check(code, "launching kernel '", call.signature.name,
                               "'");
  }

private:
  /// The driver copies as many bytes as the entry declares, and the low ones
  /// come first on every host that has CUDA.
  Status addWord(uint64_t value) {
    words[count] = value;
    pointers[count] = &words[count];
    ++count;
    return {};
  }

  cu::Address getPlaceholder(unsigned argument) const {
    return device.getPlaceholder(call.signature.arguments[argument].written);
  }

  Status add(const BufferParameter &buffer) {
    cu::Address address = call.getArray(buffer.argument).address;
    return addWord(address != 0 ? address : getPlaceholder(buffer.argument));
  }

  Status add(const WorkspaceParameter &workspace) {
    return addWord(workspaces + layout.offsets[workspace.workspace]);
  }

  Status add(const ScalarParameter &scalar) {
    return addWord(call.getScalar(scalar.argument).getZeroExtended());
  }

  Status add(const ValueParameter &parameter) {
    Result<uint64_t> value = call.evaluate(parameter);
    return value ? addWord(*value) : value.error();
  }

  struct MapGeometry {
    cu::Address address = 0;
    std::array<uint64_t, kMaxTensorMapRank> extents = {};
    std::array<uint64_t, kMaxTensorMapRank> strides = {};
  };

  Status evaluate(const TensorMapParameter &map, MapGeometry &geometry) const {
    const Array &array = call.getArray(map.argument);
    bool empty = array.isEmpty();
    for (size_t dim = 0; dim < map.extents.size(); ++dim) {
      Result<int64_t> extent = call.evaluate(map.extents[dim]);
      if (!extent)
        return extent.error();
      empty |= *extent <= 0;
      geometry.extents[dim] = *extent;
    }
    // The driver refuses an extent of 0, so an empty array becomes one element
    // of a placeholder. Loads still give zeros, and stores are still lost.
    geometry.address = empty ? getPlaceholder(map.argument) : array.address;
    if (empty)
      geometry.extents.fill(1);

    uint64_t innerStride = getByteWidth(array.type);
    for (size_t dim = 0; dim < map.strides.size(); ++dim) {
      if (geometry.extents[dim + 1] == 1) {
        // This stride is never used, but the driver still wants a valid one.
        constexpr uint64_t kMaxStride = (uint64_t{1} << 40) - 16;
        geometry.strides[dim] = std::min(
            roundUp(innerStride * geometry.extents[dim], 16), kMaxStride);
      } else if (Result<int64_t> stride = call.evaluate(map.strides[dim])) {
        geometry.strides[dim] = *stride;
      } else {
        return stride.error();
      }
      innerStride = geometry.strides[dim];
    }
    return {};
  }

  Status add(const TensorMapParameter &map) {
    MapGeometry geometry;
    if (Status status = evaluate(map, geometry); !status)
      return status;
    static constexpr std::array<uint32_t, kMaxTensorMapRank> kSteps = {1, 1, 1,
                                                                       1, 1};
    const Array &array = call.getArray(map.argument);
    cu::TensorMap &encoded = maps[mapCount++];
    pointers[count++] = &encoded;
    int code = device.driver.tensorMapEncodeTiled(
        &encoded, getTensorMapType(array.type), map.extents.size(),
        std::bit_cast<void *>(static_cast<uintptr_t>(geometry.address)),
        geometry.extents.data(), geometry.strides.data(), map.box.data(),
        kSteps.data(), /*interleave=*/0, getTensorMapSwizzle(map.swizzleBytes),
        cu::kL2Promotion128Bytes, /*fillWithNan=*/0);
    if (code == 0)
      return {};
    auto format = [](const auto &all, size_t size) {
      return formatDims(std::vector<int64_t>(all.begin(), all.begin() + size));
    };
    return device.driver.check(
        code, "making a tensor map for ",
        describeArgument(call.signature, map.argument), " of kernel '",
        call.signature.name, "' (extents ",
        format(geometry.extents, map.extents.size()), ", byte strides ",
        format(geometry.strides, map.strides.size()), ", box ",
        format(map.box, map.box.size()), ", swizzle ", map.swizzleBytes,
        ", address modulo 16 of ", geometry.address % 16, ")");
  }

  // These three are filled as they are used; clearing them would slow a launch.
  std::array<cu::TensorMap, kMaxTensorMaps> maps;
  std::array<uint64_t, kMaxParameters> words;
  std::array<void *, kMaxParameters> pointers;

  const CudaDevice &device;
  const Call &call;
  const WorkspaceLayout &layout;
  cu::Address workspaces;
  Grid grid = {};
  unsigned count = 0;
  unsigned mapCount = 0;
};

class CudaQueue final : public Queue {
public:
  CudaQueue(const std::shared_ptr<CudaDevice> &device, cu::Handle stream,
            bool ownsStream)
      : Queue(device), cuda(*device), driver(device->driver), stream(stream),
        ownsStream(ownsStream) {}

  ~CudaQueue() override {
    if (!ownsStream && !events[0])
      return;
    SetupScope scope(cuda);
    for (cu::Handle event : events)
      if (event)
        driver.eventDestroy(event);
    if (ownsStream)
      driver.streamDestroy(stream);
  }

  Status submit() override { return {}; }

  Status wait() override {
    CurrentContext current(cuda);
    return driver.check(driver.streamSynchronize(stream),
                        "running the launches");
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
    CurrentContext current(cuda);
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
  Status record(const Call &call) override {
    Result<WorkspaceLayout> layout = call.layOutWorkspaces();
    if (!layout)
      return layout.error();
    CurrentContext current(cuda);
    if (layout->totalBytes == 0)
      return run(call, *layout, 0);
    if (call.scratch) {
      Result<uint64_t> address = call.scratch->allocate(layout->totalBytes);
      return address ? run(call, *layout, *address) : address.error();
    }

    // Stream-ordered memory is private to this call, and a graph captures it.
    Result<cu::Handle> pool = cuda.getPool();
    if (!pool)
      return pool.error();
    cu::Address address = 0;
    int code = driver.memAllocFromPoolAsync(&address, layout->totalBytes, *pool,
                                            stream);
    if (code != 0)
      return driver.check(code, "allocating ", layout->totalBytes,
                          " bytes of workspace");
    Status status = run(call, *layout, address);
    code = driver.memFreeAsync(address, stream);
    return status ? driver.check(code, "freeing a workspace") : status;
  }

  Status run(const Call &call, const WorkspaceLayout &layout,
             cu::Address workspaces) {
    const std::vector<Launch> &launches = call.variant.launches;
    LaunchEncoder encoder(cuda, call, layout, workspaces);
    // Any refusal comes before anything starts, and leaves launch 0 encoded.
    for (size_t index = launches.size(); index-- > 0;)
      if (Status status = encoder.encode(launches[index]); !status)
        return status;

    for (unsigned index = 0; index < call.variant.workspaces.size(); ++index)
      if (call.variant.workspaces[index].zeroed)
        if (int code = driver.memsetAsync(workspaces + layout.offsets[index], 0,
                                          layout.getSize(index), stream);
            code != 0)
          return driver.describe(code, "clearing a workspace");

    const auto &code = static_cast<const CudaCode &>(*call.code);
    for (size_t index = 0; index < launches.size(); ++index) {
      Status status = index == 0 ? Status() : encoder.encode(launches[index]);
      if (status)
        status =
            encoder.start(launches[index], code.getFunction(index), stream);
      if (!status)
        return status;
    }
    return {};
  }

  CudaDevice &cuda;
  const CudaDriver &driver;
  cu::Handle stream;
  bool ownsStream;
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
  return {std::make_unique<CudaQueue>(share(), stream, /*ownsStream=*/true)};
}

Result<std::unique_ptr<Queue>> CudaDevice::adoptCudaStream(void *stream) {
  return {std::make_unique<CudaQueue>(share(), stream, /*ownsStream=*/false)};
}

} // namespace weft::runtime
