#include "weft/Layout/Distribution.h"

#include "Layout/Digits.h"

#include <algorithm>
#include <bit>
#include <numeric>

namespace weft {

using Digit = Distribution::Digit;
using Digits = Distribution::Digits;

Digits canonicalize(const Digits &digits) {
  Digits merged;
  for (const Digit &digit : digits) {
    if (digit.size == 1)
      continue;
    if (!merged.empty() && merged.back().dim == digit.dim &&
        merged.back().size * merged.back().stride == digit.stride)
      merged.back().size *= digit.size;
    else
      merged.push_back(digit);
  }
  return merged;
}

static int64_t countOf(const Digits &digits) {
  int64_t count = 1;
  for (const Digit &digit : digits)
    count *= digit.size;
  return count;
}

static Coord coordOf(const Digits &digits, size_t rank, int64_t number) {
  Coord coord(rank, 0);
  for (const Digit &digit : digits) {
    if (!digit.isCopies())
      coord[digit.dim] += number % digit.size * digit.stride;
    number /= digit.size;
  }
  return coord;
}

static int64_t numberOf(const Digits &digits, std::span<const int64_t> coord) {
  int64_t number = 0;
  int64_t place = 1;
  for (const Digit &digit : digits) {
    if (!digit.isCopies())
      number += coord[digit.dim] / digit.stride % digit.size * place;
    place *= digit.size;
  }
  return number;
}

bool cutAt(Digits &digits, int dim, int64_t at) {
  for (auto it = digits.begin(); it != digits.end(); ++it) {
    if (it->dim != dim)
      continue;
    int64_t end = it->stride * it->size;
    if (at <= it->stride ? it->stride % at != 0 : at % it->stride != 0)
      return false;
    if (at >= end && at % end != 0)
      return false;
    if (at <= it->stride || at >= end)
      continue;
    if (end % at != 0)
      return false;
    it->size = at / it->stride;
    it = digits.insert(it + 1, {end / at, dim, at});
  }
  return true;
}

Distribution::Distribution(size_t rank, const Digits &threads,
                           const Digits &values)
    : paddedShape(rank, 1), threadDigits(canonicalize(threads)) {
  Digits distinct = values;
  std::erase_if(distinct, [](const Digit &digit) { return digit.isCopies(); });
  valueDigits = canonicalize(distinct);
  for (const Digits *digits : {&threadDigits, &valueDigits})
    for (const Digit &digit : *digits)
      if (!digit.isCopies())
        paddedShape[digit.dim] *= digit.size;
}

/// Sorts the modes of `layout` out by the dimension that they move along.
static Result<Digits> toDigits(const Layout &layout,
                               std::span<const int64_t> shape) {
  Digits digits;
  for (auto [size, stride] : layout.flatten()) {
    if (stride == 0 || size == 1) {
      digits.push_back({size});
      continue;
    }
    const Layout::Mode mode{size, stride};
    for (size_t dim = 0; dim < shape.size() && size > 1; ++dim) {
      if (stride % shape[dim] == 0) {
        stride /= shape[dim];
        continue;
      }
      int64_t inside = std::min(size, shape[dim] / stride);
      if (stride < 0 || shape[dim] % stride != 0 || size % inside != 0)
        break;
      digits.push_back({inside, static_cast<int>(dim), stride});
      size /= inside;
      stride = 1;
    }
    if (size > 1)
      return makeError("the mode ", mode.size, ":", mode.stride,
                       " does not move evenly along the shape's dimensions");
  }
  return digits;
}

Result<Distribution> Distribution::fromLayout(const Layout &layout,
                                              std::span<const int64_t> shape) {
  if (layout.rank() != 2)
    return makeError("a distribution has two modes, thread and value, but ",
                     layout.str(), " has ", layout.rank());
  if (std::ranges::any_of(shape, [](int64_t extent) { return extent < 1; }))
    return makeError("a distribution's extents must be positive");
  Result<Digits> threads = toDigits(layout.mode(0), shape);
  if (!threads)
    return threads.error();
  Result<Digits> values = toDigits(layout.mode(1), shape);
  if (!values)
    return values.error();

  Digits all = *threads;
  all.insert(all.end(), values->begin(), values->end());
  std::ranges::sort(all, {}, &Digit::stride);
  Coord covered(shape.size(), 1);
  for (const Digit &digit : all) {
    if (digit.isCopies())
      continue;
    if (digit.stride != covered[digit.dim])
      return makeError(layout.str(),
                       digit.stride < covered[digit.dim] ? " repeats"
                                                         : " skips",
                       " elements along dimension ", digit.dim);
    covered[digit.dim] *= digit.size;
  }
  for (size_t dim = 0; dim < shape.size(); ++dim)
    if (covered[dim] != shape[dim])
      return makeError(layout.str(), " covers ", covered[dim], " of the ",
                       shape[dim], " elements along dimension ", dim);
  return Distribution(shape.size(), *threads, *values);
}

static int64_t smallestFactor(int64_t number) {
  int64_t factor = 2;
  while (number % factor != 0)
    ++factor;
  return factor;
}

Distribution Distribution::blocked(std::span<const int64_t> shape,
                                   int fastestDim, int64_t vector,
                                   int64_t threadCount) {
  std::vector<int> order{fastestDim};
  for (int dim = static_cast<int>(shape.size()) - 1; dim >= 0; --dim)
    if (dim != fastestDim)
      order.push_back(dim);
  vector = std::gcd(vector, shape[fastestDim]);
  Coord runs(shape.begin(), shape.end());
  runs[fastestDim] /= vector;

  // Prefer thread counts that divide the tile, but pad an odd row rather than
  // leave neighbouring threads far apart.
  constexpr int64_t kMinNeighbours = 4;
  Coord spread(shape.size(), 1);
  int64_t idle = threadCount;
  for (int dim : order) {
    spread[dim] = std::gcd(idle, runs[dim]);
    if (dim == fastestDim && spread[dim] < kMinNeighbours)
      spread[dim] = std::gcd(idle, static_cast<int64_t>(std::bit_ceil(
                                       static_cast<uint64_t>(runs[dim]))));
    idle /= spread[dim];
  }
  std::vector<int> slowestFirst(order.rbegin(), order.rend());
  for (int dim : slowestFirst)
    while (idle > 1 && spread[dim] < runs[dim]) {
      int64_t factor = smallestFactor(idle);
      spread[dim] *= factor;
      idle /= factor;
    }

  Digits threads;
  Digits values{{vector, fastestDim, 1}};
  for (int dim : order) {
    int64_t run = dim == fastestDim ? vector : 1;
    threads.push_back({spread[dim], dim, run});
    values.push_back(
        {(runs[dim] + spread[dim] - 1) / spread[dim], dim, run * spread[dim]});
  }
  threads.push_back({idle});
  return {shape.size(), threads, values};
}

Layout Distribution::toLayout() const {
  Coord places(rank(), 1);
  std::exclusive_scan(paddedShape.begin(), paddedShape.end(), places.begin(),
                      int64_t{1}, std::multiplies<>());
  auto toModes = [&](const Digits &digits) {
    std::vector<Layout::Mode> modes;
    for (const Digit &digit : digits)
      modes.push_back({digit.size, digit.isCopies()
                                       ? 0
                                       : digit.stride * places[digit.dim]});
    return *Layout::fromModes(modes);
  };
  return *Layout::tuple({toModes(threadDigits), toModes(valueDigits)});
}

int64_t Distribution::threadCount() const { return countOf(threadDigits); }
int64_t Distribution::valueCount() const { return countOf(valueDigits); }

Coord Distribution::threadCoord(int64_t thread) const {
  return coordOf(threadDigits, rank(), thread);
}

Coord Distribution::valueCoord(int64_t value) const {
  return coordOf(valueDigits, rank(), value);
}

int64_t Distribution::maxThreadCoord(int dim) const {
  return threadCoord(threadCount() - 1)[dim];
}

int64_t Distribution::threadOf(std::span<const int64_t> coord) const {
  return numberOf(threadDigits, coord);
}

int64_t Distribution::valueOf(std::span<const int64_t> coord) const {
  return numberOf(valueDigits, coord);
}

int64_t Distribution::runLength(int dim) const {
  int64_t length = paddedShape[dim];
  for (const Digit &digit : threadDigits)
    if (digit.dim == dim)
      length = std::min(length, digit.stride);
  return length;
}

Distribution Distribution::transposed(std::span<const int64_t> order) const {
  auto relabel = [&](Digits digits) {
    for (Digit &digit : digits)
      if (!digit.isCopies())
        digit.dim = static_cast<int>(std::ranges::find(order, digit.dim) -
                                     order.begin());
    return digits;
  };
  return {rank(), relabel(threadDigits), relabel(valueDigits)};
}

std::optional<Distribution>
Distribution::beforeBroadcast(std::span<const int64_t> from,
                              std::span<const int64_t> to) const {
  int added = static_cast<int>(to.size() - from.size());
  Digits threads = threadDigits;
  Digits values = valueDigits;
  Coord ratios = paddedShape;
  for (int dim = added; dim < static_cast<int>(rank()); ++dim) {
    if (from[dim - added] == 1 && to[dim] != 1)
      continue;
    ratios[dim] = to[dim] / from[dim - added];
    if (!cutAt(threads, dim, ratios[dim]) || !cutAt(values, dim, ratios[dim]))
      return std::nullopt;
  }
  for (Digits *digits : {&threads, &values})
    for (Digit &digit : *digits)
      digit = digit.isCopies() || digit.stride < ratios[digit.dim]
                  ? Digit{digit.size}
                  : Digit{digit.size, digit.dim - added,
                          digit.stride / ratios[digit.dim]};
  return Distribution(from.size(), threads, values);
}

Distribution Distribution::afterBroadcast(std::span<const int64_t> from,
                                          std::span<const int64_t> to) const {
  int added = static_cast<int>(to.size() - from.size());
  Coord ratios(to.begin(), to.end());
  Digits values;
  for (int dim = static_cast<int>(to.size()) - 1; dim >= 0; --dim) {
    if (dim >= added)
      ratios[dim] /= from[dim - added];
    values.push_back({ratios[dim], dim, 1});
  }
  auto append = [&](Digits &result, const Digits &digits) {
    for (const Digit &digit : digits)
      result.push_back(digit.isCopies()
                           ? digit
                           : Digit{digit.size, digit.dim + added,
                                   digit.stride * ratios[digit.dim + added]});
  };
  Digits threads;
  append(threads, threadDigits);
  append(values, valueDigits);
  return {to.size(), threads, values};
}

std::optional<Distribution> Distribution::sliced(int dim,
                                                 int64_t extent) const {
  Digits threads = threadDigits;
  Digits values = valueDigits;
  auto isAbove = [&](const Digit &digit) {
    return digit.dim == dim && digit.stride >= extent;
  };
  if (paddedShape[dim] % extent != 0 || !cutAt(threads, dim, extent) ||
      !cutAt(values, dim, extent) || std::ranges::any_of(threads, isAbove))
    return std::nullopt;
  std::erase_if(values, isAbove);
  return Distribution(rank(), threads, values);
}

size_t Distribution::hash() const {
  size_t hash = rank();
  for (const Digits *digits : {&threadDigits, &valueDigits})
    for (const Digit &digit : *digits)
      hash = ((hash * 31 + digit.size) * 31 + digit.dim) * 31 + digit.stride;
  return hash;
}

std::optional<std::pair<Digits, Digits>> splitDigits(const Digits &digits,
                                                     int64_t at) {
  Digits low;
  Digits high;
  for (const Digit &digit : digits) {
    int64_t below = std::min(at, digit.size);
    if (at % below != 0 || digit.size % below != 0)
      return std::nullopt;
    if (below > 1)
      low.push_back({below, digit.dim, digit.stride});
    if (below < digit.size)
      high.push_back({digit.size / below, digit.dim, digit.stride * below});
    at /= below;
  }
  if (at != 1)
    return std::nullopt;
  return std::pair(low, high);
}

} // namespace weft
