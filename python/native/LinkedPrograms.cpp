#include "LinkedPrograms.h"

#include "Bundle/CallCheck.h"
#include "CAPI/Recovery.h"
#include "Executable.h"
#include "Gil.h"
#include "Lifetime.h"

namespace weft::python {

static Linker parseProgram(const nb::bytes &source) {
  std::string text(source.c_str(), source.size());
  Result<Linker> parsed = Error();
  check(runRecovering([&] { parsed = Linker::parse(text); }));
  return take(std::move(parsed));
}

LinkedPrograms::LinkedPrograms(Device &device, const nb::bytes &source,
                               nb::object loadKernel)
    : device(device), linker(parseProgram(source)),
      loadKernel(std::move(loadKernel)), names(linker.getKernelNames()) {}

Executable &LinkedPrograms::getKernel(size_t step) {
  const std::string &name = names[step];
  if (!kernels.contains(name))
    kernels.emplace(name, callPython(loadKernel, toText(name)));
  return nb::cast<Executable &>(kernels.at(name));
}

std::shared_ptr<runtime::Program>
LinkedPrograms::link(const Parts &parts) const {
  std::vector<const Variant *> variants;
  Parts taken;
  const runtime::DeviceInfo &info = device.gpu->getInfo();
  for (const runtime::Program *part : parts) {
    variants.push_back(part ? part->getBundle().kernels[0].variants.data()
                            : nullptr);
    if (part)
      taken.push_back(part);
  }
  Bundle bundle{.target = info.target,
                .api = info.api,
                .kernels = {{getSignature(), {linker.link(variants)}}}};
  return guardRelease(
      take(runtime::Program::link(device.gpu, std::move(bundle), taken)));
}

static std::string describeCall(std::span<const CallArgument> arguments) {
  std::string text;
  auto add = [&](const auto &value) {
    text.append(reinterpret_cast<const char *>(&value), sizeof value);
  };
  for (const CallArgument &argument : arguments) {
    if (const auto *scalar = std::get_if<Scalar>(&argument)) {
      add(isFloat(scalar->type) ? 0 : scalar->bits);
      continue;
    }
    const auto &array = std::get<Array>(argument);
    add(static_cast<uint8_t>(array.address));
    add(array.rank);
    for (unsigned dim = 0; dim < array.rank; ++dim)
      add(std::array{array.shape[dim], array.strides[dim]});
  }
  return text;
}

runtime::Program &
LinkedPrograms::select(std::span<const CallArgument> arguments) {
  std::string call = describeCall(arguments);
  if (auto known = calls.find(call); known != calls.end())
    return *known->second;

  ExprInputs inputs = device.gpu->getInfo().getInputs(arguments);
  check(checkCallOnDevice(getSignature(), inputs));
  Parts parts(names.size());
  linker.forEachStep(inputs, [&](size_t step, auto own) {
    parts[step] = &getKernel(step).selectForChecked(own);
  });
  std::shared_ptr<runtime::Program> &program = programs[parts];
  if (!program)
    program = link(parts);
  constexpr size_t kMaxCalls = 256;
  if (calls.size() >= kMaxCalls)
    calls.clear();
  return *(calls[call] = program.get());
}

void LinkedPrograms::preload() {
  for (size_t step = 0; step < names.size(); ++step)
    getKernel(step).preload();
}

} // namespace weft::python
