// Moves each `tile.await_launch` down to the first op that needs it. Finding a
// tile's place takes about as long as a read from DRAM, and then overlaps the
// end of the launch before.

#ifndef WEFT_LIB_CONVERSION_TILETONVVM_LAUNCHWAITS_H
#define WEFT_LIB_CONVERSION_TILETONVVM_LAUNCHWAITS_H

#include "weft/Dialect/Tile/IR/PortableOps.h"

namespace weft::tile {

void delayLaunchWaits(KernelOp kernel);

} // namespace weft::tile

#endif // WEFT_LIB_CONVERSION_TILETONVVM_LAUNCHWAITS_H
