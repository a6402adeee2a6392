// `tile.mma`, and the bound on its error.

#ifndef WEFT_LIB_REFERENCE_MMA_H
#define WEFT_LIB_REFERENCE_MMA_H

#include "Reference/Pointwise.h"
#include "Reference/Tile.h"

namespace weft::reference {

struct MmaShape {
  int64_t batch, m, n, k;
};

Tile mma(const OpInfo &op, MmaShape shape, const Tile &a, const Tile &b,
         const Tile &c);

} // namespace weft::reference

#endif // WEFT_LIB_REFERENCE_MMA_H
