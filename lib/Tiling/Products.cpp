// Estimates a product's time with each of its tiles.

#include "Tiling/Products.h"

#include "Tiling/Sharing.h"

#include <numeric>

namespace weft {

/// Longer extents don't change the choice, and an estimate might overflow.
constexpr int64_t kMaxExtent = int64_t{1} << 17;
/// A block of `mma.sync` waits for its own results, for as long as this many
/// threads would take to run its trip. Other blocks on its core fill that time.
constexpr int64_t kWaitingThreads = 144;
/// Of the instructions that scaling the sums saves, the rest go to scale those.
constexpr double kScalingSaved = 0.6;
/// In latencies: to fill a tile's pipeline, to write its results, and for a
/// kernel that may share K to find its share.
constexpr int64_t kFillingLatencies = 2;
constexpr int64_t kWritingLatencies = 2;
constexpr int64_t kSharingLatencies = 2;

namespace {
class Estimator {
public:
  Estimator(const ProductKind &kind, const ProductTile &tile,
            const Target &target)
      : kind(kind), tile(tile), target(target),
        columns(tile.columns * (kind.isPaired ? 2 : 1)),
        multiplier(chooseMultiplier(kind, tile.rows, target)),
        isNarrow(isNarrowProduct(tile.rows, columns)) {}

  Expr estimate(const ProductSizes &sizes, const Expr &cores) const;

private:
  int64_t getRightBits() const {
    return kind.codeBits != 0 ? kind.codeBits : kind.bits;
  }
  Trip describeTrip() const;
  int64_t estimateTripClocks(bool isPaired, bool isStraddling) const;
  Expr timePadding(const Expr &rows) const;
  /// These two foresee what the scheduler decides.
  int64_t countResidentBlocks() const;
  int64_t limitCluster() const;

