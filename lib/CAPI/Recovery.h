// Keeps a fault in the compiler from ending the caller's process.

#ifndef WEFT_LIB_CAPI_RECOVERY_H
#define WEFT_LIB_CAPI_RECOVERY_H

#include "weft/Support/Result.h"

#include <functional>

namespace weft {

/// Runs `work` on a thread with a large stack. A crash, a failed assertion or a
/// fatal error of LLVM's abandons it, leaking what it held, and is returned.
Status runRecovering(const std::function<void()> &work);

} // namespace weft

#endif // WEFT_LIB_CAPI_RECOVERY_H
