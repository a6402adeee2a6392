// Recognizes a call that expressions can't tell from an earlier one.

#ifndef WEFT_LIB_BUNDLE_CALLFORM_H
#define WEFT_LIB_BUNDLE_CALLFORM_H

#include "Bundle/Expr.h"

namespace weft {

/// Sets `form` to a number that stands for all that an expression can read of
/// `inputs`. A thread remembers its recent forms, and no number is used for
/// two.
ExprInputs withForm(ExprInputs inputs);

} // namespace weft

#endif // WEFT_LIB_BUNDLE_CALLFORM_H
