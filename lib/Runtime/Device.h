// The runtime's C++ interface, which CUDA and Vulkan both implement.
//
// Every method may be called from any thread. Each object keeps its device
// alive, so they may be released in any order.

#ifndef WEFT_LIB_RUNTIME_DEVICE_H
#define WEFT_LIB_RUNTIME_DEVICE_H

#include "Bundle/Bundle.h"
#include "Bundle/CallForm.h"
#include "Runtime/Errors.h"

#include <atomic>
#include <memory>
#include <mutex>

namespace weft::runtime {

class Constants;
class Device;

struct DeviceInfo {
  /// What a bundle's expressions read in a call on this device.
  ExprInputs getInputs(std::span<const CallArgument> arguments) const {
    return withForm({arguments, smCount, bindingAlignment, maxBindingBytes});
  }

  Api api = Api::Cuda;
  std::string name;
  /// CUDA's 10 * major + minor.
  uint32_t computeCapability = 0;
  /// 1 on Vulkan, which doesn't report it.
  int64_t smCount = 1;
  /// 0 if the device doesn't say.
  uint32_t subgroupSize = 0;
  /// As in `ExprInputs`.
  uint64_t bindingAlignment = 0;
  int64_t maxBindingBytes = INT64_MAX;
  /// The device's description of itself, as a target's name.
  std::string target;
  /// Whether the driver can hang in a forked child, on a lock of the parent's.
  bool hangsAfterFork = false;
};

enum class Memory : uint8_t {
  /// The device's fastest. It can be mapped only if it is unified.
  Device,
  Mappable,
};

/// Buffers are aligned to 256 bytes. The host must wait for the launches that
/// use some bytes before it touches them.
class Buffer : public std::enable_shared_from_this<Buffer> {
public:
  virtual ~Buffer() = default;

  const Device &getDevice() const { return *device; }
  uint64_t getSize() const { return size; }
  /// Of the first byte, on CUDA.
  uint64_t getAddress() const { return address; }
  /// A coherent host pointer, or null if the memory can't be mapped.
  void *getMapping() const { return mapping; }

  /// Turns `array`, whose address is a byte offset into this buffer, into an
  /// argument for a launch. Refuses one that reaches outside.
  Status place(Array &array) const;
  /// Whether such an array lies inside.
  Status checkHolds(const Array &array) const;

  /// Copies are complete when they return.
  Status write(uint64_t offset, const void *data, size_t bytes);
  Status read(uint64_t offset, void *data, size_t bytes);

protected:
  Buffer(std::shared_ptr<Device> device, uint64_t size)
      : device(std::move(device)), size(size) {}

  /// For memory that is not mapped. The range is inside, and not empty.
  virtual Status upload(uint64_t offset, const void *data, size_t bytes) = 0;
  virtual Status download(uint64_t offset, void *data, size_t bytes) = 0;

  std::shared_ptr<Device> device;
  uint64_t size;
  void *mapping = nullptr;
  /// Of the first byte, on a device that has addresses.
  uint64_t address = 0;

private:
  Status checkRange(uint64_t offset, size_t bytes) const;
};

/// What each thread of a launch takes, as the driver compiled it.
struct RegisterUse {
  int registers = 0;
  /// Memory for what the registers don't hold.
  int localBytes = 0;
};

/// The driver's code for one variant's launches.
class VariantCode {
public:
  /// The code that a device compiled, and a launch's number in it.
  struct Part {
    const VariantCode *code = nullptr;
    size_t launch = 0;
  };

  virtual ~VariantCode() = default;
  /// It may have the driver compile that launch.
  virtual Result<Part> find(const Signature &signature, const Variant &variant,
                            size_t launch) {
    return Part{this, launch};
  }
  /// By launch. Only CUDA's driver tells.
  virtual std::vector<RegisterUse> getRegisterUse() const { return {}; }
};

/// A bundle on a device. The driver compiles a variant at its first call, or if
/// calls choose among its launches, each of those when it is first taken.
class Program {
public:
  /// Refuses a bundle that `device` can't run. The bundle must be valid, as
  /// those from `readBundle` are. Its constants are copied to the device now,
  /// unless `sibling`, other variants of the same source, has them there.
  static Result<std::shared_ptr<Program>>
  load(std::shared_ptr<Device> device, Bundle bundle,
       const Program *sibling = nullptr);

  /// For a bundle of one variant, whose launches take their code from `parts`:
  /// for each, a preloaded program that has only that launch.
  static Result<std::shared_ptr<Program>>
  link(std::shared_ptr<Device> device, Bundle bundle,
       std::span<const Program *const> parts);

  const Device &getDevice() const { return *device; }
  /// It no longer has its constants.
  const Bundle &getBundle() const { return bundle; }

  /// Compiles every variant now, but for a fallback that the device can't run.
  Status preload();
  /// Compiles the variant, if need be.
  Result<std::vector<RegisterUse>> getRegisterUse(unsigned kernel,
                                                  unsigned variant);

private:
  friend class Queue;

  struct Slot {
    std::atomic<bool> ready = false;
    std::shared_ptr<VariantCode> code;
  };

