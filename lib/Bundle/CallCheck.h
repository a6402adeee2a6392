// The checks of a call that hold on every device.

#ifndef WEFT_LIB_BUNDLE_CALLCHECK_H
#define WEFT_LIB_BUNDLE_CALLCHECK_H

#include "Bundle/Array.h"
#include "Bundle/Bundle.h"

namespace weft {

/// Checks the count, kinds, types, shapes, strides and alignment of
/// `arguments`, the signature's requirements, and that nothing written overlaps
/// anything. On success every array has a span.
Status checkCall(const Signature &signature,
                 std::span<const CallArgument> arguments);
/// The same for a call on a device, whose size the requirements may read.
Status checkCallOnDevice(const Signature &signature, const ExprInputs &inputs);

/// The index of the first variant whose guard holds for a checked call. A guard
/// that overflows doesn't hold.
Result<unsigned> selectVariant(const Kernel &kernel, const ExprInputs &inputs);

/// The type that a caller may give in place of the argument's own, if any.
std::optional<ElementType> getOtherType(const Argument &argument);

/// Names an argument for a message: `argument 2 ('c')`.
std::string describeArgument(const Signature &signature, unsigned index);

/// Starts a message with the kernel's name.
template <typename... Parts>
Error makeCallError(const Signature &signature, const Parts &...parts) {
  return makeError("kernel '", signature.name, "': ", parts...);
}

/// The error for a call with `count` arguments, which is the wrong number.
Error makeCountError(const Signature &signature, size_t count);

/// The kernel called `name`, or the only one if `name` is empty.
Result<unsigned> findKernel(const Bundle &bundle, std::string_view name);

} // namespace weft

#endif // WEFT_LIB_BUNDLE_CALLCHECK_H
