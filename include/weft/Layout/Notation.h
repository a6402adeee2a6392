// Evaluates expressions such as `zipped_divide((8,8):(8,1), [2:1, 4:1])`.
// docs/layouts.md lists the functions.

#ifndef WEFT_LAYOUT_NOTATION_H
#define WEFT_LAYOUT_NOTATION_H

#include "weft/Layout/SwizzledLayout.h"

#include <variant>

namespace weft {

/// What an expression gives: a layout (perhaps plain), a swizzle or a number.
using LayoutValue = std::variant<SwizzledLayout, Swizzle, int64_t>;

/// An error starts with the column at fault, as in `column 7: `.
Result<LayoutValue> evaluate(std::string_view expression);
/// Also fails if the value is not a layout.
Result<SwizzledLayout> evaluateLayout(std::string_view expression);

std::string toString(const LayoutValue &value);

} // namespace weft

#endif // WEFT_LAYOUT_NOTATION_H
