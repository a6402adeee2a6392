// Short ways to write calls and signatures, and to check refusals.

#ifndef WEFT_TEST_UNIT_BUNDLE_TESTSUPPORT_H
#define WEFT_TEST_UNIT_BUNDLE_TESTSUPPORT_H

#include "Bundle/Bundle.h"

#include <algorithm>
#include <gtest/gtest.h>

namespace weft::test {

/// Without `strides` it is row-major.
inline Array makeArray(uint64_t address, const std::vector<int64_t> &shape,
                       const std::vector<int64_t> &strides = {},
                       ElementType type = ElementType::F32) {
  Array array = Array::dense(type, shape, address);
  std::ranges::copy(strides, array.strides.begin());
  return array;
}

/// An array argument of any extents and strides.
inline Argument declareArray(std::string name, unsigned rank, bool written,
                             ElementType type = ElementType::F32) {
  std::vector<std::optional<int64_t>> unknown(rank);
  return {std::move(name), type,  true,     unknown,
          unknown,         false, !written, written};
}

template <typename Outcome>
testing::AssertionResult succeeds(const Outcome &outcome) {
  if (outcome)
    return testing::AssertionSuccess();
  return testing::AssertionFailure() << outcome.error().message;
}

template <typename Outcome>
testing::AssertionResult failsWith(const Outcome &outcome,
                                   std::string_view part) {
  if (outcome)
    return testing::AssertionFailure() << "it succeeded";
  if (outcome.error().message.find(part) == std::string::npos)
    return testing::AssertionFailure() << outcome.error().message;
  return testing::AssertionSuccess();
}

} // namespace weft::test

#endif // WEFT_TEST_UNIT_BUNDLE_TESTSUPPORT_H
