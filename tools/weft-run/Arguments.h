// The arguments of the kernel, from the command line to the output files.

#ifndef WEFT_TOOLS_RUN_ARGUMENTS_H
#define WEFT_TOOLS_RUN_ARGUMENTS_H

#include "Bundle/Bundle.h"
#include "HostArray.h"

namespace weft::run {

/// Copying one copies its arrays.
struct Arguments {
  /// Loads or makes each array, and checks the call.
  static Result<Arguments> parse(const Signature &signature,
                                 std::span<const std::string> words);

  /// The call with `views[i]` standing for `arrays[i]`.
  std::vector<CallArgument> bind(std::span<const Array> views) const;
  std::vector<CallArgument> bindOnHost() const;

  /// Fails if the run changed a guard, or an array that it should only read.
  Status checkUntouched(const Signature &signature,
                        const Arguments &before) const;
  Status saveOutputs() const;

  struct Entry {
    HostArray array;
    /// The first argument that it is passed as.
    unsigned argument = 0;
    bool written = false;
    /// Empty if it is not saved.
    std::string outputPath;
  };

  std::vector<Entry> arrays;
  /// For each argument, a scalar or an index into `arrays`. The two sides of an
  /// in-place call share an index.
  std::vector<std::variant<Scalar, size_t>> slots;
};

} // namespace weft::run

#endif // WEFT_TOOLS_RUN_ARGUMENTS_H
