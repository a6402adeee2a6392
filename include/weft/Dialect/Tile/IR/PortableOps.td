#ifndef WEFT_TILE_PORTABLE_OPS_TD
#define WEFT_TILE_PORTABLE_OPS_TD

include "weft/Dialect/Tile/IR/ComputeOps.td"
include "weft/Dialect/Tile/IR/KernelOps.td"
include "weft/Dialect/Tile/IR/MemoryOps.td"
include "weft/Dialect/Tile/IR/ShapeOps.td"

#endif // WEFT_TILE_PORTABLE_OPS_TD
