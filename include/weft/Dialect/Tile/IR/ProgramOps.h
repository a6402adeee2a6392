// The portable ops that launch several kernels as one.

#ifndef WEFT_DIALECT_TILE_IR_PROGRAMOPS_H
#define WEFT_DIALECT_TILE_IR_PROGRAMOPS_H

#include "weft/Dialect/Tile/IR/PortableOps.h"

#define GET_OP_CLASSES
#include "weft/Dialect/Tile/IR/ProgramOps.h.inc"

#endif // WEFT_DIALECT_TILE_IR_PROGRAMOPS_H
