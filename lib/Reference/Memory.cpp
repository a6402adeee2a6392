#include "Reference/Memory.h"

#include <bit>
#include <cstring>

namespace weft::reference {
namespace {

static_assert(std::endian::native == std::endian::little);

uint8_t *getBytes(const Array &array) {
  return std::bit_cast<uint8_t *>(static_cast<uintptr_t>(array.address));
}

/// A constant size lets the compiler turn `memcpy` into a move.
template <typename Copy>
void withElementSize(ElementType type, Copy copy) {
  switch (getByteWidth(type)) {
  case 1:
    return copy(1);
  case 2:
    return copy(2);
  case 4:
    return copy(4);
  default:
    return copy(8);
  }
}

} // namespace

ScalarType getScalarType(ElementType type) {
  return {isFloat(type) ? &FloatFormat::get(type) : nullptr,
          type == ElementType::Bool ? 1 : getBitWidth(type)};
}

int64_t getOffset(const Array &array, uint64_t index) {
  int64_t offset = 0;
  for (unsigned dim = array.rank; dim-- > 0; index /= array.shape[dim])
    offset +=
        static_cast<int64_t>(index % array.shape[dim]) * array.strides[dim];
  return offset;
}

/// The offset of index `i` of a mode, whose fastest part is first.
static int64_t getOffsetInMode(std::span<const Layout::Mode> parts, int64_t i) {
  int64_t offset = 0;
  for (const Layout::Mode &part : parts) {
    offset += i % part.size * part.stride;
    i /= part.size;
  }
  return offset;
}

PackedOffsets::PackedOffsets(const Array &array) {
  const Interleave &packing = *array.packing;
  // Gives the size of the tiles along the dimension.
  auto fill = [&](std::vector<int64_t> &table, unsigned dim, int64_t step) {
    Layout mode = packing.order().mode(dim);
    std::vector<Layout::Mode> parts = mode.flatten();
    int64_t extent = array.isEmpty() ? 0 : array.shape[array.rank - 2 + dim];
    for (int64_t i = 0; i < extent; ++i)
      table.push_back(i / mode.size() * step +
                      getOffsetInMode(parts, i % mode.size()));
    return (extent + mode.size() - 1) / mode.size() * step;
  };
  expertSize = fill(columns, 1, fill(rows, 0, packing.order().size()));
}

int64_t PackedOffsets::get(uint64_t index) const {
  uint64_t row = index / columns.size();
  return row / rows.size() * expertSize + rows[row % rows.size()] +
         columns[index % columns.size()];
}

uint64_t readBits(const Array &array, int64_t offset) {
  unsigned width = getBitWidth(array.type);
  uint64_t bits = 0;
  if (width == 4)
    bits = getBytes(array)[offset >> 1] >> (offset & 1) * 4 & 0xF;
  else
    withElementSize(array.type, [&](int64_t size) {
      std::memcpy(&bits, getBytes(array) + offset * size, size);
    });
  if (array.packing)
    return zeroExtend(bits - array.packing->bias(), width);
  return array.type == ElementType::Bool ? bits != 0 : bits;
}

void writeBits(const Array &array, int64_t offset, uint64_t bits) {
  if (getBitWidth(array.type) == 4) {
    uint8_t &byte = getBytes(array)[offset >> 1];
    byte = offset & 1 ? (byte & 0x0F) | bits << 4 : (byte & 0xF0) | bits;
    return;
  }
  withElementSize(array.type, [&](int64_t size) {
    std::memcpy(getBytes(array) + offset * size, &bits, size);
  });
}

View View::whole(unsigned argument, const Array &array,
                 std::span<const int64_t> axisCounts) {
  View view{.argument = argument,
            .nested = axisCounts.size() == array.rank ? nullptr : &array};
  if (array.packing)
    view.packed = std::make_shared<PackedOffsets>(array);
  view.dims.resize(axisCounts.size());
  unsigned axis = array.rank;
  uint64_t elements = 1;
  for (size_t dim = axisCounts.size(); dim-- > 0;) {
    Position step{elements, static_cast<uint64_t>(array.strides[axis - 1])};
    uint64_t extent = 1;
    for (int64_t i = 0; i < axisCounts[dim]; ++i)
      extent *= array.shape[--axis];
    view.dims[dim] = {static_cast<int64_t>(extent), step};
    elements *= extent;
  }
  return view;
}

View View::allocate(std::span<const int64_t> shape) {
  View view{.scratch = std::make_shared<Scratch>()};
  view.dims.resize(shape.size());
  uint64_t elements = 1;
  for (size_t dim = shape.size(); dim-- > 0; elements *= shape[dim])
    view.dims[dim] = {shape[dim], {elements, elements}};
  view.scratch->slots.resize(elements);
  return view;
}

View View::select(std::span<const int64_t> bounds,
                  std::span<const int64_t> arities,
                  std::span<const int64_t> order) const {
  View view{argument, origin, {}, missing, nested, scratch, packed};
  std::vector<Dimension> kept;
  for (size_t dim = 0; dim < dims.size();
       bounds = bounds.subspan(arities[dim++])) {
    auto [extent, step] = dims[dim];
    if (arities[dim] == 0) {
      kept.push_back(dims[dim]);
    } else if (arities[dim] == 1) {
      view.missing |= bounds[0] < 0 || bounds[0] >= extent;
      view.origin.move(step, bounds[0]);
    } else {
      auto begin = std::clamp<int64_t>(bounds[0], 0, extent);
      auto end =
          std::clamp<__int128>(__int128{bounds[0]} + bounds[1], begin, extent);
      view.origin.move(step, begin);
      kept.push_back({static_cast<int64_t>(end) - begin, step});
    }
  }
  for (size_t dim = 0; dim < kept.size(); ++dim)
    view.dims.push_back(kept[order.empty() ? dim : order[dim]]);
  return view;
}

} // namespace weft::reference
