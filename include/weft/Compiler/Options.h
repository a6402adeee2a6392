// What to compile, and to what.

#ifndef WEFT_COMPILER_OPTIONS_H
#define WEFT_COMPILER_OPTIONS_H

#include <cstdint>
#include <string>

namespace weft {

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
  /// If set, a kernel's general variant suits only calls whose arrays lie so,
  /// as in `0d,1u,-`. A program's stays general.
  std::string placements;
};

} // namespace weft

#endif // WEFT_COMPILER_OPTIONS_H
