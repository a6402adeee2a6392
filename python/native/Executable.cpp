#include "Executable.h"

#include "Bundle/CallCheck.h"
#include "Bundle/Log.h"
#include "Bundle/Serialization.h"
#include "CAPI/Recovery.h"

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

constexpr int64_t kVectorBits = 128;
/// Fitting to a call gains too little over the first variants to compile for.
constexpr unsigned kTightVariants = 2;

/// A last dimension that repeats one element is as good as a contiguous one.
static std::optional<unsigned> findContiguousDim(const Array &array) {
  for (unsigned dim = array.rank; dim-- > 0;)
    if (array.shape[dim] > 1 &&
        (array.strides[dim] == 1 ||
         (array.strides[dim] == 0 && dim + 1 == array.rank)))
      return dim;
  if (array.rank > 0 && array.shape[array.rank - 1] <= 1)
    return array.rank - 1;
  return std::nullopt;
}

static char describeRows(const Array &array, unsigned contiguousDim) {
  int64_t run = kVectorBits / getBitWidth(array.type);
  if (array.address % (kVectorBits / 8) != 0 ||
      array.strides[contiguousDim] != 1)
    return 'u';
  for (unsigned dim = 0; dim < array.rank; ++dim)
    if (dim != contiguousDim && array.shape[dim] > 1 &&
        array.strides[dim] % run != 0)
      return 'u';
  return array.shape[contiguousDim] % run == 0 ? 'd' : 'p';
}

/// In the notation of the compiler's `fitVariant`, as in `0d,1u,-`.
static std::string describePlacements(std::span<const CallArgument> arguments) {
  std::string text;
  for (const CallArgument &argument : arguments) {
    const auto *array = std::get_if<Array>(&argument);
    std::optional<unsigned> dim =
        array && !array->packing ? findContiguousDim(*array) : std::nullopt;
    if (!text.empty())
      text += ',';
    text += dim ? std::to_string(*dim) + describeRows(*array, *dim) : "-";
  }
  return text;
}

runtime::Program *Executable::getFitted(const ExprInputs &inputs) {
  std::string placements = describePlacements(inputs.arguments);
  auto found = fitted.find(placements);
  if (found == fitted.end()) {
    nb::object bundle = compileVariant(toText(placements));
    std::shared_ptr<runtime::Program> program;
    if (!bundle.is_none())
      program = take(runtime::Program::load(device->gpu,
                                            read(nb::cast<nb::bytes>(bundle))));
    found = fitted.emplace(placements, std::move(program)).first;
  }
  runtime::Program *program = found->second.get();
  return program && selectVariant(program->getBundle().kernels[0], inputs)
             ? program
             : nullptr;
}

runtime::Program &
Executable::selectProgram(std::span<const CallArgument> arguments) {
  check(checkCall(kernel.signature, arguments));
  const runtime::DeviceInfo &info = device->gpu->getInfo();
  ExprInputs inputs{arguments, info.smCount, info.bindingAlignment};
  unsigned variant = lastVariant = take(selectVariant(kernel, inputs));
  bool mayFit = !isPreloaded && variant >= kTightVariants;
  runtime::Program *own = mayFit ? getFitted(inputs) : nullptr;
  // The general variant takes every call, so it would hide those that fit.
  canPredict = !own && !(mayFit && variant + 1 == programs.size());
  return own ? *own : getProgram(variant);
}

/// Whether guards can read these arguments, which may be wrong in other ways.
static bool hasShapeOf(const Signature &signature,
                       std::span<const CallArgument> arguments) {
  auto matches = [](const Argument &expected, const CallArgument &argument) {
    const auto *array = std::get_if<Array>(&argument);
    return array ? expected.isArray && array->rank == expected.shape.size()
                 : !expected.isArray;
  };
  return std::ranges::equal(signature.arguments, arguments, matches);
}

runtime::Program *
Executable::predictProgram(std::span<const CallArgument> arguments) {
  if (!canPredict || !hasShapeOf(kernel.signature, arguments))
    return nullptr;
  const runtime::DeviceInfo &info = device->gpu->getInfo();
  ExprInputs inputs{arguments, info.smCount, info.bindingAlignment};
  for (unsigned variant = 0; variant < lastVariant; ++variant)
    if (kernel.variants[variant].guard.evaluate(inputs) != 0)
      return nullptr;
  return programs[lastVariant].get();
}

void Executable::preload() {
  isPreloaded = true;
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

void Executable::enqueue(runtime::Queue &queue,
                         std::span<const CallArgument> arguments,
                         int scratchOrdinal) {
  auto run = [&](runtime::Program &program) {
    TorchScratch scratch(scratchOrdinal);
    bool usesTorch =
        scratchOrdinal >= 0 &&
        !program.getBundle().kernels[0].variants[0].workspaces.empty() &&
        getArrayHelper("torch_uses_cuda")().is(Py_True);
    nb::gil_scoped_release release;
    return queue.launch(program, 0, arguments, usesTorch ? &scratch : nullptr);
  };
  // The queue checks the call and the guard, and records nothing if it refuses.
  // Trying the likely variant first saves doing both here as well.
  if (runtime::Program *program = predictProgram(arguments)) {
    Result<unsigned> launched = run(*program);
    if (launched)
      return;
    if (runtime::isDriverFailure(launched.error()) ||
        runtime::isOutOfMemory(launched.error()) ||
        isFailedAssertion(launched.error()))
      throwError(launched.error());
  }
  take(run(selectProgram(arguments)));
}

void Executable::launchStaged(std::span<const CallArgument> arguments,
                              ArgumentSet residents) {
  check(checkCall(kernel.signature, arguments));
  StagedCall staged = [&] {
    nb::gil_scoped_release release;
    return take(StagedCall::upload(*device->gpu, kernel.signature, arguments,
                                   residents));
  }();
  enqueue(device->getOwnQueue(), staged.getArguments());
  device->synchronize();
  nb::gil_scoped_release release;
  check(staged.download());
}

void Executable::launch(std::span<const CallArgument> arguments, Place place,
                        ArgumentSet residents) {
  if (reference) {
    nb::gil_scoped_release release;
    return check(reference->run(arguments));
  }
  if (int ordinal = place.cudaOrdinal; ordinal >= 0)
    return enqueue(*device->getStreamQueue(getCurrentStream(ordinal)),
                   arguments, ordinal);
  if (!place.device)
    return launchStaged(arguments, residents);
  runtime::Queue &queue = device->getOwnQueue();
  enqueue(queue, arguments);
  nb::gil_scoped_release release;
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
