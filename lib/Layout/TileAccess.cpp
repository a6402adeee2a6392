#include "Layout/TileAccess.h"

#include <algorithm>
#include <numeric>

namespace weft {

using Digit = Distribution::Digit;
using Digits = Distribution::Digits;

TileAccess TileAccess::vectors(const Distribution &tile, int dim,
                               int64_t maxWidth) {
  TileAccess access{
      Kind::Vector, dim, std::gcd(maxWidth, tile.runLength(dim)), tile, {}};
  for (int64_t value = 0; value < tile.valueCount(); ++value) {
    Coord coord = tile.valueCoord(value);
    if (coord[dim] % access.width != 0)
      continue;
    Step step{coord, {}};
    for (int64_t i = 0; i < access.width; ++i, ++coord[dim])
      step.values.push_back(tile.valueOf(coord));
    access.steps.push_back(std::move(step));
  }
  return access;
}

/// A matrix access, if the tile's lanes hold 8x16-byte blocks as it gives them:
/// a word each, four lanes to a row.
static std::optional<TileAccess> planMatrices(const Distribution &tile,
                                              int contiguousDim,
                                              int64_t elementBytes) {
  auto quads = splitDigits(tile.threads(), 4);
  auto rows = quads ? splitDigits(quads->second, 8) : std::nullopt;
  if (!quads || !rows || elementBytes > 4 || quads->first.size() != 1)
    return std::nullopt;
  int64_t perWord = 4 / elementBytes;
  int wordDim = quads->first.front().dim;
  if (quads->first.front().stride != perWord ||
      tile.runLength(wordDim) != perWord)
    return std::nullopt;
  bool transposed = wordDim != contiguousDim;
  if (transposed &&
      (elementBytes != 2 || rows->first != Digits{{8, contiguousDim, 1}}))
    return std::nullopt;

  Digits words = tile.values();
  std::erase_if(words, [&](const Digit &digit) {
    return digit.dim == wordDim && digit.stride < perWord;
  });
  int64_t count = 4;
  auto matrices = splitDigits(words, count);
  while (!matrices)
    matrices = splitDigits(words, count /= 2);

  Digits lanes = transposed ? Digits{{8, wordDim, 1}} : rows->first;
  lanes.insert(lanes.end(), matrices->first.begin(), matrices->first.end());
  lanes.push_back({4 / count});
  lanes.insert(lanes.end(), rows->second.begin(), rows->second.end());
  Digits values{{16 / elementBytes, contiguousDim, 1}};
  values.insert(values.end(), matrices->second.begin(), matrices->second.end());

  TileAccess access =
      TileAccess::vectors(Distribution(tile.rank(), lanes, values),
                          contiguousDim, 16 / elementBytes);
  access.kind = transposed ? TileAccess::Kind::TransposedMatrix
                           : TileAccess::Kind::Matrix;
  for (TileAccess::Step &step : access.steps) {
    step.values.clear();
    for (int64_t matrix = 0; matrix < count; ++matrix) {
      Coord coord = access.addresses.threadCoord(8 * matrix);
      std::ranges::transform(coord, step.coord, coord.begin(), std::plus<>());
      for (int64_t i = 0; i < perWord; ++i, ++coord[wordDim])
        step.values.push_back(tile.valueOf(coord));
    }
  }
  return access;
}

/// A matrix access can't be masked, so no step may straddle an edge.
static bool needsMasks(const TileAccess &access, const SharedUse &use,
                       const Coord &extents) {
  return std::ranges::any_of(access.steps, [&](const TileAccess::Step &step) {
    bool straddles = false;
    for (int dim = 0; dim < static_cast<int>(extents.size()); ++dim) {
      int64_t low = std::max<int64_t>(-use.origin[dim], 0);
      int64_t high = std::min(use.shape[dim], extents[dim] - use.origin[dim]);
      int64_t first = step.coord[dim];
      int64_t last = first + access.addresses.maxThreadCoord(dim);
      if (last < low || first >= high)
        return false;
      straddles |= first < low || last >= high;
    }
    return straddles;
  });
}

TileAccess planSharedAccess(const SharedUse &use, const SharedLayout &layout) {
  auto allowed = [&](int dim) {
    return std::gcd(std::gcd(layout.runLength(dim), use.maxWidth),
                    std::gcd(use.originDivisors[dim], use.shape[dim]));
  };
  int rank = static_cast<int>(use.shape.size());
  int dim = rank - 1;
  for (int other = 0; other < rank; ++other)
    if (allowed(other) > allowed(dim))
      dim = other;
  dim = use.dim.value_or(dim);

  TileAccess access = TileAccess::vectors(use.distribution, dim, allowed(dim));
  if (!use.matrices || !use.isStatic ||
      allowed(dim) * layout.elementBytes != 16 ||
      (use.writes &&
       std::ranges::any_of(use.distribution.threads(), &Digit::isCopies)))
    return access;
  std::optional<TileAccess> matrices =
      planMatrices(use.distribution, dim, layout.elementBytes);
  return matrices && matrices->steps.size() < access.steps.size() &&
                 !needsMasks(*matrices, use, layout.shape())
             ? *matrices
             : access;
}

} // namespace weft
