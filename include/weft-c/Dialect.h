// The tile dialect for users of MLIR's C API.

#ifndef WEFT_C_DIALECT_H
#define WEFT_C_DIALECT_H

#include "mlir-c/IR.h"

#ifdef __cplusplus
extern "C" {
#endif

MLIR_DECLARE_CAPI_DIALECT_REGISTRATION(Tile, tile);

/// Adds the tile dialect and the upstream dialects that kernels use.
MLIR_CAPI_EXPORTED void weftRegisterDialects(MlirDialectRegistry registry);

/// Makes Weft's passes and pipelines available by name.
MLIR_CAPI_EXPORTED void weftRegisterPasses(void);

// A function that builds an attribute loads the dialect if need be. Given bad
// parameters, it emits a diagnostic at `location` and returns a null attribute.

/// `#tile.layout` for a memref of `rank` dimensions. Dimension `i` takes the
/// next `modeCounts[i]` sizes and strides, the fastest first; `?` is
/// `mlirShapedTypeGetDynamicSize()`. `swizzle` is null, except on shared
/// memory.
MLIR_CAPI_EXPORTED MlirAttribute weftLayoutAttrGet(
    MlirLocation location, intptr_t rank, const int64_t *modeCounts,
    const int64_t *sizes, const int64_t *strides, MlirAttribute swizzle);
MLIR_CAPI_EXPORTED bool weftAttributeIsALayout(MlirAttribute attribute);

/// `#tile.interleave`. `order` is a layout as `shape:stride` text, or empty for
/// contiguous columns.
MLIR_CAPI_EXPORTED MlirAttribute weftInterleaveAttrGet(MlirLocation location,
                                                       int64_t rowsPerTile,
                                                       int64_t columns,
                                                       MlirStringRef order,
                                                       int64_t bias);
MLIR_CAPI_EXPORTED bool weftAttributeIsAnInterleave(MlirAttribute attribute);
MLIR_CAPI_EXPORTED int64_t
weftInterleaveAttrGetRowsPerTile(MlirAttribute attribute);
MLIR_CAPI_EXPORTED int64_t
weftInterleaveAttrGetColumns(MlirAttribute attribute);
MLIR_CAPI_EXPORTED int64_t weftInterleaveAttrGetBias(MlirAttribute attribute);
MLIR_CAPI_EXPORTED void
weftInterleaveAttrPrintOrder(MlirAttribute attribute,
                             MlirStringCallback callback, void *userData);

/// `#tile.window<rank>`, the layout of the result of a `tile.view`.
MLIR_CAPI_EXPORTED MlirAttribute weftWindowAttrGet(MlirLocation location,
                                                   unsigned rank);
MLIR_CAPI_EXPORTED bool weftAttributeIsAWindow(MlirAttribute attribute);

#ifdef __cplusplus
}
#endif

#endif // WEFT_C_DIALECT_H
