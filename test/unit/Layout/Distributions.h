// Random distributions, and the element that a thread's value holds.

#ifndef WEFT_TEST_UNIT_LAYOUT_DISTRIBUTIONS_H
#define WEFT_TEST_UNIT_LAYOUT_DISTRIBUTIONS_H

#include "TestSupport.h"
#include "weft/Layout/Distribution.h"

#include <algorithm>
#include <optional>

namespace weft::test {

template <typename T>
T must(std::optional<T> value) {
  if (!value)
    throw std::runtime_error("there is no value");
  return std::move(*value);
}

inline Distribution parseDistribution(std::string_view text,
                                      const Coord &shape) {
  return must(Distribution::fromLayout(parse(text), shape));
}

inline Coord plus(Coord a, const Coord &b) {
  std::ranges::transform(a, b, a.begin(), std::plus<>());
  return a;
}

inline Coord elementAt(const Distribution &tile, int64_t thread,
                       int64_t value) {
  return plus(tile.threadCoord(thread), tile.valueCoord(value));
}

inline bool isInside(const Coord &coord, const Coord &shape) {
  return std::ranges::equal(coord, shape, std::less<>());
}

/// Calls `visit(thread, value, element)`.
template <typename Visit>
void forEachSlot(const Distribution &tile, Visit visit) {
  for (int64_t thread = 0; thread < tile.threadCount(); ++thread)
    for (int64_t value = 0; value < tile.valueCount(); ++value)
      visit(thread, value, elementAt(tile, thread, value));
}

template <typename T>
void shuffle(Generator &random, std::vector<T> &items) {
  for (int64_t i = 1; i < std::ssize(items); ++i)
    std::swap(items[i], items[random.between(0, i)]);
}

/// Up to six digits of sizes 2 to 4, some of them copies.
inline Distribution anyDistribution(Generator &random, int64_t rank) {
  Distribution::Digits threads;
  Distribution::Digits values;
  Coord covered(rank, 1);
  for (int64_t count = random.between(0, 6); count > 0; --count) {
    int64_t size = random.between(2, 4);
    auto dim = static_cast<int>(random.between(0, rank - 1));
    if (random.between(0, 5) == 0) {
      threads.push_back({size});
      continue;
    }
    (random.between(0, 1) ? threads : values)
        .push_back({size, dim, covered[dim]});
    covered[dim] *= size;
  }
  shuffle(random, threads);
  shuffle(random, values);
  return {covered.size(), threads, values};
}

} // namespace weft::test

#endif // WEFT_TEST_UNIT_LAYOUT_DISTRIBUTIONS_H
