#include "Executable.h"

#include "Bundle/CallCheck.h"
#include "Bundle/Interruption.h"
#include "Bundle/Log.h"
#include "CAPI/Recovery.h"
#include "Gil.h"
#include "Variants.h"
#include "WriteWatch.h"

#include <nanobind/stl/string_view.h>

#include <algorithm>

namespace weft::python {

Executable::Executable(Device &device, const nb::bytes &guards,
                       nb::object compileVariant)
    : device(&device), compileVariant(std::move(compileVariant)) {
  Bundle bundle = parseBundle(guards);
  check(device.gpu->checkRuns(bundle));
  kernel = std::move(bundle.kernels[take(findKernel(bundle, ""))]);
  programs.resize(kernel.variants.size());
}

Executable::Executable(std::unique_ptr<LinkedPrograms> linked, Device &device)
    : kernel{linked->getSignature()}, linked(std::move(linked)),
      device(&device) {}

Executable::Executable(const nb::bytes &source, const std::string &name) {
  std::string text(source.c_str(), source.size());
  Result<ReferenceKernel> loaded = Error();
  check(runRecovering([&] { loaded = ReferenceKernel::load(text, name); }));
  reference = take(std::move(loaded));
  kernel.signature = reference->getSignature();
}

std::shared_ptr<runtime::Program> Executable::load(Bundle bundle) {
  std::shared_ptr<runtime::Program> sibling = lastLoaded;
  return lastLoaded = device->load(std::move(bundle), sibling.get());
}

runtime::Program &Executable::getProgram(unsigned variant) {
  if (!programs[variant]) {
    auto bytes = nb::cast<nb::bytes>(callPython(compileVariant, variant));
    auto program = load(parseBundle(bytes));
    // Another thread may have got there meanwhile.
    if (!programs[variant])
      programs[variant] = std::move(program);
  }
  return *programs[variant];
}

runtime::Program &Executable::loadFitted(const nb::bytes &bytes) {
  Bundle bundle = parseBundle(bytes);
  std::string description = bundle.kernels[0].variants[0].description;
  // Another thread may get there meanwhile, and then its program stays.
  if (!fittedPrograms.contains(description))
    fittedPrograms.emplace(description, load(std::move(bundle)));
  return *fittedPrograms.at(description);
}

runtime::Program *Executable::getFitted(unsigned variant,
                                        const Placements &placements,
                                        const ExprInputs &inputs) {
  if (!isPreloaded && !fitted.contains(placements)) {
    nb::object bundle = callPython(
        compileVariant, toText(formatPlacements(placements, kernel.signature)));
    fitted.emplace(placements, bundle.is_none()
                                   ? nullptr
                                   : &loadFitted(nb::cast<nb::bytes>(bundle)));
  }
  auto takesCall = [&](const runtime::Program *program) {
    return program && selectVariant(program->getBundle().kernels[0], inputs);
  };
  if (auto found = fitted.find(placements);
      found != fitted.end() && takesCall(found->second))
    return found->second;
  for (auto [next, end] = expected.equal_range(variant); next != end; ++next)
    if (takesCall(next->second))
      return next->second;
  return nullptr;
}

runtime::Program &
Executable::selectProgram(std::span<const CallArgument> arguments) {
  if (linked)
    return linked->select(arguments);
  check(checkCall(kernel.signature, arguments));
  return selectForChecked(arguments);
}

runtime::Program &
Executable::selectForChecked(std::span<const CallArgument> arguments) {
  ExprInputs inputs = device->gpu->getInfo().getInputs(arguments);
  unsigned variant = take(selectVariant(kernel, inputs));
  Placements placements;
  runtime::Program *program = nullptr;
  if (mayGainFromFitting(kernel, variant)) {
    std::ranges::transform(arguments, std::back_inserter(placements),
                           getPlacement);
    program = getFitted(variant, placements, inputs);
  }
  // Compiling lets other threads run, so these change only afterwards.
  lastProgram = program ? program : &getProgram(variant);
  lastVariant = variant;
  lastPlacements = std::move(placements);
  return *lastProgram;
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
  if (!lastProgram || !hasShapeOf(kernel.signature, arguments))
    return nullptr;
  if (!lastPlacements.empty() &&
      !std::ranges::equal(arguments, lastPlacements, {}, getPlacement))
    return nullptr;
  if (lastVariant == 0)
    return lastProgram;
  ExprInputs inputs = device->gpu->getInfo().getInputs(arguments);
  for (unsigned variant = 0; variant < lastVariant; ++variant)
    if (kernel.variants[variant].guard.evaluate(inputs) != 0)
      return nullptr;
  return lastProgram;
}

void Executable::addExpected(unsigned position, const nb::bytes &bundle) {
  runtime::Program &program = loadFitted(bundle);
  if (std::ranges::none_of(expected, [&](const auto &known) {
        return known.second == &program;
      }))
    expected.emplace(position, &program);
  lastProgram = nullptr;
}

void Executable::preload() {
  if (linked)
    return linked->preload();
  isPreloaded = true;
  for (unsigned variant = 0; variant < programs.size(); ++variant) {
    runtime::Program &program = getProgram(variant);
    WithoutGil released;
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
    WithGil held;
    try {
      tensor = callPython(getArrayHelper("allocate_scratch"), ordinal, bytes);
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

/// Once it does, it always will.
static bool torchUsesCuda() {
  static bool does = false;
  does = does || callPython(getArrayHelper("torch_uses_cuda")).is(Py_True);
  return does;
}

void Executable::enqueue(std::span<const CallArgument> arguments,
                         CallPlaces &places) {
  runtime::Queue &queue =
      places.streams.begin(*device, places.place.cudaOrdinal >= 0);
  int scratchOrdinal = places.streams.getTorchOrdinal();
  auto run = [&](runtime::Program &program) {
    TorchScratch scratch(scratchOrdinal);
    bool usesTorch =
        scratchOrdinal >= 0 &&
        !program.getBundle().kernels[0].variants[0].workspaces.empty() &&
        torchUsesCuda();
    WithoutGil released;
    return queue.launch(program, 0, arguments, usesTorch ? &scratch : nullptr,
                        places.watched);
  };
  // The queue checks the call and the guard, and records nothing if it refuses.
  // Trying the likely variant first saves doing both here as well.
  if (runtime::Program *program = predictProgram(arguments)) {
    Result<unsigned> launched = run(*program);
    if (launched)
      return places.streams.end(*device);
    if (runtime::isDriverFailure(launched.error()) ||
        runtime::isOutOfMemory(launched.error()) ||
        isFailedAssertion(launched.error()) || isInterruption(launched.error()))
      device->throwFailure(launched.error());
  }
  if (Result<unsigned> launched = run(selectProgram(arguments)); !launched)
    device->throwFailure(launched.error());
  places.streams.end(*device);
}

void Executable::launchStaged(std::span<const CallArgument> arguments,
                              CallPlaces &places) {
  check(checkCall(kernel.signature, arguments));
  StagedCall staged = [&] {
    WithoutGil released;
    return take(StagedCall::upload(*device->gpu, kernel.signature, arguments,
                                   places.residents, places.fresh));
  }();
  enqueue(staged.getArguments(), places);
  device->synchronize();
  WithoutGil released;
  check(staged.download());
}

void Executable::launch(std::span<const CallArgument> arguments,
                        CallPlaces &places) {
  if (reference) {
    WithoutGil released;
    return check(reference->run(arguments));
  }
  noteWrites(kernel.signature, arguments);
  if (places.place.cudaOrdinal >= 0)
    return enqueue(arguments, places);
  if (!places.place.device)
    return launchStaged(arguments, places);
  enqueue(arguments, places);
  runtime::Queue &queue = *device->getOwnQueue();
  WithoutGil released;
  check(queue.submitUnlessBusy());
}

/// The name of a bundle's only kernel, and those of its arguments.
static nb::tuple describeKernel(const nb::bytes &bytes) {
  Bundle bundle = parseBundle(bytes);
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
      .def("preload", &Executable::preload)
      .def("add_expected", &Executable::addExpected);
  module.def(
      "link_program",
      [](Device &device, const nb::bytes &source, nb::object loadKernel) {
        return new Executable(std::make_unique<LinkedPrograms>(
                                  device, source, std::move(loadKernel)),
                              device);
      },
      nb::keep_alive<0, 1>());
  module.def("describe_kernel", describeKernel);
}

} // namespace weft::python
