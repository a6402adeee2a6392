#include "CAPI/Recovery.h"

#include "Compiler/LargeStack.h"

#include "llvm/Support/CrashRecoveryContext.h"
#include "llvm/Support/ErrorHandling.h"

#include <mutex>

using llvm::CrashRecoveryContext;

namespace weft {

static thread_local std::string *fatalReason = nullptr;

static void handleFatalError(void *, const char *reason, bool) {
  if (!fatalReason)
    return;
  *fatalReason = reason;
  CrashRecoveryContext::GetCurrent()->HandleExit(1);
}

namespace {
/// The handlers belong to the whole process, so they are in place only while
/// some thread is compiling.
class Handlers {
public:
  Handlers() {
    std::scoped_lock lock(mutex);
    if (users++ != 0)
      return;
    CrashRecoveryContext::Enable();
    llvm::install_fatal_error_handler(handleFatalError);
  }

  ~Handlers() {
    std::scoped_lock lock(mutex);
    if (--users != 0)
      return;
    llvm::remove_fatal_error_handler();
    CrashRecoveryContext::Disable();
  }

private:
  static inline std::mutex mutex;
  static inline unsigned users = 0;
};
} // namespace

Status runRecovering(const std::function<void()> &work) {
  Handlers handlers;
  std::string reason = "it crashed";
  auto run = [&] {
    fatalReason = &reason;
    work();
  };
  if (CrashRecoveryContext().RunSafelyOnThread(run, getStackBytes()))
    return {};
  return makeError("internal error in Weft's compiler: ", reason);
}

} // namespace weft
