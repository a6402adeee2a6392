// Compares what a device stored with what the kernel may store.

#ifndef WEFT_LIB_REFERENCE_CHECKER_H
#define WEFT_LIB_REFERENCE_CHECKER_H

#include "Reference/Program.h"
#include "Reference/Reference.h"

namespace weft::reference {

/// As `ReferenceKernel::check`.
Result<CheckSummary> check(const Program &program,
                           std::span<const CallArgument> before,
                           std::span<const CallArgument> after,
                           const CheckOptions &options);

} // namespace weft::reference

#endif // WEFT_LIB_REFERENCE_CHECKER_H
