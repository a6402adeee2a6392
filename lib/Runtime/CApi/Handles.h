// The C API's objects, and the wrappers that let no exception out of it.

#ifndef WEFT_LIB_RUNTIME_CAPI_HANDLES_H
#define WEFT_LIB_RUNTIME_CAPI_HANDLES_H

#include "Runtime/Device.h"
#include "weft-c/Runtime.h"

#include <algorithm>

struct WeftDevice {
  std::shared_ptr<weft::runtime::Device> object;
};
struct WeftBuffer {
  std::shared_ptr<weft::runtime::Buffer> object;
};
struct WeftQueue {
  std::unique_ptr<weft::runtime::Queue> object;
};
struct WeftPacking {
  weft::Interleave object;
};
struct WeftKernel {
  weft::runtime::Program *program;
  unsigned index;
};
struct WeftProgram {
  explicit WeftProgram(std::shared_ptr<weft::runtime::Program> program);

  std::shared_ptr<weft::runtime::Program> object;
  std::vector<WeftKernel> kernels;
};

namespace weft::runtime {

/// These set the thread's last error, and return its kind. The second is for a
/// `catch` block.
WeftStatus recordFailure(const Error &error);
WeftStatus recordException() noexcept;

struct Required {
  const void *pointer;
  const char *name;
};

/// `data` may be null only if it has no bytes.
inline Required requireData(const void *data, size_t size) {
  return {size == 0 ? "" : data, "data"};
}

/// Runs `body` once no required pointer is null, and records its failure.
template <typename Body>
WeftStatus guard(std::initializer_list<Required> required, Body body) noexcept {
  try {
    const auto *missing =
        std::ranges::find(required, nullptr, &Required::pointer);
    Status status = missing == required.end()
                        ? body()
                        : makeError("'", missing->name, "' is null");
    return status ? WeftSuccess : recordFailure(status.error());
  } catch (...) {
    return recordException();
  }
}

/// Runs `make`, and hands its object to the caller; or null, if it fails.
template <typename Handle, typename Make>
WeftStatus create(Handle **out, std::initializer_list<Required> required,
                  Make make) {
  if (out)
    *out = nullptr;
  return guard(required, [&]() -> Status {
    if (!out)
      return makeError("the pointer for the result is null");
    auto object = make();
    if (!object)
      return object.error();
    *out = new Handle{std::move(*object)};
    return {};
  });
}

} // namespace weft::runtime

#endif // WEFT_LIB_RUNTIME_CAPI_HANDLES_H
