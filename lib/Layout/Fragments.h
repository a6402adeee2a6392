// The fragments of hardware matrix instructions, as a table of layouts.

#ifndef WEFT_LIB_LAYOUT_FRAGMENTS_H
#define WEFT_LIB_LAYOUT_FRAGMENTS_H

#include "weft/Layout/Distribution.h"

#include <span>
#include <string_view>

namespace weft {

struct MatrixInstruction {
  std::string_view name;
  /// Element types, as MLIR spells them.
  std::string_view inputType;
  std::string_view accumulatorType;
  int64_t m;
  int64_t n;
  int64_t k;
  /// One issue covers any multiple of `n` columns up to this.
  int64_t maxN;
  /// (thread, value) layouts onto [m, k], [n, k] and [m, n]. An instruction
  /// with none for B reads it from shared memory, asynchronously.
  std::string_view a;
  std::string_view b;
  std::string_view c;

  bool readsShared() const { return b.empty(); }
  int64_t threadCount() const { return fragmentC(n).threadCount(); }

  /// Onto [m, k], [k, n] and [m, columns].
  Distribution fragmentA() const;
  Distribution fragmentB() const;
  Distribution fragmentC(int64_t columns) const;
};

std::span<const MatrixInstruction> getMatrixInstructions();

/// Null if the table has no such row.
const MatrixInstruction *findMatrixInstruction(std::string_view name);

} // namespace weft

#endif // WEFT_LIB_LAYOUT_FRAGMENTS_H
