// The chooser of a product's tile. weft/ops/_matmul_tiles.py wraps it.

#include "Bindings.h"

#include "Compiler/TargetProperties.h"
#include "Tiling/Products.h"

#include <nanobind/stl/array.h>

namespace weft::python {
namespace {

struct ProductChooser {
  ProductKind kind;
  Target target;
};

} // namespace

static nb::list listTiles(const ProductChooser &chooser) {
  nb::list tiles;
  for (const ProductTile &tile : listProductTiles(chooser.kind, chooser.target))
    tiles.append(nb::make_tuple(
        tile.rows, tile.columns, tile.depth, tile.mayShare, tile.threads,
        tile.residentBlocks, tile.scalesSums, tile.splitsPair));
  return tiles;
}

/// It takes and gives the text of expressions, which may be numbers.
static std::string choose(const ProductChooser &chooser,
                          const std::array<std::string, 5> &texts) {
  auto [rows, depth, columns, count, cores] = std::apply(
      [](const auto &...text) {
        return std::tuple(take(Expr::parse(text))...);
      },
      texts);
  if (!chooser.target.isCuda())
    cores = chooser.target.rates.cores;
  return chooseProductTile(chooser.kind, chooser.target,
                           {rows, depth, columns, count}, cores)
      .str();
}

void bindTiling(nb::module_ &module) {
  nb::class_<ProductKind>(module, "ProductKind")
      .def(nb::init<int64_t, bool, bool, int64_t, double, double, bool, bool,
                    bool, bool>(),
           nb::arg("bits"), nb::arg("is_float"), nb::arg("is_bfloat"),
           nb::arg("code_bits"), nb::arg("decode_instructions"),
           nb::arg("scaling_instructions"), nb::arg("is_grouped"),
           nb::arg("is_paired"), nb::arg("computes_operands"),
           nb::arg("has_deep_batch"));
  nb::class_<ProductChooser>(module, "ProductChooser")
      .def("__init__",
           [](ProductChooser *self, const ProductKind &kind,
              const std::string &target) {
             new (self) ProductChooser{kind, take(findTarget(target))};
           })
      .def("list_tiles", listTiles)
      .def("choose", choose);
}

} // namespace weft::python
