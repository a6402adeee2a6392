#include "Reference/Tile.h"

#include <numeric>

namespace weft::reference {

int64_t countElements(std::span<const int64_t> shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1},
                         std::multiplies<>());
}

bool nextIndex(std::span<int64_t> index, std::span<const int64_t> shape) {
  for (size_t dim = index.size(); dim-- > 0;) {
    if (++index[dim] < shape[dim])
      return true;
    index[dim] = 0;
  }
  return false;
}

Tile broadcast(const Tile &tile, const Shape &from, const Shape &to) {
  Tile result;
  result.elements.assign(countElements(to), tile.elements.front());
  if (tile.elements.size() == 1)
    return result;
  size_t added = to.size() - from.size();
  Shape ratios, index(to.size());
  for (size_t dim = 0; dim < from.size(); ++dim)
    ratios.push_back(to[added + dim] / from[dim]);
  for (Element &element : result.elements) {
    int64_t source = 0;
    for (size_t dim = 0; dim < from.size(); ++dim)
      source = source * from[dim] + index[added + dim] / ratios[dim];
    element = tile.elements[source];
    nextIndex(index, to);
  }
  return result;
}

Tile transpose(const Tile &tile, const Shape &from,
               std::span<const int64_t> order) {
  Tile result;
  result.elements.resize(tile.elements.size());
  Shape index(from.size());
  for (const Element &element : tile.elements) {
    int64_t target = 0;
    for (int64_t dim : order)
      target = target * from[dim] + index[dim];
    result.elements[target] = element;
    nextIndex(index, from);
  }
  return result;
}

void forEachInPart(const Shape &shape, std::span<const int64_t> start,
                   const Shape &part,
                   const std::function<void(int64_t, int64_t)> &visit) {
  Shape padded(shape.size() - part.size(), 1), index(shape.size());
  padded.insert(padded.end(), part.begin(), part.end());
  int64_t count = 0;
  do {
    uint64_t inWhole = 0;
    bool inside = true;
    for (size_t dim = 0; dim < shape.size(); ++dim) {
      // A sum that is negative or overflows is at least 2^63, and so outside.
      uint64_t coordinate = static_cast<uint64_t>(start[dim]) + index[dim];
      inside &= coordinate < static_cast<uint64_t>(shape[dim]);
      inWhole = inWhole * shape[dim] + coordinate;
    }
    if (inside)
      visit(inWhole, count);
    ++count;
  } while (nextIndex(index, padded));
}

} // namespace weft::reference
