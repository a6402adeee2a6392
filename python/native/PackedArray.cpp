// Interleaves, and the arrays that are stored in them.

#include "View.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <unordered_map>

namespace weft::python {

/// Equal interleaves share one address, which launches use as a key.
static const Interleave *intern(const Interleave &interleave) {
  static std::unordered_map<std::string, Interleave> known;
  return &known.emplace(interleave.str(), interleave).first->second;
}

Status PackedArray::reinterpret(Array &bytes) const {
  int64_t size = elements.getSpan()->size();
  if (bytes.type != ElementType::U8 || bytes.rank != 1 ||
      bytes.shape[0] != size || (size > 1 && bytes.strides[0] != 1))
    return makeError("its data must be a dense vector of ", size,
                     " u8, but holds ", getName(bytes.type), " with shape ",
                     formatDims(bytes.getShape()), " and strides ",
                     formatDims(bytes.getStrides()));
  bytes.type = elements.type;
  bytes.packing = elements.packing;
  bytes.rank = elements.rank;
  bytes.shape = elements.shape;
  bytes.strides = elements.strides;
  return {};
}

static Array describeElements(const std::vector<int64_t> &shape,
                              std::string_view type,
                              const Interleave *interleave) {
  Array elements = makeDenseArray(type, shape);
  if (interleave) {
    if (shape.size() != 2 && shape.size() != 3)
      throwError(makeError("an interleaved array is [K, N] or [E, K, N], not ",
                           formatDims(shape)));
    if (Status fits = interleave->checkElements(getBitWidth(elements.type),
                                                !isFloat(elements.type));
        !fits)
      throwError(makeError("the array ", fits.error().message));
    elements.packing = intern(*interleave);
  }
  if (!elements.getSpan())
    throwError(makeError("the shape ", formatDims(shape), " is too large"));
  return elements;
}

static Interleave makeInterleave(int64_t rowsPerTile, int64_t columns,
                                 std::optional<std::string_view> order,
                                 int64_t bias) {
  std::optional<Layout> parsed;
  if (order)
    parsed = take(Layout::parse(*order));
  return take(Interleave::get(rowsPerTile, columns, parsed, bias));
}

void bindPackedArrays(nb::module_ &module) {
  nb::class_<Interleave>(module, "Interleave")
      .def("__str__", &Interleave::str)
      .def_prop_ro("rows_per_tile", &Interleave::rowsPerTile)
      .def_prop_ro("columns", &Interleave::columns)
      .def_prop_ro("order", [](const Interleave &i) { return i.order().str(); })
      .def_prop_ro("bias", &Interleave::bias)
      .def(
          "expand",
          [](const Interleave &self, int64_t k, int64_t n,
             std::optional<int64_t> experts) {
            return take(self.expand(k, n, experts)).str();
          },
          nb::arg(), nb::arg(), nb::arg().none());
  module.def("make_interleave", makeInterleave, nb::arg(), nb::arg(),
             nb::arg().none(), nb::arg());
  module.def("match_interleave", [](std::string_view layout) {
    return Interleave::match(take(Layout::parse(layout)));
  });

  module.def(
      "count_packed_bytes",
      [](const std::vector<int64_t> &shape, std::string_view type,
         const Interleave *interleave) {
        return describeElements(shape, type, interleave).getSpan()->size();
      },
      nb::arg(), nb::arg(), nb::arg().none());
  nb::class_<PackedArray>(module, "PackedArray")
      .def(
          "__init__",
          [](PackedArray *self, nb::object data,
             const std::vector<int64_t> &shape, std::string_view type,
             const Interleave *interleave) {
            new (self) PackedArray{std::move(data),
                                   describeElements(shape, type, interleave)};
          },
          nb::arg(), nb::arg(), nb::arg(), nb::arg().none())
      .def_ro("data", &PackedArray::data)
      .def("_reinterpret", [](const PackedArray &self, View bytes) {
        check(self.reinterpret(bytes.array));
        return bytes;
      });
}

} // namespace weft::python
