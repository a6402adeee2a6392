// The attributes of scheduled IR. Unlike the other headers, this one may change
// in any release. Its functions follow the rules of Dialect.h.

#ifndef WEFT_C_EXPERIMENTAL_H
#define WEFT_C_EXPERIMENTAL_H

#include "weft-c/Dialect.h"

#ifdef __cplusplus
extern "C" {
#endif

/// `#tile.swizzle<bits, base, shift, bytes or elements>`.
MLIR_CAPI_EXPORTED MlirAttribute weftSwizzleAttrGet(MlirLocation location,
                                                    int bits, int base,
                                                    int shift, bool inBytes);
MLIR_CAPI_EXPORTED bool weftAttributeIsASwizzle(MlirAttribute attribute);

/// `#tile.shared`, a memory space.
MLIR_CAPI_EXPORTED MlirAttribute weftSharedAttrGet(MlirLocation location);
MLIR_CAPI_EXPORTED bool weftAttributeIsAShared(MlirAttribute attribute);

/// `#tile.distribution`, from a (thread, value) layout as `shape:stride` text.
MLIR_CAPI_EXPORTED MlirAttribute weftDistributionAttrGet(MlirLocation location,
                                                         MlirStringRef layout,
                                                         intptr_t rank,
                                                         const int64_t *shape);
MLIR_CAPI_EXPORTED bool weftAttributeIsADistribution(MlirAttribute attribute);

#ifdef __cplusplus
}
#endif

#endif // WEFT_C_EXPERIMENTAL_H
