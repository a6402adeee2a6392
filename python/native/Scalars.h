// Python's numbers as scalar arguments.

#ifndef WEFT_PYTHON_NATIVE_SCALARS_H
#define WEFT_PYTHON_NATIVE_SCALARS_H

#include "Bindings.h"
#include "Bundle/Array.h"

namespace weft::python {

/// Converts a `bool`, `int` or `float`. Floats round, and integers must fit. An
/// error continues a sentence that starts with the argument.
Result<Scalar> convertNumber(nb::handle number, ElementType type);

} // namespace weft::python

#endif // WEFT_PYTHON_NATIVE_SCALARS_H
