// A value or the reason that there is none, for code that links no LLVM.

#ifndef WEFT_SUPPORT_RESULT_H
#define WEFT_SUPPORT_RESULT_H

#include <cassert>
#include <optional>
#include <sstream>
#include <string>
#include <utility>
#include <variant>

namespace weft {

/// A message for the user: lower case, with no full stop.
struct Error {
  std::string message;
};

/// Streams `parts` into one message.
template <typename... Parts>
Error makeError(const Parts &...parts) {
  std::ostringstream message;
  (message << ... << parts);
  return {message.str()};
}

template <typename T>
class [[nodiscard]] Result {
public:
  Result(T value) : state(std::move(value)) {}
  Result(Error error) : state(std::move(error)) {}

  explicit operator bool() const { return state.index() == 0; }
  T &operator*() { return *operator->(); }
  const T &operator*() const { return *operator->(); }
  T *operator->() {
    assert(*this && "the result is an error");
    return std::get_if<0>(&state);
  }
  const T *operator->() const {
    assert(*this && "the result is an error");
    return std::get_if<0>(&state);
  }
  const Error &error() const {
    assert(!*this && "the result is a value");
    return *std::get_if<1>(&state);
  }

private:
  std::variant<T, Error> state;
};

/// Success (the default), or the reason for failure.
class [[nodiscard]] Status {
public:
  Status() = default;
  Status(Error error) : reason(std::move(error)), failed(true) {}

  explicit operator bool() const { return !failed; }
  const Error &error() const { return reason; }

private:
  Error reason;
  bool failed = false;
};

} // namespace weft

#endif // WEFT_SUPPORT_RESULT_H
