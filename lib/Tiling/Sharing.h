// When blocks should share a tile's loop, and how long the launch then takes.
// The scheduler puts these expressions into a launch, and the chooser of tiles
// counts on the same costs.

#ifndef WEFT_LIB_TILING_SHARING_H
#define WEFT_LIB_TILING_SHARING_H

#include "Bundle/Expr.h"
#include "Target/Target.h"

namespace weft {

/// The most blocks that share a tile, unless a pin asks for more.
inline constexpr int64_t kMaxParts = 32;
/// With more sums, handing over a part takes longer than a last wave wastes.
inline constexpr int64_t kMaxSharedSums = int64_t{128} * 192;
/// The shares are computed in 32 bits, from trips times blocks.
inline constexpr int64_t kMaxStreamedTrips = int64_t{1} << 19;

/// The SMs or shader cores, as a launch knows them.
Expr countCores(const Target &target);

/// What DRAM gives the whole device in a clock.
int64_t countDramBytesPerClock(const Target &target);

/// The clocks of two kinds of work that mostly overlap.
Expr overlap(const Expr &first, const Expr &second);

/// A loop that only accumulates, as the hardware runs it.
class SharedLoop {
public:
  /// `streamedBytes` are those of a trip that no other tile reads.
  SharedLoop(const Target &target, Expr cores, int64_t occupancy,
             int64_t tripClocks, int64_t sumBytes, int64_t streamedBytes,
             Expr tiles, const Expr &trips);

  /// The blocks of a cluster that split each tile: a power of two up to
  /// `limit`, or 1 if that would gain nothing.
  Expr chooseClusterBlocks(int64_t limit) const;
  /// How many blocks that take one tile each should split it equally.
  Expr chooseEqualParts() const;
  /// How many persistent blocks can usefully share the last wave. It is more
  /// than the wave's tiles, or else 0. A pin gets some even for a short loop.
  Expr countSharers(bool isPinned) const;
  /// Whether that beats whole tiles, and clusters of up to `limit` blocks.
  Expr gainsFromStreamK(int64_t limit) const;
  /// How many trips a block could run while it hands over one part.
  int64_t countHandoverTrips() const;

  /// The clocks of the busiest core in each of those ways, but for DRAM.
  Expr timeWholeTiles() const;
  Expr timeClusters(int64_t limit) const;
  Expr timeEqualParts() const;
  Expr timeStreamK() const;
  /// The same, if all cores had equal work and sharing cost nothing.
  Expr timeEvenly() const { return tiles * trips * tripClocks / cores; }
  /// The parts of those times that follow the last trip.
  int64_t getStreamKTail() const { return streamKTail; }
  int64_t getClusterClocks() const { return clusterClocks; }

private:
  Expr limitParts() const;
  Expr fillClusters(int64_t limit) const;
  Expr addDram(const Expr &clocks) const;

  Expr cores;
  int64_t occupancy;
  int64_t tripClocks;
  /// What one part's trip through global memory costs its block, and the block
  /// that adds it.
  int64_t sendClocks;
  int64_t receiveClocks;
  /// From the last trip of a stream-K launch to the store of its last tile.
  int64_t streamKTail;
  /// What adding up a cluster's parts costs.
  int64_t clusterClocks;
  Expr allTiles;
  /// These two stop growing before an estimate could overflow.
  Expr tiles;
  Expr trips;
  Expr dramClocks;
};

} // namespace weft

#endif // WEFT_LIB_TILING_SHARING_H
