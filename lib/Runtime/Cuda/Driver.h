// The part of the CUDA driver's ABI that the runtime uses. It is declared here
// so that building needs no CUDA toolkit.

#ifndef WEFT_LIB_RUNTIME_CUDA_DRIVER_H
#define WEFT_LIB_RUNTIME_CUDA_DRIVER_H

#include "Runtime/Errors.h"

#include <array>
#include <cstdint>

namespace weft::runtime {
namespace cu {

/// Any of the driver's opaque pointers.
using Handle = void *;
using Address = uint64_t;
using HostFunction = void (*)(void *);

inline constexpr int kErrorOutOfMemory = 2;
inline constexpr int kErrorNotReady = 600;

inline constexpr int kAttributeSmCount = 16;
inline constexpr int kAttributeCapabilityMajor = 75;
inline constexpr int kAttributeCapabilityMinor = 76;
inline constexpr int kAttributeMaxSharedBytes = 97;

inline constexpr int kFunctionMaxThreads = 0;
inline constexpr int kFunctionLocalBytes = 3;
inline constexpr int kFunctionRegisters = 4;
inline constexpr int kFunctionMaxDynamicSharedBytes = 8;

inline constexpr int kJitErrorLog = 5;
inline constexpr int kJitErrorLogSize = 6;

inline constexpr unsigned kStreamNonBlocking = 1;
inline constexpr uintptr_t kStreamPerThread = 2;
inline constexpr unsigned kNoDestructorSync = 1;
inline constexpr unsigned kUserObjectMove = 1;
inline constexpr unsigned kEventDisableTiming = 2;
inline constexpr int kCaptureActive = 1;
inline constexpr unsigned kHostAllocDeviceMap = 2;
inline constexpr int kCaptureModeRelaxed = 2;
inline constexpr int kPoolReleaseThreshold = 4;
inline constexpr int kL2Promotion128Bytes = 2;
inline constexpr int kL2Promotion256Bytes = 3;

inline constexpr int kLaunchClusterDimension = 4;
inline constexpr int kLaunchProgrammaticSerialization = 6;

struct LaunchAttribute {
  int id = 0;
  alignas(8) std::array<unsigned, 16> value = {};
};

struct LaunchConfig {
  std::array<unsigned, 3> grid;
  std::array<unsigned, 3> block;
  unsigned sharedBytes;
  Handle stream;
  LaunchAttribute *attributes;
  unsigned attributeCount = 0;
};

struct PoolProperties {
  /// Pinned, the only kind.
  int allocationType = 1;
  int handleTypes = 0;
  /// On a device.
  int locationType = 1;
  int device = 0;
  std::array<uint64_t, 9> reserved = {};
};

struct alignas(128) TensorMap {
  std::array<uint64_t, 16> opaque;
};

} // namespace cu

// Each is X(member, exported symbol, parameter types). All return a `CUresult`.
// clang-format off
#define WEFT_CUDA_FUNCTIONS(X) \
  X(init, cuInit, unsigned) \
  X(driverGetVersion, cuDriverGetVersion, int *) \
  X(getErrorName, cuGetErrorName, int, const char **) \
  X(getErrorString, cuGetErrorString, int, const char **) \
  X(deviceGetCount, cuDeviceGetCount, int *) \
  X(deviceGet, cuDeviceGet, int *, int) \
  X(deviceGetName, cuDeviceGetName, char *, int, int) \
  X(deviceGetAttribute, cuDeviceGetAttribute, int *, int, int) \
  X(primaryCtxRetain, cuDevicePrimaryCtxRetain, cu::Handle *, int) \
  X(primaryCtxRelease, cuDevicePrimaryCtxRelease_v2, int) \
  X(ctxGetCurrent, cuCtxGetCurrent, cu::Handle *) \
  X(ctxPushCurrent, cuCtxPushCurrent_v2, cu::Handle) \
  X(ctxPopCurrent, cuCtxPopCurrent_v2, cu::Handle *) \
  X(ctxGetDevice, cuCtxGetDevice, int *) \
  X(exchangeCaptureMode, cuThreadExchangeStreamCaptureMode, int *) \
  X(memAlloc, cuMemAlloc_v2, cu::Address *, size_t) \
  X(memFree, cuMemFree_v2, cu::Address) \
  X(memHostAlloc, cuMemHostAlloc, void **, size_t, unsigned) \
  X(memFreeHost, cuMemFreeHost, void *) \
  X(memHostGetDevicePointer, cuMemHostGetDevicePointer_v2, cu::Address *, \
    void *, unsigned) \
  X(memcpyHtoDAsync, cuMemcpyHtoDAsync_v2, cu::Address, const void *, size_t, \
    cu::Handle) \
  X(memcpyDtoHAsync, cuMemcpyDtoHAsync_v2, void *, cu::Address, size_t, \
    cu::Handle) \
  X(memsetAsync, cuMemsetD8Async, cu::Address, unsigned char, size_t, \
    cu::Handle) \
  X(memPoolCreate, cuMemPoolCreate, cu::Handle *, const cu::PoolProperties *) \
  X(memPoolDestroy, cuMemPoolDestroy, cu::Handle) \
  X(memPoolSetAttribute, cuMemPoolSetAttribute, cu::Handle, int, void *) \
  X(memPoolTrimTo, cuMemPoolTrimTo, cu::Handle, size_t) \
  X(memAllocFromPoolAsync, cuMemAllocFromPoolAsync, cu::Address *, size_t, \
    cu::Handle, cu::Handle) \
  X(memFreeAsync, cuMemFreeAsync, cu::Address, cu::Handle) \
  X(moduleLoadDataEx, cuModuleLoadDataEx, cu::Handle *, const void *, \
    unsigned, int *, void **) \
  X(moduleUnload, cuModuleUnload, cu::Handle) \
  X(moduleGetFunction, cuModuleGetFunction, cu::Handle *, cu::Handle, \
    const char *) \
  X(funcGetAttribute, cuFuncGetAttribute, int *, int, cu::Handle) \
  X(funcSetAttribute, cuFuncSetAttribute, cu::Handle, int, int) \
  X(launchKernel, cuLaunchKernel, cu::Handle, unsigned, unsigned, unsigned, \
    unsigned, unsigned, unsigned, unsigned, cu::Handle, void **, void **) \
  X(launchKernelEx, cuLaunchKernelEx, const cu::LaunchConfig *, cu::Handle, \
    void **, void **) \
  X(streamIsCapturing, cuStreamIsCapturing, cu::Handle, int *) \
  X(streamGetCaptureInfo, cuStreamGetCaptureInfo_v2, cu::Handle, int *, \
    uint64_t *, cu::Handle *, const cu::Handle **, size_t *) \
  X(streamGetId, cuStreamGetId, cu::Handle, uint64_t *) \
  X(userObjectCreate, cuUserObjectCreate, cu::Handle *, void *, \
    cu::HostFunction, unsigned, unsigned) \
  X(graphRetainUserObject, cuGraphRetainUserObject, cu::Handle, cu::Handle, \
    unsigned, unsigned) \
  X(streamBeginCapture, cuStreamBeginCapture_v2, cu::Handle, int) \
  X(streamEndCapture, cuStreamEndCapture, cu::Handle, cu::Handle *) \
  X(graphInstantiate, cuGraphInstantiateWithFlags, cu::Handle *, cu::Handle, \
    uint64_t) \
  X(graphDestroy, cuGraphDestroy, cu::Handle) \
  X(graphLaunch, cuGraphLaunch, cu::Handle, cu::Handle) \
  X(graphExecDestroy, cuGraphExecDestroy, cu::Handle) \
  X(streamQuery, cuStreamQuery, cu::Handle) \
  X(streamWaitEvent, cuStreamWaitEvent, cu::Handle, cu::Handle, unsigned) \
  X(streamCreate, cuStreamCreate, cu::Handle *, unsigned) \
  X(streamDestroy, cuStreamDestroy_v2, cu::Handle) \
  X(streamSynchronize, cuStreamSynchronize, cu::Handle) \
  X(eventCreate, cuEventCreate, cu::Handle *, unsigned) \
  X(eventDestroy, cuEventDestroy_v2, cu::Handle) \
  X(eventRecord, cuEventRecord, cu::Handle, cu::Handle) \
  X(eventSynchronize, cuEventSynchronize, cu::Handle) \
  X(eventElapsedTime, cuEventElapsedTime, float *, cu::Handle, cu::Handle) \
  X(tensorMapEncodeTiled, cuTensorMapEncodeTiled, cu::TensorMap *, int, \
    uint32_t, void *, const uint64_t *, const uint64_t *, const uint32_t *, \
    const uint32_t *, int, int, int, int)
// clang-format on

struct CudaDriver {
  /// Opens and initializes the system's driver, once.
  static const Result<CudaDriver> &load();

  /// Succeeds if `code` does, and otherwise says what failed in `doing` it.
  template <typename... Parts>
  Status check(int code, const Parts &...doing) const {
    return code == 0 ? Status() : describe(code, makeError(doing...).message);
  }
  Error describe(int code, std::string_view doing) const;

#define WEFT_DECLARE(member, symbol, ...) int (*member)(__VA_ARGS__) = nullptr;
  WEFT_CUDA_FUNCTIONS(WEFT_DECLARE)
#undef WEFT_DECLARE
};

} // namespace weft::runtime

#endif // WEFT_LIB_RUNTIME_CUDA_DRIVER_H
