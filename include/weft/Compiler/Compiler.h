// Compiles portable kernels to a bundle, or to raw code.

#ifndef WEFT_COMPILER_COMPILER_H
#define WEFT_COMPILER_COMPILER_H

#include "mlir/IR/BuiltinOps.h"

#include <cstdint>
#include <string>

namespace weft {

/// Registers the tile dialect and the upstream dialects that it works with.
void registerDialects(mlir::DialectRegistry &registry);

/// Registers Weft's passes and pipelines for use by name.
void registerPasses();

enum class Output : uint8_t {
  Bundle,
  /// A bundle with signatures and guards but no launches. It is quick to make,
  /// and tells a caller which variant to ask for.
  Guards,
  Ptx,
  Spirv,
  Llvm,
  /// JSON: the bindings, constants, guard and grid of the raw code.
  Reflection,
  /// Text: vector widths, bank conflicts, conversions and shared memory.
  Report,
};

struct CompileOptions {
  std::string target;
  Output output = Output::Bundle;
  /// Empty for every kernel. Raw code needs exactly one.
  std::string kernel;
  /// `general`, `fastest` or a number. Empty means every variant for a bundle
  /// or a report, and `general` for raw code.
  std::string variant;
};

/// Returns the output's bytes, and leaves `module` as it was. Errors and
/// warnings go to the context's diagnostic handlers.
mlir::FailureOr<std::string> compile(mlir::ModuleOp module,
                                     const CompileOptions &options);

} // namespace weft

#endif // WEFT_COMPILER_COMPILER_H
