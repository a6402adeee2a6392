// The functions of the layout notation, and the operands that they take.

#ifndef WEFT_LAYOUT_FUNCTIONS_H
#define WEFT_LAYOUT_FUNCTIONS_H

#include "Layout/Scanner.h"
#include "weft/Layout/Algebra.h"
#include "weft/Layout/Notation.h"

namespace weft {

/// A value inside an expression. Errors about it give its column.
struct Operand {
  /// An `IntTree` is an integer, a tiler or a coordinate, as its use decides.
  std::variant<SwizzledLayout, Swizzle, IntTree, Tiler> value;
  size_t column;

  Result<SwizzledLayout> asLayout() const;
  Result<Layout> asPlainLayout() const;
  Result<int64_t> asInteger() const;
  Result<Tiler> asTiler() const;
  Result<Coordinate> asCoordinate() const;
  Error expected(std::string_view wanted) const;
};

struct Call {
  std::vector<Operand> arguments;
  size_t column;

  /// Places the outcome of an operation, good or bad, at this call.
  template <typename T>
  Result<Operand> finish(Result<T> result) const {
    if (!result)
      return errorAtColumn(column, result.error().message);
    return Operand{std::move(*result), column};
  }
};

struct NotationFunction {
  std::string_view name;
  /// As shown to a user who gives the wrong number.
  std::string_view parameters;
  size_t minArguments;
  size_t maxArguments;
  Result<Operand> (*apply)(const Call &);
};

std::span<const NotationFunction> getNotationFunctions();

} // namespace weft

#endif // WEFT_LAYOUT_FUNCTIONS_H
