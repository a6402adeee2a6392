#include "Device.h"

#include "Bindings.h"

namespace weft::python {

Device::Device(std::string name) : name(std::move(name)) {
  if (this->name != "cpu")
    gpu = take(runtime::openDevice(this->name));
}

runtime::Queue &Device::getOwnQueue() {
  if (!ownQueue)
    ownQueue = take(gpu->createQueue());
  return *ownQueue;
}

std::shared_ptr<runtime::Queue> Device::getStreamQueue(void *stream) {
  if (!lastStreamQueue || stream != lastStream) {
    lastStreamQueue = take(gpu->adoptCudaStream(stream));
    lastStream = stream;
  }
  return lastStreamQueue;
}

void Device::synchronize() {
  if (runtime::Queue *queue = ownQueue.get()) {
    nb::gil_scoped_release release;
    check(queue->wait());
  }
}

void Device::waitForStream() {
  if (std::shared_ptr<runtime::Queue> queue = lastStreamQueue) {
    nb::gil_scoped_release release;
    check(queue->wait());
  }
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
      .def("synchronize", &Device::synchronize)
      .def("wait_for_stream", &Device::waitForStream);
}

} // namespace weft::python
