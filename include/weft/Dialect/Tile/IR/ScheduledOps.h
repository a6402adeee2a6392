// The ops that write a schedule into a kernel. They are not stable.

#ifndef WEFT_DIALECT_TILE_IR_SCHEDULEDOPS_H
#define WEFT_DIALECT_TILE_IR_SCHEDULEDOPS_H

#include "weft/Dialect/Tile/IR/PortableOps.h"

#define GET_OP_CLASSES
#include "weft/Dialect/Tile/IR/ScheduledOps.h.inc"

#endif // WEFT_DIALECT_TILE_IR_SCHEDULEDOPS_H
