#include "Reference/Tile.h"

#include <functional>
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

} // namespace weft::reference
