#include "Device.h"

#include "Bundle/Interruption.h"
#include "Gil.h"
#include "Lifetime.h"
#include "Runtime/Cuda/Open.h"

namespace weft::python {

/// The fork count of the process that opened a CUDA device.
static std::optional<unsigned> cudaOwner;
/// The same for a Vulkan device whose driver can hang after a fork.
static std::optional<unsigned> vulkanOwner;
static bool hasSeveralGpus = false;

int getCurrentGpu() {
  return hasSeveralGpus
             ? nb::cast<int>(callPython(getArrayHelper("current_gpu")))
             : -1;
}

Device::Device(std::string name)
    : name(std::move(name)), forkCount(getForkCount()) {
  if (this->name == "cpu")
    return;
  bool isCuda = this->name.starts_with("cuda");
  if ((isCuda ? cudaOwner : vulkanOwner).value_or(forkCount) != forkCount)
    throwError(makeError(
        runtime::kDriverFailure, isCuda ? "CUDA" : "NVIDIA's Vulkan driver",
        " doesn't work in a process that was forked after its parent used "
        "it; start the process with multiprocessing's 'spawn' method, or pass "
        "device='cpu'"));
  startCountingForks();
  auto opened = runtime::openDevice(this->name);
  if (!opened && !isCuda && forkCount != 0)
    throwError(makeError(opened.error().message,
                         "; some drivers don't work in a forked process, so "
                         "start it with multiprocessing's 'spawn' method"));
  gpu = guardRelease(take(std::move(opened)));
  if (gpu->getInfo().hangsAfterFork)
    vulkanOwner = forkCount;
  if (isCuda) {
    cudaOwner = forkCount;
    hasSeveralGpus = runtime::countCudaDevices() > 1;
  }
}

void Device::checkArraysLive() const {
  if (gpu && forkCount != getForkCount())
    throwError(makeError(runtime::kDriverFailure, "an array on ", name,
                         " belongs to the process that this one was forked "
                         "from; copy it to the host before the fork"));
  if (isLost)
    throwError(makeError(runtime::kDriverFailure, "an array on ", name,
                         " was made before the device was lost, and its "
                         "contents are gone; make it again"));
}

bool Device::findWhetherLost() {
  std::shared_ptr<runtime::Queue> queue = ownQueue;
  Status status;
  if (queue) {
    WithoutGil released;
    status = queue->wait();
  }
  isLost |= !status && runtime::isDeviceLost(status.error());
  if (!status && !isLost)
    throwFailure(status.error());
  return isLost;
}

std::shared_ptr<runtime::Program>
Device::load(Bundle bundle, const runtime::Program *sibling) {
  auto program = guardRelease(
      take(runtime::Program::load(gpu, std::move(bundle), sibling)));
  runAbandonable([program] { check(program->preload()); });
  return program;
}

const std::shared_ptr<runtime::Queue> &Device::getOwnQueue() {
  if (!ownQueue)
    ownQueue = guardRelease<runtime::Queue>(take(gpu->createQueue()));
  return ownQueue;
}

std::shared_ptr<runtime::Queue> Device::getStreamQueue(void *stream) {
  if (!lastStreamQueue || stream != lastStream) {
    lastStreamQueue = take(gpu->adoptCudaStream(stream));
    lastStream = stream;
  }
  return lastStreamQueue;
}

void Device::throwFailure(const Error &error) {
  if (isInterruption(error))
    noteAbandonedWait(this);
  throwError(error);
}

void Device::wait(runtime::Queue &queue) {
  WithoutGil released;
  if (Status status = queue.wait(); !status)
    throwFailure(status.error());
  noteFinishedWait(this);
}

void Device::synchronize() {
  // A finalizer that the parent registered may get here.
  if (ownQueue && forkCount == getForkCount() && !isLost)
    wait(*ownQueue);
}

void Device::waitForStream() {
  if (std::shared_ptr<runtime::Queue> queue = lastStreamQueue)
    wait(*queue);
}

static runtime::DeviceInfo getInfo(const Device &device) {
  return device.gpu ? device.gpu->getInfo() : runtime::DeviceInfo();
}

static std::string getTarget(const Device &device) {
  if (!device.gpu)
    return "cpu";
  return std::string(runtime::getDefaultTarget(device.gpu->getInfo()));
}

void bindDevices(nb::module_ &module) {
  nb::class_<Device>(module, "Device")
      .def(nb::init<std::string>())
      .def_ro("name", &Device::name)
      .def_prop_ro("target", getTarget)
      .def_prop_ro("compute_capability",
                   [](const Device &d) { return getInfo(d).computeCapability; })
      .def_prop_ro("sm_count",
                   [](const Device &d) { return getInfo(d).smCount; })
      .def_prop_ro("model",
                   [](const Device &d) {
                     return d.gpu ? toText(getInfo(d).name) : nb::str("cpu");
                   })
      .def("find_whether_lost", &Device::findWhetherLost)
      .def("synchronize", &Device::synchronize)
      .def("wait_for_stream", &Device::waitForStream);
  module.def("current_cuda_device", runtime::getCurrentCudaDevice);
}

} // namespace weft::python
