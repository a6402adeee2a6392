// Both questions come down to one: does `sum(step[i] * x[i]) = target` have a
// solution with `0 <= x[i] <= bound[i]`?

#include "Bundle/Overlap.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>

namespace weft {
namespace {

class Equation {
public:
  /// Keeps terms in order of falling step, and merges those of equal step.
  void add(int64_t step, int64_t bound) {
    if (step == 0 || bound == 0)
      return;
    unsigned at = 0;
    while (at < size && terms[at].step > step)
      ++at;
    if (at < size && terms[at].step == step) {
      terms[at].bound += bound;
      return;
    }
    for (unsigned i = size++; i > at; --i)
      terms[i] = terms[i - 1];
    terms[at] = {step, bound};
  }

  Overlap solve(int64_t target) {
    for (unsigned i = size; i-- > 0;)
      reach[i] = reach[i + 1] + terms[i].step * terms[i].bound;
    return search(0, target);
  }

private:
  /// The large terms add a multiple of their common divisor, so the small ones
  /// must supply the remainder. This settles slices of one matrix at once.
  bool canSupplyRemainders(unsigned first, int64_t target) const {
    int64_t divisor = 0;
    for (unsigned i = first; i < size && divisor != 1; ++i) {
      divisor = std::gcd(divisor, terms[i].step);
      if (target % divisor > reach[i + 1])
        return false;
    }
    return true;
  }

  Overlap search(unsigned first, int64_t target) {
    if (target == 0)
      return Overlap::Yes;
    if (target < 0 || target > reach[first] ||
        !canSupplyRemainders(first, target))
      return Overlap::No;
    auto [step, bound] = terms[first];
    for (int64_t x = std::min(bound, target / step);
         x >= 0 && target - x * step <= reach[first + 1]; --x) {
      if (--work < 0)
        return Overlap::Unknown;
      if (Overlap found = search(first + 1, target - x * step);
          found != Overlap::No)
        return found;
    }
    return Overlap::No;
  }

  struct Term {
    int64_t step;
    int64_t bound;
  };
  static constexpr unsigned kMaxTerms = 2 * kMaxRank + 1;

  std::array<Term, kMaxTerms> terms = {};
  /// The largest sum of the terms from each index on.
  std::array<int64_t, kMaxTerms + 1> reach = {};
  unsigned size = 0;
  int work = 1 << 14;
};

/// Adds the terms that count nibbles up from the lowest of `array`, and returns
/// that nibble's position relative to element 0, then the highest one's.
std::pair<int64_t, int64_t> addNibbleTerms(const Array &array,
                                           Equation &equation) {
  // Packed storage has no gaps, so it counts as one wide element.
  int64_t width =
      array.packing ? 2 * array.getSpan()->size() : getBitWidth(array.type) / 4;
  int64_t lowest = 0;
  int64_t highest = width - 1;
  equation.add(1, width - 1);
  for (unsigned dim = 0; dim < array.rank && !array.packing; ++dim) {
    if (array.shape[dim] == 1)
      continue;
    int64_t step = array.strides[dim] * width;
    equation.add(std::abs(step), array.shape[dim] - 1);
    (step < 0 ? lowest : highest) += step * (array.shape[dim] - 1);
  }
  return {lowest, highest};
}

} // namespace

Overlap findOverlap(const Array &a, const Array &b) {
  if (a.buffer != b.buffer)
    return Overlap::No;
  ByteSpan spanA = a.getSpan().value_or(ByteSpan{});
  ByteSpan spanB = b.getSpan().value_or(ByteSpan{});
  auto distance = static_cast<int64_t>(b.address - a.address);
  if (spanA.size() == 0 || spanB.size() == 0 ||
      distance >= spanA.end - spanB.begin ||
      distance <= spanA.begin - spanB.end)
    return Overlap::No;

  // Counting up from the bottom of `a` meets counting down from the top of `b`.
  Equation equation;
  int64_t bottom = addNibbleTerms(a, equation).first;
  int64_t top = 2 * distance + addNibbleTerms(b, equation).second;
  return equation.solve(top - bottom);
}

Overlap findSelfOverlap(const Array &array) {
  if (array.isEmpty() || array.packing)
    return Overlap::No;
  std::array<std::pair<int64_t, int64_t>, kMaxRank> dims;
  unsigned rank = 0;
  for (unsigned dim = 0; dim < array.rank; ++dim)
    if (array.shape[dim] > 1)
      dims[rank++] = {std::abs(array.strides[dim]), array.shape[dim] - 1};
  std::ranges::sort(std::span(dims).first(rank));

  // Two indices differ by 1 + x in `outer`, the dimension of largest stride in
  // which they differ at all, and by x - last in each one inside it.
  int64_t innerReach = 0;
  for (unsigned outer = 0; outer < rank; ++outer) {
    auto [stride, last] = dims[outer];
    if (stride <= innerReach) {
      Equation equation;
      equation.add(stride, last - 1);
      for (auto [innerStride, innerLast] : std::span(dims).first(outer))
        equation.add(innerStride, 2 * innerLast);
      if (Overlap found = equation.solve(innerReach - stride);
          found != Overlap::No)
        return found;
    }
    innerReach += stride * last;
  }
  return Overlap::No;
}

} // namespace weft
