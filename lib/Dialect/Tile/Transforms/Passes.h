// The passes that take a portable kernel to per-thread code.

#ifndef WEFT_LIB_DIALECT_TILE_TRANSFORMS_PASSES_H
#define WEFT_LIB_DIALECT_TILE_TRANSFORMS_PASSES_H

#include "weft/Dialect/Tile/IR/ScheduledOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Pass/Pass.h"

namespace weft::tile {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "Dialect/Tile/Transforms/Passes.h.inc"

} // namespace weft::tile

#endif // WEFT_LIB_DIALECT_TILE_TRANSFORMS_PASSES_H
