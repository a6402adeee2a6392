#include "Layout/Exchange.h"

#include "Layout/Move.h"

#include <algorithm>
#include <numeric>

namespace weft {

/// Shuffles that cost about as much as the two barriers around shared memory.
constexpr int64_t kBarrierCost = 8;

Exchange planExchange(const Distribution &from, const Distribution &to,
                      std::span<const int64_t> shape, int64_t lanes,
                      int64_t pack) {
  Coord extents(shape.begin(), shape.end());
  return planExchange({from, extents, to, extents, Coord(shape.size(), 0)},
                      lanes, pack);
}

/// Moves `coord` from the result to the source, unless it is outside either.
static bool findSource(const Move &move, Coord &coord) {
  for (size_t dim = 0; dim < coord.size(); ++dim) {
    if (coord[dim] >= move.toShape[dim])
      return false;
    coord[dim] += move.origin[dim];
    if (coord[dim] < 0 || coord[dim] >= move.fromShape[dim])
      return false;
  }
  return true;
}

Exchange planExchange(const Move &move, int64_t lanes, int64_t pack) {
  const Distribution &from = move.from;
  const Distribution &to = move.to;
  int dim = 0;
  int64_t width = 1;
  for (int other = 0; other < static_cast<int>(to.rank()); ++other)
    if (int64_t run =
            std::gcd(std::gcd(pack, move.origin[other]),
                     std::gcd(from.runLength(other), to.runLength(other)));
        run > width) {
      dim = other;
      width = run;
    }

  std::vector<Coord> starts;
  std::vector<int64_t> copies;
  for (int64_t thread = 0; thread < to.threadCount(); ++thread) {
    starts.push_back(to.threadCoord(thread));
    copies.push_back(thread - from.threadOf(from.threadCoord(thread)));
  }

  Exchange exchange{Exchange::Kind::Moves, {}};
  int64_t shuffles = 0;
  Coord coord(to.rank());
  for (const TileAccess::Step &run :
       TileAccess::vectors(to, dim, width).steps) {
    Exchange::Step step{run, {}};
    for (int64_t thread = 0; thread < to.threadCount(); ++thread) {
      std::ranges::transform(starts[thread], run.coord, coord.begin(),
                             std::plus<>());
      if (!findSource(move, coord))
        continue;
      int64_t holder = from.threadOf(coord) + copies[thread];
      if (holder / lanes != thread / lanes)
        return {};
      if (holder != thread)
        exchange.kind = Exchange::Kind::Shuffles;
      int64_t first = from.valueOf(coord);
      if (std::ranges::any_of(step.candidates,
                              [&](const std::vector<int64_t> &known) {
                                return known.front() == first;
                              }))
        continue;
      std::vector<int64_t> &values = step.candidates.emplace_back();
      for (int64_t i = 0; i < width; ++i, ++coord[dim])
        values.push_back(from.valueOf(coord));
    }
    shuffles += static_cast<int64_t>(step.candidates.size());
    exchange.steps.push_back(std::move(step));
  }
  int64_t throughMemory =
      (from.valueCount() + to.valueCount()) / width + kBarrierCost;
  if (exchange.kind == Exchange::Kind::Shuffles && shuffles > throughMemory)
    return {};
  return exchange;
}

} // namespace weft
