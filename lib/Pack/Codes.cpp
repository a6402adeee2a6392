#include "Pack/Codes.h"

#include <algorithm>
#include <cstring>

namespace weft::pack {
namespace {

/// The part of one tile that lies inside the weight.
struct Tile {
  int64_t expert, row, column;
  int64_t rows, columns;
  uint8_t *codes;
  uint8_t *storage;
};

/// Works a tile at a time through a row-major copy, which stays in the cache
/// however the interleave and the strides scatter it.
class Tiler {
public:
  Tiler(const Array &codes, const Array &packed)
      : codes(codes), packed(packed), bits(getBitWidth(packed.type)),
        tileRows(packed.packing->rowsPerTile()),
        tileColumns(packed.packing->columns()),
        rowStride(codes.strides[codes.rank - 2]),
        columnStride(codes.strides[codes.rank - 1]),
        places(tileRows * tileColumns), copy(places.size()) {
    for (int64_t index = 0; index < std::ssize(places); ++index)
      places[packed.packing->order()(index)] =
          index % tileRows * tileColumns + index / tileRows;
  }

  Status pack(const Tile &tile) {
    // The copy holds each signed code plus half the range, so from 0 up.
    uint8_t half = 1 << (bits - 1);
    uint8_t shift = codes.type == ElementType::I8 ? half : 0;
    if (tile.rows < tileRows || tile.columns < tileColumns)
      std::ranges::fill(copy, half);
    uint8_t seen = 0;
    forEachElement(tile, [&](uint8_t code, uint8_t &copied) {
      seen |= copied = code + shift;
    });
    if (seen >> bits != 0)
      return describeMisfit(tile);

    uint8_t bias = packed.packing->bias() - half;
    auto stored = [from = copy.data(), at = places.data(), bias](size_t i) {
      return static_cast<uint8_t>(from[at[i]] + bias);
    };
    uint8_t *to = tile.storage;
    size_t count = places.size();
    if (bits == 8)
      for (size_t i = 0; i < count; ++i)
        to[i] = stored(i);
    else
      for (size_t i = 0; i < count; i += 2)
        to[i / 2] = (stored(i) & 0xF) | stored(i + 1) << 4;
    return {};
  }

  Status unpack(const Tile &tile) {
    auto bias = static_cast<uint8_t>(packed.packing->bias());
    unsigned unused = 8 - bits;
    for (size_t i = 0, count = places.size(); i < count; ++i) {
      uint8_t stored = tile.storage[i * bits / 8] >> (i * bits % 8);
      copy[places[i]] =
          static_cast<int8_t>((stored - bias) << unused) >> unused;
    }
    forEachElement(tile, [](uint8_t &code, uint8_t copied) { code = copied; });
    return {};
  }

  Status forEachTile(Status (Tiler::*visit)(const Tile &)) {
    int64_t experts = codes.rank == 3 ? codes.shape[0] : 1;
    int64_t k = codes.shape[codes.rank - 2];
    int64_t n = codes.shape[codes.rank - 1];
    int64_t down = (k + tileRows - 1) / tileRows;
    int64_t across = (n + tileColumns - 1) / tileColumns;
    auto *first = static_cast<uint8_t *>(codes.getHostPointer());
    auto *storage = static_cast<uint8_t *>(packed.getHostPointer());
    // Neighbours in `codes` follow each other, as they share its cache lines.
    bool goesDown = std::abs(rowStride) < std::abs(columnStride);
    for (int64_t expert = 0; expert < experts; ++expert)
      for (int64_t step = 0; step < down * across; ++step) {
        int64_t i = goesDown ? step % down : step / across;
        int64_t j = goesDown ? step / down : step % across;
        Tile tile{expert, i * tileRows, j * tileColumns};
        tile.rows = std::min(tileRows, k - tile.row);
        tile.columns = std::min(tileColumns, n - tile.column);
        tile.codes = first + expert * codes.strides[0] + tile.row * rowStride +
                     tile.column * columnStride;
        tile.storage = storage + ((expert * across + j) * down + i) *
                                     (places.size() * bits / 8);
        if (Status status = (this->*visit)(tile); !status)
          return status;
      }
    return {};
  }

private:
  template <typename Visit>
  void forEachElement(const Tile &tile, Visit visit) {
    // Locals, as a store of a byte may alias any member.
    int64_t columns = tile.columns;
    int64_t stride = columnStride;
    for (int64_t row = 0; row < tile.rows; ++row) {
      uint8_t *inCodes = tile.codes + row * rowStride;
      uint8_t *inCopy = copy.data() + row * tileColumns;
      for (int64_t column = 0; column < columns; ++column)
        visit(inCodes[column * stride], inCopy[column]);
    }
  }

  Error describeMisfit(const Tile &tile) const {
    int64_t place =
        std::ranges::find_if(
            copy, [&](uint8_t copied) { return copied >> bits != 0; }) -
        copy.begin();
    std::vector<int64_t> index{tile.row + place / tileColumns,
                               tile.column + place % tileColumns};
    if (codes.rank == 3)
      index.insert(index.begin(), tile.expert);
    bool isSigned = codes.type == ElementType::I8;
    int lowest = isSigned ? -(1 << (bits - 1)) : 0;
    int code =
        isSigned ? static_cast<int8_t>(copy[place] + lowest) + 0 : copy[place];
    return makeError("the code at ", formatDims(index), " is ", code,
                     ", which doesn't fit ", bits, " bits; ",
                     isSigned ? "int8" : "uint8", " codes run from ", lowest,
                     " to ", lowest + (1 << bits) - 1);
  }

  const Array &codes;
  const Array &packed;
  unsigned bits;
  int64_t tileRows, tileColumns;
  int64_t rowStride, columnStride;
  /// For each offset in a stored tile, the place in `copy`.
  std::vector<uint16_t> places;
  std::vector<uint8_t> copy;
};

} // namespace

static_assert(Interleave::maxTileElements - 1 <= UINT16_MAX);

static Status checkPair(const Array &codes, const Array &packed) {
  using enum ElementType;
  if ((codes.type != I8 && codes.type != U8) ||
      (packed.type != I4 && packed.type != I8) || !packed.packing ||
      (codes.rank != 2 && codes.rank != 3) ||
      !std::ranges::equal(codes.getShape(), packed.getShape()))
    return makeError("can't pack ", getName(codes.type), " codes of shape ",
                     formatDims(codes.getShape()), " as ", getName(packed.type),
                     " of shape ", formatDims(packed.getShape()));
  Status fits = packed.packing->checkElements(getBitWidth(packed.type), true);
  return fits ? fits : makeError("the packed array ", fits.error().message);
}

Status packCodes(const Array &codes, const Array &packed) {
  if (Status status = checkPair(codes, packed); !status)
    return status;
  return Tiler(codes, packed).forEachTile(&Tiler::pack);
}

Status unpackCodes(const Array &packed, const Array &codes) {
  if (Status status = checkPair(codes, packed); !status)
    return status;
  return Tiler(codes, packed).forEachTile(&Tiler::unpack);
}

} // namespace weft::pack
