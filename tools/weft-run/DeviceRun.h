// One call's arrays on a GPU, and the runs that use them.

#ifndef WEFT_TOOLS_RUN_DEVICERUN_H
#define WEFT_TOOLS_RUN_DEVICERUN_H

#include "Arguments.h"
#include "Runtime/Device.h"

namespace weft::run {

class DeviceRun {
public:
  /// Copies each array to the device, guards and all.
  static Result<DeviceRun> upload(runtime::Device &device,
                                  const Arguments &arguments);

  std::span<const CallArgument> getCall() const { return call; }

  Status run(runtime::Program &program, unsigned kernel);
  /// Runs twice, and returns the seconds that the second run took.
  Result<double> time(runtime::Program &program, unsigned kernel);
  /// Copies back the written arrays, and with `all` the others too.
  Status download(Arguments &arguments, bool all) const;

private:
  std::vector<std::shared_ptr<runtime::Buffer>> buffers;
  std::vector<CallArgument> call;
  std::unique_ptr<runtime::Queue> queue;
};

} // namespace weft::run

#endif // WEFT_TOOLS_RUN_DEVICERUN_H
