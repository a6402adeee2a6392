#include "DeviceRun.h"

#include "Runtime/Timing.h"

namespace weft::run {

Result<DeviceRun> DeviceRun::upload(runtime::Device &device,
                                    const Arguments &arguments) {
  DeviceRun run;
  std::vector<Array> views;
  for (const Arguments::Entry &entry : arguments.arrays) {
    std::span<const char> memory = entry.array.getMemory();
    auto buffer = device.allocate(memory.size(), runtime::Memory::Device);
    if (!buffer)
      return buffer.error();
    Status status = (*buffer)->write(0, memory.data(), memory.size());
    if (status)
      status =
          (*buffer)->place(views.emplace_back(entry.array.getRelativeView()));
    if (!status)
      return status.error();
    run.buffers.push_back(std::move(*buffer));
  }
  run.call = arguments.bind(views);
  auto queue = device.createQueue();
  if (!queue)
    return queue.error();
  run.queue = std::move(*queue);
  return run;
}

Status DeviceRun::run(runtime::Program &program, unsigned kernel) {
  Result<unsigned> variant = queue->launch(program, kernel, call);
  return variant ? queue->wait() : variant.error();
}

Result<double> DeviceRun::time(runtime::Program &program, unsigned kernel) {
  return runtime::timeCall(*queue, program, kernel, call);
}

Status DeviceRun::download(Arguments &arguments, bool all) const {
  for (size_t index = 0; index < buffers.size(); ++index) {
    std::span<char> memory = arguments.arrays[index].array.getMemory();
    if (all || arguments.arrays[index].written)
      if (Status status = buffers[index]->read(0, memory.data(), memory.size());
          !status)
        return status;
  }
  return {};
}

} // namespace weft::run
