// Tells a kernel's author what each source line became.

#ifndef WEFT_LIB_COMPILER_REPORT_H
#define WEFT_LIB_COMPILER_REPORT_H

#include "Target/Target.h"
#include "weft/Dialect/Tile/IR/PortableOps.h"

namespace weft {

/// For a variant that is scheduled but not yet distributed.
std::string getReport(tile::KernelOp variant, const Target &target);

} // namespace weft

#endif // WEFT_LIB_COMPILER_REPORT_H
