// Composition of two layouts, on which division and products are built.

#ifndef WEFT_LAYOUT_COMPOSITION_H
#define WEFT_LAYOUT_COMPOSITION_H

#include "weft/Layout/Layout.h"

namespace weft {

/// Drops modes of size 1, and joins each mode that continues the one before.
/// The product of the sizes must fit 64 bits.
std::vector<Layout::Mode> mergeModes(const std::vector<Layout::Mode> &modes);

/// `composition` for a tiler that is a layout.
Result<Layout> composeLayouts(const Layout &outer, const Layout &inner);

} // namespace weft

#endif // WEFT_LAYOUT_COMPOSITION_H