  const ProductKind &kind;
  const ProductTile &tile;
  const Target &target;
  int64_t columns;
  Multiplier multiplier;
  bool isNarrow;
};
} // namespace

Trip Estimator::describeTrip() const {
  int64_t left = tile.rows * tile.depth * kind.bits / 8;
  int64_t right = columns * tile.depth * getRightBits() / 8;
  Trip trip{
      .multiplier = multiplier,
      .multiplyAdds = tile.rows * columns * tile.depth,
      .operandBits = kind.bits,
      .decodedElements = kind.codeBits != 0 ? columns * tile.depth : 0,
      .instructionsPerElement =
          kind.decodeInstructions -
          (tile.scalesSums ? kScalingSaved * kind.scalingInstructions : 0),
      .bytes = left + right};
  if (multiplier != Multiplier::Threads)
    return trip;
  // Threads load and widen the right operand, and from 16 rows on they pass a
  // decoded one through a buffer.
  constexpr double kLoadInstructions = 2;
  constexpr double kBufferInstructions = 8;
  bool isBuffered = kind.codeBits != 0 && tile.rows >= 16;
  trip.decodedElements = (columns + tile.rows) * tile.depth;
  trip.instructionsPerElement =
      (kind.codeBits != 0 ? trip.instructionsPerElement : 0) +
      kLoadInstructions + (isBuffered ? kBufferInstructions : 0);
  if (kind.bits == 8)
    trip.instructionsPerElement /= 4;
  // With no buffer, each thread reads for itself.
  if (target.sharedBanks == 0)
    trip.bytes = 0;
  return trip;
}

/// A pair of blocks fetches the larger operand once. Rows that straddle lines
/// of the cache take twice as long.
int64_t Estimator::estimateTripClocks(bool isPaired, bool isStraddling) const {
  Trip trip = describeTrip();
  bool hasProducer = target.bulkCopies && multiplier != Multiplier::Threads;
  if (isPaired && hasProducer && !isNarrow && limitCluster() == 1)
    trip.bytes -= tile.depth *
                  std::max(tile.rows * kind.bits, columns * getRightBits()) /
                  16;
  if (isStraddling && hasProducer && kind.codeBits == 0)
    trip.bytes *= 2;
  return weft::estimateTripClocks(trip, target);
}

/// TMA's time to fill these rows of one trip with zeros.
Expr Estimator::timePadding(const Expr &rows) const {
  constexpr int64_t kClocksPerLine = 6;
  return rows * (tile.depth * kind.bits * kClocksPerLine) /
         (8 * target.rates.cacheLineBytes);
}

int64_t Estimator::countResidentBlocks() const {
  constexpr int64_t kWantedStages = 3;
  if (tile.residentBlocks != 0)
    return tile.residentBlocks;
  if (target.sharedBanks == 0)
    return target.rates.residentThreads / target.preferredThreads;
  bool fitsTwo = 2 * kWantedStages * describeTrip().bytes +
                     (tile.mayShare ? 16 * tile.rows * columns : 0) <
                 target.maxSharedBytes;
  return fitsTwo && (isNarrow || !target.bulkCopies) ? 2 : 1;
}

int64_t Estimator::limitCluster() const {
  constexpr int64_t kMaxSums = int64_t{128} * 128;
  constexpr int64_t kBandRows = 16;
  if (!tile.mayShare || tile.scalesSums || multiplier == Multiplier::Threads ||
      (kind.codeBits != 0 ? kind.bits == 8 || tile.rows * columns > kMaxSums
                          : !isNarrow))
    return 1;
  bool isSwapped = kind.codeBits != 0 || tile.rows % 64 != 0;
  return std::gcd((isSwapped ? tile.columns : tile.rows) / kBandRows,
                  target.maxClusterBlocks);
}

Expr Estimator::estimate(const ProductSizes &sizes, const Expr &cores) const {
  Expr down = ceilDiv(sizes.rows, tile.rows);
  // Without predicated loads, a tile across the edge takes twice as long.
  if (target.sharedBanks == 0)
    down = down + ne(sizes.rows % tile.rows, 0);
  Expr across = ceilDiv(sizes.columns, columns);
  Expr tiles = sizes.count * down * across;
  Expr trips = ceilDiv(sizes.depth, tile.depth);
  int64_t tripClocks = estimateTripClocks(false, false);
  int64_t resident = countResidentBlocks();
  SharedLoop loop(target, cores, resident, tripClocks, 4 * tile.rows * columns,
                  /*streamedBytes=*/0, tiles, trips);
  Expr rounds = ceilDiv(tiles, cores * resident);
  Expr evenly = loop.timeEvenly();
  Expr dram = sizes.count * sizes.depth *
              (sizes.columns * getRightBits() + sizes.rows * kind.bits) / 8 /
              countDramBytesPerClock(target);
  bool isPersistent = target.bulkCopies && multiplier != Multiplier::Threads;
  int64_t latency = target.rates.latencyClocks;
  // Producers fill the next tile's pipeline while this one ends.
  Expr ends =
      rounds *
      (latency * (kWritingLatencies + (isPersistent ? 0 : kFillingLatencies)));
  bool pairsDown = columns * getRightBits() >= tile.rows * kind.bits;
  auto timeTrip = [&](bool isStraddling) {
    return Expr::select((pairsDown ? down : across) % 2,
                        estimateTripClocks(false, isStraddling),
                        estimateTripClocks(true, isStraddling));
  };
  Expr actual = Expr::select(
      sizes.depth %
          std::max<int64_t>(8 * target.rates.cacheLineBytes / kind.bits, 1),
      timeTrip(true), timeTrip(false));
  // In a single round, all wait for the tiles that are mostly past the edge.
  if (Expr padded = down * tile.rows - sizes.rows; isPersistent)
    actual =
        Expr::select(le(rounds, 1) && lt(1, down) && lt(tile.rows, 2 * padded),
                     max(actual, timePadding(padded)), actual);
  // `busiest` is the time of that core's trips. Nothing overlaps the `tail`.
  auto finish = [&](Expr busiest, int64_t tail) {
    // Idle cores leave their power and their share of the cache to the others.
    // That helps less where a core's own decoding bounds it.
    bool decodes = kind.codeBits != 0 && multiplier == Multiplier::Warpgroups;
    if (int64_t parts = decodes ? 8 : 4; isPersistent)
      busiest = (busiest * (parts - 1) + evenly) / parts;
    if (actual != Expr(tripClocks))
      busiest = busiest * actual / tripClocks;
    return overlap(busiest + ends, dram) + tail;
  };

  int64_t waiting =
      isPersistent && multiplier == Multiplier::Warps
          ? tripClocks * kWaitingThreads /
                (tile.threads != 0 ? tile.threads : 2 * target.preferredThreads)
          : 0;
  Expr whole = loop.timeWholeTiles() + rounds * trips * waiting;
  // Such a core hides its latencies only with many blocks.
  if (target.sharedBanks == 0)
    whole = max(whole, trips * (tripClocks * resident / 4));
  if (!tile.mayShare)
    return finish(whole, 0);

  Expr least =
      finish(isPersistent ? whole : min(whole, loop.timeEqualParts()), 0);
  if (int64_t tail = loop.getStreamKTail(); isPersistent)
    least = min(least, finish(loop.timeStreamK() - tail +
                                  evenly * waiting / (tripClocks * resident),
                              tail));
  if (int64_t limit = limitCluster(), tail = loop.getClusterClocks(); limit > 1)
    least = min(least, finish((loop.timeClusters(limit) - tail) *
                                  (tripClocks + waiting) / tripClocks,
                              tail));
  return least + kSharingLatencies * latency;
}

/// The first tile that reads the right operand only once, or else the last.
static Expr coverRows(llvm::ArrayRef<ProductTile> tiles,
                      llvm::function_ref<Expr(int64_t)> covers) {
  Expr choice = llvm::size(tiles) - 1;
  for (int64_t number : llvm::reverse(llvm::seq(llvm::size(tiles) - 1)))
    choice = Expr::select(covers(tiles[number].rows), number, choice);
  return choice;
}

Expr chooseProductTile(const ProductKind &kind, const Target &target,
                       const ProductSizes &given, const Expr &cores) {
  llvm::SmallVector<ProductTile> tiles = listProductTiles(kind, target);
  if (kind.isGrouped) {
    // Routing is uneven, so an expert may well get two standard deviations
    // above its share.
    Expr share = min(given.rows / max(given.count, 1), kMaxExtent);
    return coverRows(tiles, [&](int64_t rows) {
      Expr spare = rows - share;
      // Two such tiles waste less than one of twice the height, half empty.
      Expr isHalf = rows == tiles.end()[-2].rows &&
                            2 * rows == tiles.back().rows && kind.codeBits != 0
                        ? lt(3 * share, 5 * rows)
                        : 0;
      return isHalf || le(min(given.rows, 2 * share), rows) ||
             (le(0, spare) && le(4 * share, spare * spare));
    });
  }
  if (target.rates.cores == 0)
    return coverRows(tiles, [&](int64_t rows) { return le(given.rows, rows); });

  auto limit = [](const Expr &extent) { return min(extent, kMaxExtent); };
  ProductSizes sizes{limit(given.rows), limit(given.depth),
                     limit(given.columns), min(given.count, 256)};
  // The least of `estimate * count + position` has both.
  int64_t count = llvm::size(tiles);
  Expr least = INT64_MAX;
  int64_t shorter = 0;
  for (int64_t number : llvm::seq(count)) {
    const ProductTile &tile = tiles[number];
    if (number > 0 && tiles[number - 1].rows < tile.rows)
      shorter = tiles[number - 1].rows;
    // Rows that a much shorter tile covers would only gain padding.
    Expr isUseful = lt(std::min(shorter, tile.rows * 3 / 4), sizes.rows);
    Expr ranked =
        Estimator(kind, tile, target).estimate(sizes, cores) * count + number;
    least =
        min(least,
            shorter == 0 ? ranked : Expr::select(isUseful, ranked, INT64_MAX));
  }
  return least % count;
}

} // namespace weft
