#include "Runtime/Timing.h"

#include <algorithm>
#include <chrono>
#include <iomanip>

namespace weft::runtime {

Result<double> timeCall(Queue &queue, Program &program, unsigned kernel,
                        std::span<const CallArgument> arguments) {
  auto launch = [&] {
    Result<unsigned> variant = queue.launch(program, kernel, arguments);
    return variant ? Status() : variant.error();
  };
  // The first run keeps the device busy while the host records the second.
  Status status = launch();
  if (status)
    status = queue.startTimer();
  if (status)
    status = launch();
  if (!status)
    return status.error();
  return queue.stopTimer();
}

Result<std::string>
describeMedian(const std::function<Result<double>()> &timeOnce) {
  using Clock = std::chrono::steady_clock;
  constexpr size_t kMinRuns = 5, kMaxRuns = 1001;
  Clock::time_point deadline = Clock::now() + std::chrono::milliseconds(500);
  std::vector<double> seconds;
  while (seconds.size() < kMinRuns ||
         (seconds.size() < kMaxRuns && Clock::now() < deadline)) {
    Result<double> once = timeOnce();
    if (!once)
      return once.error();
    seconds.push_back(*once);
  }
  std::ranges::sort(seconds);
  double median =
      (seconds[seconds.size() / 2] + seconds[(seconds.size() - 1) / 2]) / 2;
  std::ostringstream text;
  text << "median " << std::fixed << std::setprecision(4) << median * 1e3
       << " ms over " << seconds.size() << " runs";
  return text.str();
}

} // namespace weft::runtime
