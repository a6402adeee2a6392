// What the runtime does alike on every device.

#include "Runtime/Device.h"

#include "Bundle/CallCheck.h"
#include "Bundle/Locals.h"
#include "Runtime/Call.h"
#include "Runtime/Constants.h"
#include "Runtime/Cuda/Open.h"
#include "Runtime/LazyCode.h"
#include "Runtime/Vulkan/Open.h"

#include <charconv>
#include <cstring>

namespace weft::runtime {

Status Buffer::checkHolds(const Array &array) const {
  for (int64_t extent : array.getShape())
    if (extent < 0)
      return makeError("has a negative extent in its shape ",
                       formatDims(array.getShape()));
  std::optional<ByteSpan> span = array.getSpan();
  if (span && span->size() == 0)
    return {};
  if (span && array.address <= size &&
      static_cast<uint64_t>(-span->begin) <= array.address &&
      static_cast<uint64_t>(span->end) <= size - array.address)
    return {};
  return makeError("reaches outside its buffer of ", size,
                   " bytes: it starts at byte ", array.address, ", with shape ",
                   formatDims(array.getShape()), " and strides ",
                   formatDims(array.getStrides()));
}

Status Buffer::place(Array &array) const {
  if (Status status = checkHolds(array); !status)
    return status;
  if (device->getInfo().api == Api::Cuda)
    array.address += address;
  else
    array.buffer = this;
  return {};
}

Status Buffer::checkRange(uint64_t offset, size_t bytes) const {
  if (offset > size || bytes > size - offset)
    return makeError("a copy of ", bytes, " bytes at offset ", offset,
                     " reaches outside a buffer of ", size, " bytes");
  return {};
}

Status Buffer::write(uint64_t offset, const void *data, size_t bytes) {
  if (Status status = checkRange(offset, bytes); !status || bytes == 0)
    return status;
  if (!mapping)
    return upload(offset, data, bytes);
  std::memcpy(static_cast<char *>(mapping) + offset, data, bytes);
  return {};
}

Status Buffer::read(uint64_t offset, void *data, size_t bytes) {
  if (Status status = checkRange(offset, bytes); !status || bytes == 0)
    return status;
  if (!mapping)
    return download(offset, data, bytes);
  std::memcpy(data, static_cast<const char *>(mapping) + offset, bytes);
  return {};
}

Program::Program(std::shared_ptr<Device> device, Bundle bundle)
    : device(std::move(device)), bundle(std::move(bundle)) {
  for (const Kernel &kernel : this->bundle.kernels)
    slots.emplace_back(kernel.variants.size());
}

Result<std::shared_ptr<Program>> Program::load(std::shared_ptr<Device> device,
                                               Bundle bundle,
                                               const Program *sibling) {
  if (Status status = device->checkRuns(bundle); !status)
    return status.error();
  auto constants = sibling ? sibling->constants
                           : Constants::upload(*device, bundle.constants);
  if (!constants)
    return constants.error();
  bundle.constants.clear();
  bundle.storage.reset();
  std::shared_ptr<Program> program(
      new Program(std::move(device), std::move(bundle)));
  program->constants = std::move(*constants);
  return program;
}

Result<std::shared_ptr<Program>>
Program::link(std::shared_ptr<Device> device, Bundle bundle,
              std::span<const Program *const> parts) {
  auto program = load(device, std::move(bundle));
  if (!program)
    return program;
  std::vector<std::shared_ptr<VariantCode>> code;
  for (const Program *part : parts)
    code.push_back(part->slots[0][0].code);
  Slot &slot = (*program)->slots[0][0];
  slot.code = std::make_shared<LazyCode>(std::move(device), std::move(code));
  slot.ready = true;
  return program;
}

Status Program::compile(unsigned kernel, unsigned variant) {
  Slot &slot = slots[kernel][variant];
  if (slot.ready.load(std::memory_order_acquire))
    return {};
  std::scoped_lock lock(mutex);
  if (slot.code)
    return {};
  const Kernel &source = bundle.kernels[kernel];
  const Variant &wanted = source.variants[variant];
  Result<std::shared_ptr<VariantCode>> code =
      wanted.locals.empty()
          ? device->compile(source.signature, wanted)
          : std::shared_ptr<VariantCode>(std::make_shared<LazyCode>(
                device, std::vector<std::shared_ptr<VariantCode>>(
                            wanted.launches.size())));
  if (!code)
    return code.error();
  slot.code = std::move(*code);
  slot.ready.store(true, std::memory_order_release);
  return {};
}

Status Program::preload() {
  auto isRefusal = [](const Error &error) {
    return !isDriverFailure(error) && !isOutOfMemory(error);
  };
  for (unsigned kernel = 0; kernel < slots.size(); ++kernel)
    for (unsigned number = 0; number < slots[kernel].size(); ++number) {
      const Kernel &source = bundle.kernels[kernel];
      const Variant &variant = source.variants[number];
      if (Status status = compile(kernel, number); !status) {
        if (variant.isFallback && isRefusal(status.error()))
          continue;
        return status;
      }
      // A launch that the device can't run may be one that no call takes.
      for (size_t launch = 0; launch < variant.launches.size(); ++launch)
        if (auto part = slots[kernel][number].code->find(source.signature,
                                                         variant, launch);
            !part && !isRefusal(part.error()))
          return part.error();
    }
  return {};
}

Result<std::vector<RegisterUse>> Program::getRegisterUse(unsigned kernel,
                                                         unsigned variant) {
  if (Status status = compile(kernel, variant); !status)
    return status.error();
  return slots[kernel][variant].code->getRegisterUse();
}

/// Arrays must be where the device can reach them.
static Status checkResidence(const Device &device, const Signature &signature,
                             std::span<const CallArgument> arguments) {
  for (unsigned index = 0; index < arguments.size(); ++index) {
    const auto *array = std::get_if<Array>(&arguments[index]);
    if (!array || (!array->buffer && device.getInfo().api == Api::Cuda) ||
        array->isEmpty())
      continue;
    const auto *buffer = static_cast<const Buffer *>(array->buffer);
    if (!buffer || &buffer->getDevice() != &device)
      return makeCallError(signature, describeArgument(signature, index),
                           " is not in a buffer of this device");
    if (Status status = buffer->checkHolds(*array); !status)
      return makeCallError(signature, describeArgument(signature, index), " ",
                           status.error().message);
  }
  return {};
}

Result<unsigned> Queue::launch(Program &program, unsigned kernel,
                               std::span<const CallArgument> arguments,
                               ScratchAllocator *scratch,
                               const ArgumentSet &watched) {
  const Kernel &source = program.bundle.kernels[kernel];
  if (program.device != device)
    return makeCallError(source.signature,
                         "it was loaded on another device than the queue's");
  ExprInputs inputs = device->getInfo().getInputs(arguments);
  if (Status status = checkCallOnDevice(source.signature, inputs); !status)
    return status.error();
  if (Status status = checkResidence(*device, source.signature, arguments);
      !status)
    return status.error();

  Result<unsigned> variant = selectVariant(source, inputs);
  if (!variant)
    return variant;
  if (Status status = program.compile(kernel, *variant); !status)
    return status.error();
  Call call{source.signature,
            source.variants[*variant],
            program.slots[kernel][*variant].code,
            program.constants,
            inputs,
            scratch,
            watched};
  if (call.variant.launches.size() > 1) {
    Result<bool> isReplayed = replay(call);
    if (!isReplayed)
      return isReplayed.error();
    if (*isReplayed)
      return variant;
  }
  std::vector<CallArgument> withLocals;
  if (!call.variant.locals.empty())
    call.inputs.arguments = withLocals =
        appendLocals(call.variant.locals, inputs);
  if (Status status = record(call); !status)
    return status.error();
  return variant;
}

Status Queue::follow(Queue &earlier) {
  return makeError("only CUDA's streams can follow each other");
}

static std::string formatCapability(uint32_t capability) {
  return std::to_string(capability / 10) + "." +
         std::to_string(capability % 10);
}

Status Device::checkRuns(const Bundle &bundle) const {
  auto refuse = [&](const auto &...needs) {
    std::string_view target = getDefaultTarget(info);
    return makeError("the target ", bundle.target, " needs ", needs...,
                     "; compile for ", target.substr(0, target.find('+')));
  };
  if (bundle.api != info.api)
    return refuse("a ", getName(bundle.api), " device, but '", info.name,
                  "' is a ", getName(info.api), " device");
  uint32_t has = info.computeCapability;
  uint32_t least = bundle.minComputeCapability;
  uint32_t most = bundle.maxComputeCapability.value_or(UINT32_MAX);
  if (info.api != Api::Cuda || (least <= has && has <= most))
    return {};
  std::string range = formatCapability(least);
  if (most != least)
    range += most == UINT32_MAX ? " or later" : " to " + formatCapability(most);
  if (has < kMinComputeCapability)
    return makeError("'", info.name, "' has compute capability ",
                     formatCapability(has), ", but the target ", bundle.target,
                     " needs ", range, "; use the vulkan device and target");
  return refuse("compute capability ", range, ", but '", info.name, "' has ",
                formatCapability(has));
}

Result<std::unique_ptr<Queue>> Device::adoptCudaStream(void *stream) {
  return makeError("'", info.name, "' is a ", getName(info.api),
                   " device, which has no CUDA streams");
}

static Result<std::shared_ptr<Device>> openBestDevice() {
  auto cuda = openCudaDevice(0);
  if (cuda && (*cuda)->getInfo().computeCapability >= kMinComputeCapability)
    return cuda;
  auto vulkan = openVulkanDevice({});
  if (vulkan || cuda || !isDriverFailure(vulkan.error()))
    return vulkan;
  return makeError(vulkan.error().message, "; and for CUDA, ",
                   cuda.error().message);
}

Result<std::shared_ptr<Device>> openDevice(std::string_view name) {
  if (name.empty())
    return openBestDevice();
  std::string_view api = name.substr(0, name.find(':'));
  std::optional<unsigned> index;
  bool valid = api == "cuda" || api == "vulkan";
  if (valid && api != name) {
    const char *end = std::to_address(name.end());
    auto parsed = std::from_chars(
        std::to_address(name.begin()) + api.size() + 1, end, index.emplace());
    valid = parsed.ec == std::errc() && parsed.ptr == end;
  }
  if (!valid)
    return makeError(
        "unknown device '", name,
        "'; expected cuda or vulkan, optionally with an index as in cuda:1");
  if (api == "cuda")
    return openCudaDevice(index.value_or(0));
  return openVulkanDevice({.selector = index ? std::to_string(*index) : ""});
}

std::string_view getName(Api api) {
  return api == Api::Cuda ? "cuda" : "vulkan";
}

std::string_view getDefaultTarget(const DeviceInfo &info) {
  return info.target;
}

} // namespace weft::runtime
