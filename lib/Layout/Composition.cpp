// Decides whether outer(inner(i)) is a layout, without visiting every i.
//
// `outer` writes an index in a mixed radix and weights the digits, so
// outer(x + y) = outer(x) + outer(y) unless adding x and y carries. A leaf of
// `inner` is therefore cut into runs, each as long as its offsets stay evenly
// spaced. A coalesced layout is unique, so these runs are the only candidate,
// and the composition exists exactly if they also add up with each other.
//
// Both questions ask where a sum of runs first stops being additive. A carry
// usually settles that, but two carries can cancel, so the search looks at the
// offsets themselves and uses carries only to skip regions.

#include "Layout/Composition.h"

#include "Layout/Checked.h"

#include <algorithm>
#include <numeric>

namespace weft {

using Mode = Layout::Mode;

std::vector<Mode> mergeModes(const std::vector<Mode> &modes) {
  std::vector<Mode> merged;
  for (Mode mode : modes) {
    if (mode.size == 1)
      continue;
    if (!merged.empty() &&
        WideInt{merged.back().size} * merged.back().stride == mode.stride)
      merged.back().size *= mode.size;
    else
      merged.push_back(mode);
  }
  return merged;
}

namespace {

/// A layout whose last leaf has no end.
class UnboundedLayout {
public:
  explicit UnboundedLayout(const Layout &layout) {
    std::vector<Mode> leaves = layout.flatten();
    lastStride = leaves.back().stride;
    leaves.pop_back();
    digits = mergeModes(leaves);
    if (!digits.empty() &&
        WideInt{digits.back().size} * digits.back().stride == lastStride) {
      lastStride = digits.back().stride;
      digits.pop_back();
    }
    int64_t period = 1;
    for (Mode digit : digits)
      carryPeriods.push_back(period *= digit.size);
  }

  WideInt operator()(int64_t index) const {
    WideInt offset = 0;
    for (Mode digit : digits) {
      offset += WideInt{index % digit.size} * digit.stride;
      index /= digit.size;
    }
    return offset + WideInt{index} * lastStride;
  }

  /// A digit carries at each multiple of its period. Each divides the next.
  const std::vector<int64_t> &periods() const { return carryPeriods; }

  /// Any stride suits a leaf of size 1. This is the one that CuTe gives.
  int64_t strideOfUnitLeaf(int64_t step) const {
    int64_t period = carryPeriods.empty() ? 1 : carryPeriods.back();
    return narrowTo64(divideRoundingUp(step, period) * lastStride).value_or(0);
  }

private:
  std::vector<Mode> digits;
  std::vector<int64_t> carryPeriods;
  int64_t lastStride;
};

/// `size` indices of the outer layout, `step` apart, whose offsets should be
/// `stride` apart.
struct Run {
  int64_t size;
  int64_t step;
  int64_t stride;
};

/// A count along each run.
using Point = std::vector<int64_t>;

/// Finds a point at which the outer layout differs from the sum of the runs.
class MismatchSearch {
public:
  MismatchSearch(const UnboundedLayout &outer, std::span<const Run> runs,
                 int64_t &budget)
      : outer(outer), runs(runs), budget(budget), low(runs.size(), 0) {
    for (const Run &run : runs)
      high.push_back(run.size - 1);
    for (int64_t period : outer.periods())
      if (countCarries(high, period) > 0)
        periods.push_back(period);
    // After a whole number of periods the carries repeat.
    int64_t longest = periods.empty() ? 1 : periods.back();
    for (size_t i = 0; i < runs.size(); ++i)
      high[i] = std::min(high[i], longest / std::gcd(longest, runs[i].step));
  }

  /// With one run, the first such point. Finds none once the budget is spent.
  std::optional<Point> find() {
    if (periods.empty() || !searchBox())
      return std::nullopt;
    return low;
  }

private:
  /// Never falls as the point grows. The sum is at most the point's index.
  int64_t countCarries(const Point &point, int64_t period) const {
    int64_t sum = 0;
    for (size_t i = 0; i < runs.size(); ++i)
      sum += point[i] * (runs[i].step % period);
    return sum / period;
  }

  bool matchesAt(const Point &point) const {
    int64_t index = 0;
    WideInt offset = 0;
    for (size_t i = 0; i < runs.size(); ++i) {
      index += point[i] * runs[i].step;
      offset += WideInt{point[i]} * runs[i].stride;
    }
    return outer(index) == offset;
  }

  /// Bisects the box from `low` to `high`; a mismatch is left in `low`.
  bool searchBox() {
    budget -= static_cast<int64_t>(runs.size() * outer.periods().size());
    if (budget < 0)
      return false;
    if (!matchesAt(low))
      return true;
    auto changing = std::ranges::find_if(periods, [&](int64_t period) {
      return countCarries(low, period) != countCarries(high, period);
    });
    if (changing == periods.end())
      return false;

    size_t axis = findWidestAxis(*changing);
    int64_t first = low[axis];
    int64_t middle = std::midpoint(first, high[axis]);
    int64_t last = std::exchange(high[axis], middle);
    if (searchBox())
      return true;
    low[axis] = middle + 1;
    high[axis] = last;
    if (searchBox())
      return true;
    low[axis] = first;
    return false;
  }

