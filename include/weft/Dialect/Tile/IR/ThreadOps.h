// The ops of per-thread code. They are not stable.

#ifndef WEFT_DIALECT_TILE_IR_THREADOPS_H
#define WEFT_DIALECT_TILE_IR_THREADOPS_H

#include "weft/Dialect/Tile/IR/ScheduledOps.h"

#define GET_OP_CLASSES
#include "weft/Dialect/Tile/IR/ThreadOps.h.inc"

#endif // WEFT_DIALECT_TILE_IR_THREADOPS_H
