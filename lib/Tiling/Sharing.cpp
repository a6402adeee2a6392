#include "Tiling/Sharing.h"

#include <algorithm>

namespace weft {

/// With more, the last wave no longer matters.
constexpr int64_t kMaxCountedTiles = int64_t{1} << 20;
/// Fewer would not repay the trip through the cluster.
constexpr int64_t kMinTripsInCluster = 2;

Expr countCores(const Target &target) {
  return target.isCuda() ? Expr::smCount()
                         : Expr(std::max<int64_t>(target.rates.cores, 1));
}

int64_t countDramBytesPerClock(const Target &target) {
  const Rates &rates = target.rates;
  return std::max<int64_t>(1000 * rates.dramGigabytesPerSecond /
                               std::max<int64_t>(rates.clockMegahertz, 1),
                           1);
}

Expr overlap(const Expr &first, const Expr &second) {
  return max(first + second / 4, second + first / 4);
}

SharedLoop::SharedLoop(const Target &target, Expr coreCount, int64_t occupancy,
                       int64_t tripClocks, int64_t sumBytes,
                       int64_t streamedBytes, Expr tileCount,
                       const Expr &tripCount)
    : cores(std::move(coreCount)), occupancy(occupancy),
      tripClocks(std::max<int64_t>(tripClocks, 1)),
      allTiles(std::move(tileCount)), tiles(min(allTiles, kMaxCountedTiles)),
      trips(min(tripCount, kMaxStreamedTrips)),
      dramClocks(tiles * trips * streamedBytes /
                 countDramBytesPerClock(target)) {
  const Rates &rates = target.rates;
  int64_t transfer =
      sumBytes /
      std::max<int64_t>(rates.linesPerClock * rates.cacheLineBytes, 1);
  // A sender writes, fences, counts and fences again. All cores write at once,
  // which the cache takes at a quarter of the rate of reads.
  sendClocks = 5 * rates.latencyClocks + 4 * transfer;
  receiveClocks = std::max<int64_t>(rates.latencyClocks / 4 + transfer, 1);
  // The last sender's reader then sees the count, reads the part and resets it.
  streamKTail = sendClocks + 3 * rates.latencyClocks;
  clusterClocks = rates.latencyClocks + 5 * transfer;
}

Expr SharedLoop::addDram(const Expr &clocks) const {
  return overlap(clocks, dramClocks);
}

Expr SharedLoop::timeWholeTiles() const {
  return ceilDiv(tiles, cores) * trips * tripClocks;
}

/// A cluster lies in one group of SMs, and those of more than two blocks leave
/// some of each group idle.
static Expr countClustered(const Expr &cores) { return cores * 9 / 10; }

Expr SharedLoop::fillClusters(int64_t limit) const {
  auto fits = [&](int64_t count) {
    Expr usable = count > 2 && occupancy == 1 ? countClustered(cores) : cores;
    return le(tiles * count, usable) && le(count * kMinTripsInCluster, trips);
  };
  // The usual answer comes first.
  Expr blocks = limit;
  for (int64_t count = limit; count > 1; count /= 2)
    blocks = Expr::select(fits(count), blocks, count / 2);
  return blocks;
}

Expr SharedLoop::timeClusters(int64_t limit) const {
  Expr blocks = fillClusters(limit);
  Expr waves = ceilDiv(tiles, cores);
  // Clusters that find no room of their own double up on an SM.
  if (occupancy > 1 && limit > 2)
    waves =
        waves + (lt(2, blocks) && lt(countClustered(cores), tiles * blocks));
  return waves * ceilDiv(trips, blocks) * tripClocks + clusterClocks;
}

Expr SharedLoop::chooseClusterBlocks(int64_t limit) const {
  Expr saved = trips * tripClocks;
  Expr blocks = fillClusters(limit);
  return Expr::select(
      lt(tiles, cores) &&
          lt(addDram(saved / blocks) + clusterClocks, addDram(saved)),
      blocks, 1);
}

/// One block adds up all of a tile's parts, so each must be worth several of
/// those additions.
Expr SharedLoop::limitParts() const {
  constexpr int64_t kAdditionsPerPart = 6;
  return min(trips / llvm::divideCeilSigned(kAdditionsPerPart * receiveClocks,
                                            tripClocks * occupancy),
             kMaxParts);
}

Expr SharedLoop::chooseEqualParts() const {
  // Two parts save half of the trips.
  int64_t leastTrips = llvm::divideCeilSigned(2 * (sendClocks + receiveClocks),
                                              tripClocks * occupancy);
  return Expr::select(
      lt(leastTrips, trips),
      max(min(cores * occupancy / max(tiles, 1), limitParts()), 1), 1);
}

Expr SharedLoop::timeEqualParts() const {
  Expr parts = chooseEqualParts();
  return ceilDiv(tiles * parts, cores) * ceilDiv(trips, parts) * tripClocks +
         sendClocks;
}

Expr SharedLoop::countSharers(bool isPinned) const {
  constexpr int64_t kPinnedParts = 3;
  Expr parts = limitParts();
  if (isPinned)
    parts = max(parts, min(trips, kPinnedParts));
  Expr slots = cores * occupancy;
  return Expr::select(lt(1, parts) && lt(trips, kMaxStreamedTrips),
                      min(slots, allTiles % slots * parts), 0);
}

int64_t SharedLoop::countHandoverTrips() const {
  return llvm::divideNearest(sendClocks, tripClocks * occupancy);
}

Expr SharedLoop::timeStreamK() const {
  // Each tile of the last wave is handed over once more than the blocks wait
  // for, and its last block then reads every part.
  Expr slots = cores * occupancy;
  Expr last = max(tiles % slots, 1);
  Expr even = (tiles * trips * tripClocks + last * (sendClocks / 2)) / cores;
  Expr parts = max(limitParts(), 1);
  // A last wave of few tiles has too few parts for all the blocks.
  Expr limited = tiles / slots * occupancy * trips * tripClocks +
                 trips * tripClocks / parts;
  return max(even, limited) + streamKTail +
         min(slots / last, parts) * receiveClocks;
}

Expr SharedLoop::gainsFromStreamK(int64_t limit) const {
  Expr others =
      limit > 1 ? min(timeWholeTiles(), timeClusters(limit)) : timeWholeTiles();
  // DRAM doesn't overlap the handover.
  return lt(addDram(timeStreamK() - streamKTail) + streamKTail,
            addDram(others));
}

} // namespace weft
