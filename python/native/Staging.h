// Copies of a call's host arrays: on a GPU, and in another form on the host.

#ifndef WEFT_PYTHON_NATIVE_STAGING_H
#define WEFT_PYTHON_NATIVE_STAGING_H

#include "Runtime/Device.h"
#include "View.h"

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

/// The arguments that are copies of the caller's arrays, as those of NumPy's
/// 4-bit arrays are. They must behave as their originals would.
class HostCopies {
public:
  /// `view` has an `original`, and outlives this.
  void add(unsigned argument, const View &view) {
    copies.push_back({argument, &view});
  }

  /// Refuses originals that overlap, and gives those in place a single copy.
  void prepare(const Signature &signature, std::span<CallArgument> arguments);

  /// After the launch.
  void writeBack() const;

private:
  struct Copy {
    unsigned argument;
    const View *view;
    bool needsWriteBack = false;
  };

  void checkOriginals(Signature signature,
                      std::span<const CallArgument> arguments) const;

  std::vector<Copy> copies;
};

} // namespace weft::python

#endif // WEFT_PYTHON_NATIVE_STAGING_H
