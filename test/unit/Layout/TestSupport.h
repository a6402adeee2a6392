// Random layouts, and point-by-point evaluation to check the algebra against.

#ifndef WEFT_TEST_UNIT_LAYOUT_TESTSUPPORT_H
#define WEFT_TEST_UNIT_LAYOUT_TESTSUPPORT_H

#include "weft/Layout/Notation.h"

#include <gtest/gtest.h>

#include <random>

namespace weft::test {

using Offsets = std::vector<int64_t>;

/// The value of a result that should be good. GoogleTest reports the exception.
template <typename T>
T must(Result<T> result) {
  if (!result)
    throw std::runtime_error(result.error().message);
  return std::move(*result);
}

inline Layout parse(std::string_view text) { return must(Layout::parse(text)); }

/// What `weft-layout --batch` prints.
inline std::string answer(std::string_view expression) {
  Result<LayoutValue> value = evaluate(expression);
  return value ? toString(*value) : "error: " + value.error().message;
}

template <typename AnyLayout>
Offsets tabulate(const AnyLayout &layout) {
  Offsets offsets(layout.size());
  for (int64_t i = 0; i < layout.size(); ++i)
    offsets[i] = layout(i);
  return offsets;
}

/// The definition of a layout. The last leaf takes what is left of the index.
inline int64_t offsetOf(const std::vector<Layout::Mode> &leaves,
                        int64_t index) {
  int64_t offset = 0;
  for (size_t i = 0; i + 1 < leaves.size(); ++i) {
    offset += index % leaves[i].size * leaves[i].stride;
    index /= leaves[i].size;
  }
  return offset + index * leaves.back().stride;
}

/// Gives the same layouts with every standard library.
class Generator {
public:
  int64_t between(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(engine() % (high - low + 1));
  }

  Layout any(int64_t maxLeaves, int64_t minStride, int64_t maxStride) {
    std::vector<Layout::Mode> leaves(between(1, maxLeaves));
    for (Layout::Mode &leaf : leaves)
      leaf = {between(1, 6), between(minStride, maxStride)};
    return nest(leaves);
  }

  /// One to one. Each stride is up to `maxGap` times what it need be, plus up
  /// to `maxPadding`; with 1 and 0 the layout is a permutation.
  Layout injective(int64_t maxLeaves, int64_t maxGap, int64_t maxPadding = 0) {
    std::vector<Layout::Mode> leaves;
    int64_t extent = 1;
    for (int64_t count = between(1, maxLeaves); count > 0; --count) {
      int64_t stride = extent * between(1, maxGap);
      stride += between(0, maxPadding);
      int64_t size = between(1, 4);
      leaves.insert(leaves.begin() + between(0, std::ssize(leaves)),
                    {size, stride});
      extent = size * stride;
    }
    return nest(leaves);
  }

  Swizzle swizzle() {
    auto bits = static_cast<int>(between(0, 3));
    auto base = static_cast<int>(between(0, 3));
    auto shift = static_cast<int>(between(bits, 4));
    return must(Swizzle::get(bits, base, between(0, 1) ? shift : -shift));
  }

  /// Groups `leaves` at random.
  Layout nest(std::span<const Layout::Mode> leaves) {
    if (leaves.size() == 1 && between(0, 7) > 0)
      return must(Layout::leaf(leaves[0].size, leaves[0].stride));
    std::vector<Layout> modes;
    int64_t longest = std::max<int64_t>(std::ssize(leaves) - 1, 1);
    while (!leaves.empty()) {
      int64_t count = between(1, std::min(longest, std::ssize(leaves)));
      modes.push_back(nest(leaves.first(count)));
      leaves = leaves.subspan(count);
    }
    return must(Layout::tuple(std::move(modes)));
  }

private:
  std::mt19937_64 engine{1};
};

} // namespace weft::test

#endif // WEFT_TEST_UNIT_LAYOUT_TESTSUPPORT_H
