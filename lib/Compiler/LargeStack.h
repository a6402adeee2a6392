// A stack for MLIR's parser and for passes, which recurse on nested IR and on
// chains of ops.

#ifndef WEFT_LIB_COMPILER_LARGESTACK_H
#define WEFT_LIB_COMPILER_LARGESTACK_H

#include "llvm/Support/thread.h"

namespace weft {

/// Only used pages cost memory.
inline constexpr unsigned kStackBytes = 256 << 20;

inline int runOnLargeStack(int (*tool)(int, char **), int argc, char **argv) {
  int status = 1;
  llvm::thread(std::optional(kStackBytes), [&] {
    status = tool(argc, argv);
  }).join();
  return status;
}

} // namespace weft

#endif // WEFT_LIB_COMPILER_LARGESTACK_H
