// A stack for MLIR's parser and for passes, which recurse on nested IR and on
// chains of ops.

#ifndef WEFT_LIB_COMPILER_LARGESTACK_H
#define WEFT_LIB_COMPILER_LARGESTACK_H

#include "llvm/Support/thread.h"

#include <algorithm>
#include <csignal>

#include <sys/resource.h>

namespace weft {

/// Only used pages cost memory, but all count towards a limit on addresses.
inline unsigned getStackBytes() {
  constexpr rlim_t kMiB = 1 << 20;
  rlimit addresses{RLIM_INFINITY, RLIM_INFINITY};
  getrlimit(RLIMIT_AS, &addresses);
  return std::clamp(addresses.rlim_cur / 32 / kMiB, rlim_t{8}, rlim_t{256}) *
         kMiB;
}

inline int runOnLargeStack(int (*tool)(int, char **), int argc, char **argv) {
  int status = 1;
  llvm::thread(std::optional(getStackBytes()), [&] {
    // LLVM's crash handler brings its own signal stack, and AddressSanitizer
    // unmaps whichever one a thread ends with.
    stack_t signalStack{};
    sigaltstack(nullptr, &signalStack);
    status = tool(argc, argv);
    sigaltstack(&signalStack, nullptr);
  }).join();
  return status;
}

} // namespace weft

#endif // WEFT_LIB_COMPILER_LARGESTACK_H
