// Exchanges between tiles of different shapes: slices and insertions.

#ifndef WEFT_LIB_LAYOUT_MOVE_H
#define WEFT_LIB_LAYOUT_MOVE_H

#include "Layout/Exchange.h"

namespace weft {

/// Element `i` of one tile takes element `origin + i` of another of the same
/// rank, where there is one.
struct Move {
  Distribution from;
  Coord fromShape;
  Distribution to;
  Coord toShape;
  Coord origin;
};

/// A step whose elements no thread finds in the source has no candidates.
Exchange planExchange(const Move &move, int64_t lanes, int64_t pack);

} // namespace weft

#endif // WEFT_LIB_LAYOUT_MOVE_H
