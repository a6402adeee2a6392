// A kernel of fixed argument types on one device.

#ifndef WEFT_PYTHON_NATIVE_EXECUTABLE_H
#define WEFT_PYTHON_NATIVE_EXECUTABLE_H

#include "Reference/Reference.h"
#include "Staging.h"
#include "View.h"

#include <map>

namespace weft::python {

/// Compiles each variant when a call first meets its guard. Its methods need
/// the GIL, and release it while they wait.
class Executable {
public:
  /// `compileVariant(n)` returns a bundle that holds only variant `n`. Given
  /// a call's placements instead, it returns one that suits just those, or
  /// `None`.
  Executable(Device &device, const nb::bytes &guards,
             nb::object compileVariant);
  /// For the `cpu` device.
  Executable(const nb::bytes &source, const std::string &name);

  const Signature &getSignature() const { return kernel.signature; }

  /// All the arrays are in `place`, but the `residents`, which are on the
  /// device.
  void launch(std::span<const CallArgument> arguments, Place place,
              ArgumentSet residents);
  /// Compiles every variant, in the driver too. No call compiles after that.
  void preload();

private:
  runtime::Program &getProgram(unsigned variant);
  runtime::Program *getFitted(const ExprInputs &inputs);
  runtime::Program &selectProgram(std::span<const CallArgument> arguments);
  /// The last call's program, unless an earlier variant's guard holds.
  runtime::Program *predictProgram(std::span<const CallArgument> arguments);
  /// `scratchOrdinal` is the GPU on which PyTorch may supply workspaces.
  void enqueue(runtime::Queue &queue, std::span<const CallArgument> arguments,
               int scratchOrdinal = -1);
  void launchStaged(std::span<const CallArgument> arguments,
                    ArgumentSet residents);

  Kernel kernel;
  std::optional<ReferenceKernel> reference;
  Device *device = nullptr;
  nb::object compileVariant;
  /// By variant. One that is set never changes.
  std::vector<std::shared_ptr<runtime::Program>> programs;
  /// By placements; null where the listed variant is as good.
  std::map<std::string, std::shared_ptr<runtime::Program>> fitted;
  unsigned lastVariant = 0;
  bool canPredict = true;
  bool isPreloaded = false;
};

} // namespace weft::python

#endif // WEFT_PYTHON_NATIVE_EXECUTABLE_H