  Program(std::shared_ptr<Device> device, Bundle bundle);
  /// Fills the variant's slot, unless it is ready.
  Status compile(unsigned kernel, unsigned variant);

  std::shared_ptr<Device> device;
  Bundle bundle;
  std::shared_ptr<const Constants> constants;
  /// By kernel, then variant.
  std::vector<std::vector<Slot>> slots;
  std::mutex mutex;
};

/// Supplies the workspaces of a CUDA launch in place of the driver's pool.
class ScratchAllocator {
public:
  virtual ~ScratchAllocator() = default;
  /// A device address aligned to 256 bytes, asked for at most once a call. The
  /// owner may free it, in the stream's order, once `launch` returns.
  virtual Result<uint64_t> allocate(uint64_t bytes) = 0;
};

struct Call;

/// Some arguments of a call, by number. The first 64 need no heap.
class ArgumentSet {
public:
  bool contains(size_t argument) const {
    return argument < 64 ? (first >> argument & 1) != 0
                         : argument - 64 < rest.size() && rest[argument - 64];
  }
  bool empty() const { return first == 0 && rest.empty(); }
  void insert(size_t argument) {
    if (argument < 64) {
      first |= uint64_t{1} << argument;
      return;
    }
    rest.resize(std::max(rest.size(), argument - 63));
    rest[argument - 64] = true;
  }

private:
  uint64_t first = 0;
  std::vector<bool> rest;
};

/// Runs launches in order; each sees the writes of earlier ones.
class Queue {
public:
  virtual ~Queue() = default;

  /// Checks the arguments, records the launches of the first variant whose
  /// guard holds, and returns its index. A refused call records nothing. On
  /// CUDA a warm call doesn't synchronize, and allocates on the heap only for
  /// more than 16 workspaces. A kernel
  /// with a log is waited for, and its failed assertion fails the call.
  ///
  /// `watched` names constant arrays that earlier work may write after all. The
  /// call then starts early only where that is known to be safe.
  ///
  /// A call of several launches that comes again with the same arguments is
  /// recorded, as a CUDA graph or as command buffers, and replayed from then
  /// on.
  Result<unsigned> launch(Program &program, unsigned kernel,
                          std::span<const CallArgument> arguments,
                          ScratchAllocator *scratch = nullptr,
                          const ArgumentSet &watched = {});

  /// Starts what is recorded, if it has not started already.
  virtual Status submit() = 0;
  /// The same, but while the device is busy, short launches may stay recorded
  /// until the next submit or wait. Each submission idles a GPU for a moment.
  virtual Status submitUnlessBusy() { return submit(); }
  /// Submits, and waits until every launch has finished.
  virtual Status wait() = 0;

  /// Makes later work wait for what `earlier`, of the same CUDA device, has
  /// now. A graph can't depend on work outside it, so during a capture this
  /// does nothing.
  virtual Status follow(Queue &earlier);
  virtual bool isCapturing() const { return false; }

  virtual Status startTimer() = 0;
  /// Waits, and returns the device's time since `startTimer`, in seconds.
  virtual Result<double> stopTimer() = 0;

protected:
  explicit Queue(std::shared_ptr<Device> device) : device(std::move(device)) {}
  /// Whether it had a recording of the call, and has started that. The call
  /// lacks its locals.
  virtual Result<bool> replay(const Call &call) { return false; }
  virtual Status record(const Call &call) = 0;

  std::shared_ptr<Device> device;
};

class Device : public std::enable_shared_from_this<Device> {
public:
  virtual ~Device() = default;

  const DeviceInfo &getInfo() const { return info; }
  /// Whether the bundle's API and compute capability suit this device.
  Status checkRuns(const Bundle &bundle) const;

  virtual Result<std::shared_ptr<Buffer>> allocate(uint64_t size,
                                                   Memory memory) = 0;
  virtual Result<std::unique_ptr<Queue>> createQueue() = 0;
  /// Launches on the caller's `CUstream`, which may be null or capturing a
  /// graph. This makes no driver call.
  virtual Result<std::unique_ptr<Queue>> adoptCudaStream(void *stream);

  /// Empty on CUDA, whose driver keeps its own cache.
  virtual Result<std::string> getPipelineCache() { return std::string(); }
  /// Adds to the cache. Bytes from another driver are ignored.
  virtual Status setPipelineCache(std::string_view bytes) { return {}; }

protected:
  friend class LazyCode;
  friend class Program;
  virtual Result<std::shared_ptr<VariantCode>>
  compile(const Signature &signature, const Variant &variant) = 0;

  DeviceInfo info;
};

/// Opens `cuda` or `vulkan`, optionally with an index as in `cuda:1`. An empty
/// name opens the best device present.
Result<std::shared_ptr<Device>> openDevice(std::string_view name);

/// `cuda` or `vulkan`.
std::string_view getName(Api api);

/// The target that suits a device best, such as `sm_90a`. It lives as long as
/// `info`.
std::string_view getDefaultTarget(const DeviceInfo &info);

} // namespace weft::runtime

#endif // WEFT_LIB_RUNTIME_DEVICE_H
