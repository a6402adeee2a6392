#include "Layout/Combining.h"

#include "Layout/Reshaping.h"

#include <algorithm>
#include <bit>
#include <numeric>

namespace weft {

using Digit = Distribution::Digit;
using Digits = Distribution::Digits;

/// A thread combines this many elements sooner than it could share them out,
/// and twice as many sooner than it would wait at another barrier.
constexpr int64_t kRun = 8;

namespace {
struct ThreadDigit : Digit {
  /// 0 unless it is a bit of the lane's number along the combined dimension.
  int64_t mask = 0;

  bool isFar(int along) const { return dim == along && mask == 0; }
};
} // namespace

static std::vector<ThreadDigit> splitOffLanes(const Distribution &tile, int dim,
                                              int64_t lanes) {
  std::vector<ThreadDigit> digits;
  int64_t place = 1;
  for (Digit digit : tile.threads()) {
    for (; digit.dim == dim && digit.size % 2 == 0 && lanes % (2 * place) == 0;
         digit.size /= 2, digit.stride *= 2, place *= 2)
      digits.push_back({{2, dim, digit.stride}, place});
    if (digit.size > 1)
      digits.push_back({digit});
    place *= digit.size;
  }
  return digits;
}

std::vector<LaneBit> getLaneBits(const Distribution &tile, int dim,
                                 int64_t lanes) {
  std::vector<LaneBit> bits;
  for (const ThreadDigit &digit : splitOffLanes(tile, dim, lanes))
    if (digit.mask != 0)
      bits.push_back({digit.mask, digit.stride});
  std::ranges::sort(bits, {}, &LaneBit::stride);
  return bits;
}

std::optional<int64_t> getFarStride(const Distribution &tile, int dim,
                                    int64_t lanes) {
  std::optional<int64_t> stride;
  for (const ThreadDigit &digit : splitOffLanes(tile, dim, lanes))
    if (digit.isFar(dim))
      stride = std::min(stride.value_or(digit.stride), digit.stride);
  return stride;
}

Partials getPartials(const Distribution &tile, int dim, int64_t extent,
                     int64_t lanes) {
  std::vector<ThreadDigit> digits = splitOffLanes(tile, dim, lanes);
  Digits threads;
  Digits far;
  for (const ThreadDigit &digit : digits) {
    threads.push_back(digit.mask != 0 ? Digit{digit.size} : Digit(digit));
    if (!digit.isFar(dim))
      continue;
    far.push_back(digit);
    // Numbered in the order of their first elements, the live ones come first.
    threads.back().stride = 1;
    for (const ThreadDigit &other : digits)
      if (other.isFar(dim) && other.stride < digit.stride)
        threads.back().stride *= other.size;
  }
  Distribution firsts(tile.rank(), far, {});
  int64_t count = 0;
  for (int64_t partial = 0; partial < firsts.threadCount(); ++partial)
    count += firsts.threadCoord(partial)[dim] < extent ? 1 : 0;
  Digits values = tile.values();
  std::erase_if(values, [&](const Digit &digit) { return digit.dim == dim; });
  return {count, Distribution(tile.rank(), threads, values)};
}

Distribution gatherPartials(const Distribution &tile, int dim,
                            std::span<const int64_t> shape, int64_t lanes) {
  bool lanesSuffice = shape[dim] <= (2 * kRun)
                                        << getLaneBits(tile, dim, lanes).size();
  Digits threads;
  int64_t covered = kRun;
  for (const ThreadDigit &digit : splitOffLanes(tile, dim, lanes)) {
    if (digit.dim != dim) {
      threads.push_back(digit);
    } else if (digit.isFar(dim) && lanesSuffice) {
      threads.push_back({digit.size});
    } else {
      threads.push_back({digit.size, dim, covered});
      covered *= digit.size;
    }
  }
  return withThreads(shape, foldThreads(threads, dim, shape[dim]), dim);
}

Distribution inLongRuns(std::span<const int64_t> shape, int dim,
                        int64_t threadCount) {
  int64_t share =
      std::reduce(shape.begin(), shape.end(), int64_t{1}, std::multiplies<>()) /
      threadCount;
  int64_t run = std::max(
      kRun, static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(share))));
  if (shape[dim] <= std::max(share, 2 * kRun))
    run = shape[dim];
  Coord runs(shape.begin(), shape.end());
  runs[dim] = (shape[dim] + run - 1) / run;
  Coord padded = runs;
  padded[dim] *= run;
  return Distribution::blocked(runs, dim, 1, threadCount)
      .afterBroadcast(runs, padded);
}

} // namespace weft
