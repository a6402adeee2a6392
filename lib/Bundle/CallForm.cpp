#include "Bundle/CallForm.h"

#include <atomic>

namespace weft {
namespace {

struct Form {
  std::vector<uint64_t> words;
  uint64_t number = 0;
};

struct RecentForms {
  static constexpr unsigned kSlotBits = 8;
  std::array<Form, 1U << kSlotBits> slots;
  /// Kept for its memory.
  std::vector<uint64_t> words;
};

} // namespace

static void describe(const ExprInputs &inputs, std::vector<uint64_t> &words) {
  size_t count = 3;
  for (const CallArgument &argument : inputs.arguments) {
    const auto *array = std::get_if<Array>(&argument);
    count += 3 + (array ? 2 * array->rank : 0);
  }
  words.resize(count);
  auto add = [next = words.begin()](auto... values) mutable {
    ((*next++ = static_cast<uint64_t>(values)), ...);
  };
  add(inputs.smCount, inputs.bindingAlignment, inputs.maxBindingBytes);
  for (const CallArgument &argument : inputs.arguments) {
    if (const auto *array = std::get_if<Array>(&argument)) {
      add(array->rank + 1, array->type, array->address % 256);
      for (unsigned dim = 0; dim < array->rank; ++dim)
        add(array->shape[dim], array->strides[dim]);
    } else {
      const auto &scalar = std::get<Scalar>(argument);
      add(0, scalar.type, isFloat(scalar.type) ? 0 : scalar.bits);
    }
  }
}

ExprInputs withForm(ExprInputs inputs) {
  thread_local RecentForms recent;
  describe(inputs, recent.words);
  uint64_t hash = 0;
  for (uint64_t word : recent.words)
    hash = mixHash(hash, word);
  Form &form = recent.slots[hash >> (64 - RecentForms::kSlotBits)];
  static std::atomic<uint64_t> count = 0;
  if (form.words != recent.words)
    form = {recent.words, ++count};
  inputs.form = form.number;
  return inputs;
}

} // namespace weft