  size_t findWidestAxis(int64_t period) const {
    auto width = [&](size_t i) {
      return (high[i] - low[i]) * (runs[i].step % period);
    };
    size_t widest = 0;
    for (size_t i = 1; i < runs.size(); ++i)
      if (width(i) > width(widest))
        widest = i;
    return widest;
  }

  const UnboundedLayout &outer;
  std::span<const Run> runs;
  int64_t &budget;
  Point low;
  Point high;
  /// Those of the outer layout at which these runs ever carry.
  std::vector<int64_t> periods;
};

class Composer {
public:
  explicit Composer(const Layout &outer) : outer(outer) {}

  /// An error gives only the reason.
  Result<Layout> compose(const Layout &inner) {
    Result<Layout> candidate = composeEachLeaf(inner);
    if (candidate)
      if (Status sums = checkSums(inner, *candidate, runs); !sums)
        candidate = makeError("its modes fit alone but not together: ",
                              sums.error().message);
    if (budget < 0)
      return makeError("its strides straddle the modes of the first layout in "
                       "too many ways to check; compose smaller tiles");
    return candidate;
  }

private:
  Result<Layout> composeEachLeaf(const Layout &inner) {
    if (inner.isLeaf())
      return composeLeaf(inner);
    std::vector<Layout> modes;
    for (const Layout &mode : inner.modes()) {
      Result<Layout> composed = composeEachLeaf(mode);
      if (!composed)
        return composed;
      modes.push_back(std::move(*composed));
    }
    return Layout::tuple(std::move(modes));
  }

  Result<Layout> composeLeaf(const Layout &inner) {
    Mode leaf = inner.flatten().front();
    if (leaf.size == 1)
      return Layout::leaf(1, outer.strideOfUnitLeaf(leaf.stride));
    if (leaf.stride < 0 && !outer.periods().empty())
      return makeError("mode ", inner.str(),
                       " gives negative indices, which only a layout of one "
                       "mode accepts");
    std::vector<Mode> modes;
    for (int64_t done = 1; done < leaf.size; done *= modes.back().size) {
      int64_t step = done * leaf.stride;
      std::optional<int64_t> stride = narrowTo64(outer(step));
      if (!stride)
        return makeError("its offsets overflow 64 bits");
      Run run{leaf.size / done, step, *stride};
      if (auto end = MismatchSearch(outer, {&run, 1}, budget).find())
        run.size = end->front();
      if (leaf.size / done % run.size != 0)
        return makeError("along mode ", inner.str(),
                         " the offsets change step after ", done * run.size,
                         " elements, and ", done * run.size,
                         " does not divide ", leaf.size);
      runs.push_back(run);
      modes.push_back({run.size, run.stride});
    }
    Result<Layout> candidate = Layout::fromModes(modes);
    if (!candidate)
      return candidate;
    Status sums =
        checkSums(inner, *candidate, std::span(runs).last(modes.size()));
    if (!sums)
      return makeError("along mode ", inner.str(), ", ", sums.error().message);
    return candidate;
  }

  /// Checks that `candidate`, which is made of `parts`, is right everywhere.
  Status checkSums(const Layout &inner, const Layout &candidate,
                   std::span<const Run> parts) {
    if (parts.size() < 2)
      return {};
    std::optional<Point> point = MismatchSearch(outer, parts, budget).find();
    if (!point)
      return {};
    int64_t index = 0;
    for (size_t i = parts.size(); i-- > 0;)
      index = index * parts[i].size + (*point)[i];
    std::optional<int64_t> offset = narrowTo64(outer(inner(index)));
    if (!offset)
      return makeError("its offsets overflow 64 bits");
    return makeError("index ", index, " has offset ", *offset,
                     ", but the only candidate, ", candidate.str(), ", gives ",
                     candidate(index));
  }

  UnboundedLayout outer;
  /// One for each leaf of the candidate whose size exceeds 1, in order.
  std::vector<Run> runs;
  /// Only carries that keep cancelling use much of this.
  int64_t budget = int64_t{1} << 23;
};

} // namespace

Result<Layout> composeLayouts(const Layout &outer, const Layout &inner) {
  Result<Layout> result = Composer(outer).compose(inner);
  if (result)
    return result;
  std::string wayOut;
  Result<Layout> merged = Layout::fromModes(mergeModes(inner.flatten()));
  if (merged && *merged != inner && Composer(outer).compose(*merged))
    wayOut = "; if its shape doesn't matter, compose with " + merged->str();
  return makeError("cannot compose ", outer.str(), " with ", inner.str(), ": ",
                   result.error().message, wayOut);
}

} // namespace weft
