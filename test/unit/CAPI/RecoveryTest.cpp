#include "CAPI/Recovery.h"

#include "llvm/Support/ErrorHandling.h"

#include <gtest/gtest.h>

#include <csignal>
#include <cstdlib>

using namespace weft;

TEST(Recovery, ReturnsAnAbortAndCarriesOn) {
  for (int round = 0; round < 2; ++round) {
    EXPECT_EQ(runRecovering(std::abort).error().message,
              "internal error in Weft's compiler: it crashed");
    bool ran = false;
    EXPECT_TRUE(runRecovering([&] { ran = true; }));
    EXPECT_TRUE(ran);
  }
}

TEST(Recovery, ReturnsTheReasonForAFatalError) {
  Status status = runRecovering([] { llvm::reportFatalUsageError("no way"); });
  EXPECT_EQ(status.error().message,
            "internal error in Weft's compiler: no way");
}

TEST(Recovery, PutsBackTheSignalHandlers) {
  auto previous = std::signal(SIGABRT, SIG_IGN);
  EXPECT_TRUE(runRecovering([] {}));
  EXPECT_EQ(std::signal(SIGABRT, previous), SIG_IGN);
}
