// Host arrays and kernels for the tests of the CPU reference.

#ifndef WEFT_TEST_UNIT_REFERENCE_HARNESS_H
#define WEFT_TEST_UNIT_REFERENCE_HARNESS_H

#include "Reference/Memory.h"
#include "Reference/Reference.h"
#include "Reference/Tile.h"

#include <gtest/gtest.h>

#include <random>

namespace weft::reference {

/// A dense array that owns its memory.
struct HostArray {
  HostArray(ElementType type, Shape extents,
            const std::vector<double> &values = {})
      : type(type), shape(std::move(extents)), storage(size()) {
    for (size_t i = 0; i < values.size(); ++i)
      set(i, values[i]);
  }

  static HostArray random(ElementType type, Shape shape, unsigned seed) {
    HostArray array(type, std::move(shape));
    std::mt19937 generator(seed);
    for (size_t i = 0; i < array.size(); ++i)
      array.set(i, generator() / 0x1p31 - 1);
    return array;
  }

  size_t size() const { return countElements(shape); }
  Array view() const {
    return Array::dense(type, shape,
                        reinterpret_cast<uintptr_t>(storage.data()));
  }

  void set(size_t i, double value) {
    ScalarType scalar = getScalarType(type);
    Element element =
        scalar.format ? Element(Real::exact(scalar.format->round(value)))
                      : Element(Integer::exact(static_cast<int64_t>(value)));
    writeBits(view(), i, encode(element, scalar));
  }

  double get(size_t i) const {
    Element element =
        decode(readBits(view(), i), getScalarType(type), Rules::None);
    return isFloat(type) ? element.real.value : element.integer.value;
  }

  std::vector<double> values() const {
    std::vector<double> all(size());
    for (size_t i = 0; i < size(); ++i)
      all[i] = get(i);
    return all;
  }

  ElementType type;
  Shape shape;
  std::vector<uint64_t> storage;
};

inline std::string
substitute(std::string text,
           std::initializer_list<std::pair<std::string, std::string>> changes) {
  for (const auto &[from, to] : changes)
    for (size_t at = 0; (at = text.find(from, at)) != std::string::npos;
         at += to.size())
      text.replace(at, from.size(), to);
  return text;
}

/// A kernel whose arguments are arrays, of which it writes the last.
class TestKernel {
public:
  TestKernel(const std::string &source, std::vector<HostArray> arrays)
      : kernel(ReferenceKernel::load(source)), arrays(std::move(arrays)) {}

  /// Gives the last array after a run on the CPU.
  HostArray run() const {
    HostArray output = arrays.back();
    Status status = kernel ? kernel->run(getArguments(output)) : kernel.error();
    EXPECT_TRUE(status) << status.error().message;
    return output;
  }

  /// The summary or the error, had a device left `output`.
  std::string check(const HostArray &output,
                    const CheckOptions &options = {}) const {
    if (!kernel)
      return "error: " + kernel.error().message;
    Result<CheckSummary> summary = kernel->check(getArguments(arrays.back()),
                                                 getArguments(output), options);
    return summary ? summary->str() : "error: " + summary.error().message;
  }

  /// Whether a device may leave `values`, and not because anything would do.
  bool accepts(const std::vector<double> &values, Api api = Api::Cuda) const {
    std::string outcome =
        check({arrays.back().type, arrays.back().shape, values}, {.api = api});
    EXPECT_TRUE(outcome.ends_with("tiles)") || outcome.ends_with("wrong"))
        << outcome;
    return outcome.ends_with("tiles)");
  }

private:
  std::vector<CallArgument> getArguments(const HostArray &last) const {
    std::vector<CallArgument> arguments;
    arguments.reserve(arrays.size());
    for (const HostArray &array : arrays)
      arguments.emplace_back((&array == &arrays.back() ? last : array).view());
    return arguments;
  }

  Result<ReferenceKernel> kernel;
  std::vector<HostArray> arrays;
};

inline testing::AssertionResult mentions(const std::string &text,
                                         const std::string &part) {
  if (text.find(part) != std::string::npos)
    return testing::AssertionSuccess();
  return testing::AssertionFailure() << text;
}

} // namespace weft::reference

#endif // WEFT_TEST_UNIT_REFERENCE_HARNESS_H
