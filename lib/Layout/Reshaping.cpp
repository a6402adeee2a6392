#include "Layout/Reshaping.h"

#include "Layout/Digits.h"

#include <algorithm>

namespace weft {

using Digit = Distribution::Digit;
using Digits = Distribution::Digits;

/// The `dim` of a digit along which every slot but the first is dead.
constexpr int kDead = -2;

Distribution withThreads(std::span<const int64_t> shape, const Digits &threads,
                         int fastestDim) {
  Digits ascending = threads;
  std::ranges::sort(ascending, {}, &Digit::stride);
  Digits values;
  auto fill = [&](int dim) {
    int64_t covered = 1;
    for (const Digit &digit : ascending)
      if (digit.dim == dim) {
        values.push_back({digit.stride / covered, dim, covered});
        covered = digit.stride * digit.size;
      }
    values.push_back({(shape[dim] + covered - 1) / covered, dim, covered});
  };
  fill(fastestDim);
  for (int dim = static_cast<int>(shape.size()) - 1; dim >= 0; --dim)
    if (dim != fastestDim)
      fill(dim);
  return {shape.size(), threads, values};
}

int getFastestDim(const Distribution &tile) {
  return tile.values().empty() ? static_cast<int>(tile.rank()) - 1
                               : tile.values().front().dim;
}

namespace {
/// The dimensions of two shapes fall into groups that span the same elements.
/// This is where one dimension lies in its group.
struct Place {
  int group = kDead;
  int64_t stride = 1;
  /// Only the slowest dimension of a group may be padded.
  bool isSlowest = false;
};
} // namespace

static std::vector<Place> findPlaces(std::span<const int64_t> shape,
                                     std::span<const int64_t> other) {
  Coord ends{1};
  for (size_t dim = other.size(); dim-- > 0;)
    ends.push_back(ends.back() * other[dim]);
  std::vector<Place> places(shape.size());
  int group = 0;
  int64_t groupStart = 1;
  int64_t covered = 1;
  for (size_t dim = shape.size(); dim-- > 0;) {
    if (shape[dim] == 1)
      continue;
    int64_t end = covered * shape[dim];
    places[dim] = {group, covered / groupStart,
                   std::ranges::binary_search(ends, end)};
    covered = end;
    if (places[dim].isSlowest) {
      ++group;
      groupStart = end;
    }
  }
  return places;
}

static std::optional<Digits> reshapeDigits(Digits digits,
                                           std::span<const int64_t> from,
                                           std::span<const int64_t> to) {
  std::vector<Place> sources = findPlaces(from, to);
  for (int dim = 0; dim < static_cast<int>(from.size()); ++dim)
    if (!sources[dim].isSlowest && !cutAt(digits, dim, from[dim]))
      return std::nullopt;
  for (Digit &digit : digits) {
    if (digit.isCopies())
      continue;
    const Place &place = sources[digit.dim];
    digit = !place.isSlowest && digit.stride >= from[digit.dim]
                ? Digit{digit.size, kDead}
                : Digit{digit.size, place.group, digit.stride * place.stride};
  }
  digits = canonicalize(digits);

  std::vector<Place> targets = findPlaces(to, from);
  for (const Place &place : targets)
    if (place.group != kDead && !cutAt(digits, place.group, place.stride))
      return std::nullopt;
  for (Digit &digit : digits) {
    if (digit.dim < 0)
      continue;
    auto place = std::ranges::find_if(targets, [&](const Place &target) {
      return target.group == digit.dim && target.stride <= digit.stride;
    });
    digit = {digit.size, static_cast<int>(place - targets.begin()),
             digit.stride / place->stride};
  }
  return digits;
}

static Digits withoutDead(Digits digits) {
  std::erase_if(digits, [](const Digit &digit) { return digit.dim == kDead; });
  return digits;
}

std::optional<Distribution> reshaped(const Distribution &tile,
                                     std::span<const int64_t> from,
                                     std::span<const int64_t> to) {
  std::optional<Digits> threads = reshapeDigits(tile.threads(), from, to);
  if (!threads)
    return std::nullopt;
  std::optional<Digits> values = reshapeDigits(tile.values(), from, to);
  Distribution live = values ? Distribution(to.size(), withoutDead(*threads),
                                            withoutDead(*values))
                             : withThreads(to, withoutDead(*threads),
                                           static_cast<int>(to.size()) - 1);
  // Threads that hold nothing pad the first dimension.
  int64_t covered = live.shape().front();
  for (Digit &digit : *threads)
    if (digit.dim == kDead) {
      digit = {digit.size, 0, covered};
      covered *= digit.size;
    }
  return Distribution(to.size(), *threads, live.values());
}

std::optional<Distribution> recut(const Distribution &tile,
                                  std::span<const int64_t> from,
                                  std::span<const int64_t> to) {
  if (from.back() <= to.back())
    return tile.afterBroadcast(from, to);
  int last = static_cast<int>(to.size()) - 1;
  int64_t ratio = from.back() / to.back();
  auto widen = [&](Digits &digits) {
    for (Digit &digit : digits)
      if (digit.dim == last)
        digit.stride /= ratio;
  };
  Digits threads = tile.threads();
  if (std::ranges::any_of(threads, [&](const Digit &digit) {
        return digit.dim == last && digit.stride % ratio != 0;
      }))
    return std::nullopt;
  widen(threads);
  Digits values = tile.values();
  if (tile.shape().back() % ratio != 0 || !cutAt(values, last, ratio))
    return withThreads(to, threads, last);
  std::erase_if(values, [&](const Digit &digit) {
    return digit.dim == last && digit.stride < ratio;
  });
  widen(values);
  return Distribution(to.size(), threads, values);
}

Digits foldThreads(const Digits &threads, int dim, int64_t extent) {
  Digits folded;
  for (const Digit &digit : threads) {
    int64_t kept = digit.dim == dim ? 1 : digit.size;
    while (kept < digit.size &&
           (kept * digit.stride < extent || digit.size % kept != 0))
      ++kept;
    folded.push_back({kept, digit.dim, digit.stride});
    folded.push_back({digit.size / kept});
  }
  return canonicalize(folded);
}

Coord reshapeCoord(std::span<const int64_t> coord,
                   std::span<const int64_t> from, std::span<const int64_t> to) {
  int64_t index = 0;
  for (size_t dim = 0; dim < from.size(); ++dim)
    index = index * from[dim] + coord[dim];
  Coord result(to.size());
  for (size_t dim = to.size(); dim-- > 0; index /= to[dim])
    result[dim] = index % to[dim];
  return result;
}

} // namespace weft
