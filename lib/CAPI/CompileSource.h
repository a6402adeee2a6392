// `weftCompileSource` with the options that the C API leaves out.

#ifndef WEFT_LIB_CAPI_COMPILESOURCE_H
#define WEFT_LIB_CAPI_COMPILESOURCE_H

#include "weft-c/Compiler.h"
#include "weft/Compiler/Options.h"
#include "weft/Support/Result.h"

namespace weft {

/// Options that are an error give a compilation that failed with it.
WeftCompilation compileSource(MlirStringRef source, MlirStringRef name,
                              const Result<CompileOptions> &options);

} // namespace weft

#endif // WEFT_LIB_CAPI_COMPILESOURCE_H
