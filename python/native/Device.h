// A device as Python sees it: a GPU with its queues, or the CPU reference.

#ifndef WEFT_PYTHON_NATIVE_DEVICE_H
#define WEFT_PYTHON_NATIVE_DEVICE_H

#include "Runtime/Device.h"

namespace weft::python {

/// Its methods need the GIL, which guards the queues.
class Device {
public:
  explicit Device(std::string name);

  /// Runs the launches on host arrays and on Weft's own.
  runtime::Queue &getOwnQueue();
  std::shared_ptr<runtime::Queue> getStreamQueue(void *stream);
  /// Waits for the own queue.
  void synchronize();
  /// Waits for the stream of the last launch on another library's tensors.
  void waitForStream();

  const std::string name;
  /// Null for `cpu`.
  std::shared_ptr<runtime::Device> gpu;

private:
  std::unique_ptr<runtime::Queue> ownQueue;
  void *lastStream = nullptr;
  std::shared_ptr<runtime::Queue> lastStreamQueue;
};

} // namespace weft::python

#endif // WEFT_PYTHON_NATIVE_DEVICE_H
