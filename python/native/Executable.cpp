#include "Executable.h"

#include "Bundle/CallCheck.h"
#include "Bundle/Serialization.h"
#include "CAPI/Recovery.h"
#include "Staging.h"

#include <nanobind/stl/string_view.h>

namespace weft::python {

static Bundle read(const nb::bytes &bytes) {
  return take(readBundle({bytes.c_str(), bytes.size()}));
}

Executable::Executable(Device &device, const nb::bytes &guards,
                       nb::object compileVariant)
    : device(&device), compileVariant(std::move(compileVariant)) {
  Bundle bundle = read(guards);
  check(device.gpu->checkRuns(bundle));
  kernel = std::move(bundle.kernels[take(findKernel(bundle, ""))]);
  programs.resize(kernel.variants.size());
}

Executable::Executable(const nb::bytes &source, const std::string &name) {
  std::string text(source.c_str(), source.size());
  Result<ReferenceKernel> loaded = Error();
  check(runRecovering([&] { loaded = ReferenceKernel::load(text, name); }));
  reference = take(std::move(loaded));
  kernel.signature = reference->getSignature();
}

runtime::Program &Executable::getProgram(unsigned variant) {
  if (!programs[variant]) {
    Bundle bundle = read(nb::cast<nb::bytes>(compileVariant(variant)));
    auto program = take(runtime::Program::load(device->gpu, std::move(bundle)));
    // Another thread may have got there meanwhile.
    if (!programs[variant])
      programs[variant] = std::move(program);
  }
  return *programs[variant];
}

runtime::Program &
Executable::selectProgram(std::span<const CallArgument> arguments) {
  check(checkCall(kernel.signature, arguments));
  const runtime::DeviceInfo &info = device->gpu->getInfo();
  return getProgram(take(
      selectVariant(kernel, {arguments, info.smCount, info.bindingAlignment})));
}

void Executable::preload() {
  for (unsigned variant = 0; variant < programs.size(); ++variant) {
    runtime::Program &program = getProgram(variant);
    nb::gil_scoped_release release;
    check(program.preload());
  }
}

namespace {
/// Takes workspaces from PyTorch's allocator, which knows about its streams and
/// graphs. It must be destroyed with the GIL held.
class TorchScratch final : public runtime::ScratchAllocator {
public:
  explicit TorchScratch(int ordinal) : ordinal(ordinal) {}

  Result<uint64_t> allocate(uint64_t bytes) override {
    nb::gil_scoped_acquire acquire;
    try {
      tensor = getArrayHelper("allocate_scratch")(ordinal, bytes);
      return nb::cast<uint64_t>(tensor.attr("data_ptr")());
    } catch (const nb::python_error &error) {
      return makeError(runtime::kOutOfMemory, nb::str(error.value()).c_str());
    }
  }

private:
  int ordinal;
  nb::object tensor;
};
} // namespace

void Executable::launchOnStream(std::span<const CallArgument> arguments,
                                int ordinal) {
  runtime::Program &program = selectProgram(arguments);
  auto queue = device->getStreamQueue(getCurrentStream(ordinal));
  TorchScratch scratch(ordinal);
  bool usesTorch =
      !program.getBundle().kernels[0].variants[0].workspaces.empty() &&
      getArrayHelper("torch_uses_cuda")().is(Py_True);
  nb::gil_scoped_release release;
  take(queue->launch(program, 0, arguments, usesTorch ? &scratch : nullptr));
}

void Executable::launchStaged(std::span<const CallArgument> arguments) {
  check(checkCall(kernel.signature, arguments));
  StagedCall staged = [&] {
    nb::gil_scoped_release release;
    return take(StagedCall::upload(*device->gpu, kernel.signature, arguments));
  }();
  runtime::Program &program = selectProgram(staged.getArguments());
  runtime::Queue &queue = device->getOwnQueue();
  nb::gil_scoped_release release;
  take(queue.launch(program, 0, staged.getArguments()));
  check(queue.wait());
  check(staged.download());
}

void Executable::launch(std::span<const CallArgument> arguments, Place place) {
  if (reference) {
    nb::gil_scoped_release release;
    return check(reference->run(arguments));
  }
  if (place.cudaOrdinal >= 0)
    return launchOnStream(arguments, place.cudaOrdinal);
  if (!place.device)
    return launchStaged(arguments);
  runtime::Program &program = selectProgram(arguments);
  runtime::Queue &queue = device->getOwnQueue();
  nb::gil_scoped_release release;
  take(queue.launch(program, 0, arguments));
  check(queue.submit());
}

/// The name of a bundle's only kernel, and those of its arguments.
static nb::tuple describeKernel(const nb::bytes &bytes) {
  Bundle bundle = read(bytes);
  const Signature &signature =
      bundle.kernels[take(findKernel(bundle, ""))].signature;
  nb::list names;
  for (const Argument &argument : signature.arguments)
    names.append(toText(argument.name));
  return nb::make_tuple(toText(signature.name), names);
}

void bindExecutables(nb::module_ &module) {
  nb::class_<Executable>(module, "Executable")
      .def(nb::init<Device &, const nb::bytes &, nb::object>(),
           nb::keep_alive<1, 2>())
      .def(nb::init<const nb::bytes &, const std::string &>())
      .def("preload", &Executable::preload);
  module.def("describe_kernel", describeKernel);
}

} // namespace weft::python
