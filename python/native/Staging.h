// Copies of a call's host arrays on a GPU.

#ifndef WEFT_PYTHON_NATIVE_STAGING_H
#define WEFT_PYTHON_NATIVE_STAGING_H

#include "Runtime/Device.h"

#include <bitset>

namespace weft::python {

/// A bit for each argument of a call.
using ArgumentSet = std::bitset<kMaxArguments>;

/// Between host arrays of one shape and width, neither of them packed.
void copyElements(const Array &to, const Array &from);

class StagedCall {
public:
  /// `host` has passed `checkCall`, and outlives the result. Its `residents`
  /// are on the device already.
  static Result<StagedCall> upload(runtime::Device &device,
                                   const Signature &signature,
                                   std::span<const CallArgument> host,
                                   ArgumentSet residents);

  std::span<const CallArgument> getArguments() const { return arguments; }

  /// Copies back the elements of written arrays, and no byte between them.
  Status download() const;

private:
  struct Copy {
    const Array *host;
    /// The array as it lies in the buffer; its address is an offset.
    Array image;
    std::shared_ptr<runtime::Buffer> buffer;
    bool written = false;
  };

  std::vector<CallArgument> arguments;
  std::vector<Copy> copies;
};

} // namespace weft::python

#endif // WEFT_PYTHON_NATIVE_STAGING_H
