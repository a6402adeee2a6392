#include "Reference/Sampler.h"

#include <numbers>
#include <numeric>
#include <random>

namespace weft::reference {

Sampler::Sampler(const Shape &counts, uint64_t seed)
    : total(countElements(counts)) {
  constexpr unsigned kRandomPairs = 32;
  if (total == 0)
    return;
  auto number = [&](auto getCoordinate) {
    int64_t tile = 0;
    for (size_t dim = 0; dim < counts.size(); ++dim)
      tile = tile * counts[dim] + getCoordinate(dim);
    return tile;
  };

  Shape sides, corner(counts.size());
  for (int64_t count : counts)
    sides.push_back(std::min<int64_t>(count, 2));
  do {
    plan(number([&](size_t dim) { return corner[dim] * (counts[dim] - 1); }));
  } while (nextIndex(corner, sides));
  minimum = static_cast<int64_t>(planned.size()) + 2;

  std::mt19937_64 random(seed);
  for (unsigned i = 0; i < kRandomPairs && !counts.empty(); ++i) {
    // The far edges come first, since theirs are the partial tiles.
    size_t edgeDim = i % counts.size();
    bool far = i / counts.size() % 2 == 0;
    plan(number([&](size_t dim) -> int64_t {
      if (dim == edgeDim)
        return far ? counts[dim] - 1 : 0;
      return random() % counts[dim];
    }));
    plan(number([&](size_t dim) -> int64_t {
      return counts[dim] > 2 ? 1 + random() % (counts[dim] - 2)
                             : random() % counts[dim];
    }));
  }

  // The golden ratio spreads any number of steps evenly.
  cursor = random() % total;
  stride = static_cast<uint64_t>(total / std::numbers::phi);
  while (std::gcd(stride, total) != 1)
    ++stride;
}

void Sampler::plan(int64_t tile) {
  if (isPlanned.insert(tile).second)
    planned.push_back(tile);
}

std::optional<int64_t> Sampler::next() {
  if (given == total)
    return std::nullopt;
  if (++given <= std::ssize(planned))
    return planned[given - 1];
  do {
    cursor = (cursor + stride) % total;
  } while (isPlanned.contains(cursor));
  return cursor;
}

} // namespace weft::reference
