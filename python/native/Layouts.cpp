// The layout algebra. Python spells each operation in its notation.

#include "Bindings.h"
#include "weft/Layout/Drawing.h"
#include "weft/Layout/Notation.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>

namespace weft::python {

/// One member of each leaf, nested as the layout is.
static nb::object getTree(const Layout &layout, int64_t Layout::Mode::*member) {
  if (layout.isLeaf())
    return nb::int_(layout.flatten().front().*member);
  nb::list modes;
  for (const Layout &mode : layout.modes())
    modes.append(getTree(mode, member));
  return nb::tuple(modes);
}

static std::string draw(const SwizzledLayout &layout, bool asSvg,
                        const std::string &color, int elementBits,
                        std::optional<std::pair<int64_t, int64_t>> tile) {
  using Color = DrawingOptions::Color;
  DrawingOptions options{.color = color == "bank"     ? Color::Bank
                                  : color == "thread" ? Color::Thread
                                                      : Color::Offset,
                         .elementBits = elementBits};
  if (tile)
    options.tile = DrawingOptions::Tile{tile->first, tile->second};
  return take(asSvg ? drawSvg(layout, options) : drawTable(layout, options));
}

void bindLayouts(nb::module_ &module) {
  using Self = const SwizzledLayout &;
  nb::class_<SwizzledLayout>(module, "Layout")
      .def("__str__", &SwizzledLayout::str)
      .def(
          "shape",
          [](Self self) { return getTree(self.layout(), &Layout::Mode::size); })
      .def("stride",
           [](Self self) {
             return getTree(self.layout(), &Layout::Mode::stride);
           })
      .def("swizzle",
           [](Self self) {
             Swizzle swizzle = self.swizzle();
             return nb::make_tuple(swizzle.bits(), swizzle.base(),
                                   swizzle.shift());
           })
      .def("origin", &SwizzledLayout::origin)
      .def("size", &SwizzledLayout::size)
      .def("cosize", [](Self self) { return take(self.cosize()); })
      .def("offset", &SwizzledLayout::operator())
      .def("draw", draw, nb::arg(), nb::arg(), nb::arg(), nb::arg().none());
  module.def("evaluate_layout", [](const std::string &expression) {
    return take(evaluateLayout(expression));
  });
}

} // namespace weft::python
