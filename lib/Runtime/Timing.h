// How the tools time a call.

#ifndef WEFT_LIB_RUNTIME_TIMING_H
#define WEFT_LIB_RUNTIME_TIMING_H

#include "Runtime/Device.h"

#include <functional>

namespace weft::runtime {

/// The device's time for one call, in seconds. It runs the call twice.
Result<double> timeCall(Queue &queue, Program &program, unsigned kernel,
                        std::span<const CallArgument> arguments);

/// Repeats `timeOnce` for half a second, and at least five times, and gives
/// `median 0.1234 ms over 1001 runs`.
Result<std::string>
describeMedian(const std::function<Result<double>()> &timeOnce);

} // namespace weft::runtime

#endif // WEFT_LIB_RUNTIME_TIMING_H
