// The tiles that a target's instructions, registers and shared memory allow.

#include "Tiling/Products.h"

#include "Tiling/Sharing.h"

#include <bit>

namespace weft {

using Tiles = llvm::SmallVector<ProductTile>;

constexpr int64_t kKiB = 1024;
/// Of one `wgmma`, along the operand that may be in registers. A product with a
/// packed weight, or with rows that this doesn't divide, is computed
/// transposed.
constexpr int64_t kGroupWidth = 64;
/// The widest `wgmma`.
constexpr int64_t kWidest = 256;
/// The rows of one `mma.sync` when it is transposed.
constexpr int64_t kWarpRows = 8;
/// Four stages of this size, and a buffer for the results, fit an SM.
constexpr int64_t kStageBytes = 48 * kKiB;

static bool hasLargeGroupTiles(const Target &target) {
  return hasWarpgroups(target) && target.maxSharedBytes > 4 * kStageBytes;
}

Multiplier chooseMultiplier(const ProductKind &kind, int64_t rows,
                            const Target &target) {
  llvm::StringRef type = !kind.isFloat ? "8" : kind.isBfloat ? "bf16" : "f16";
  if (kind.bits > 16 ||
      llvm::none_of(target.matrixInstructions, [&](llvm::StringRef name) {
        return name.contains(("." + type).str()) ||
               (!kind.isFloat &&
                (name.contains(".s8") || name.contains(".i8")));
      }))
    return Multiplier::Threads;
  bool prefersWarps =
      kind.codeBits != 0 && kind.bits == 16 && rows <= 2 * kWarpRows;
  return hasWarpgroups(target) && !prefersWarps ? Multiplier::Warpgroups
                                                : Multiplier::Warps;
}

/// The longest that `bytes` hold.
static int64_t fitDepth(const ProductKind &kind, int64_t rows, int64_t columns,
                        int64_t bytes) {
  int64_t rightBits = kind.codeBits != 0 ? kind.codeBits : kind.bits;
  return static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(
      8 * bytes / (rows * kind.bits + columns * rightBits))));
}

static Tiles listPlainGroupTiles(const ProductKind &kind) {
  Tiles tiles;
  auto add = [&](int64_t rows, int64_t columns, bool mayShare,
                 int64_t bytes = kStageBytes) {
    bool isRegular = std::has_single_bit(static_cast<uint64_t>(rows * columns));
    // The largest leaves no registers to compute an operand in.
    if (kind.computesOperands && (!isRegular || rows * columns > 128 * 128))
      return;
    bool isSwapped = rows % kGroupWidth != 0;
    if (kind.isPaired && columns % (isSwapped ? 2 * kGroupWidth : 128) != 0)
      return;
    tiles.push_back({rows, columns, fitDepth(kind, rows, columns, bytes),
                     mayShare && rows * columns <= kMaxSharedSums});
  };
  // Two blocks of half the stage share an SM.
  add(16, kGroupWidth, false, kStageBytes / 2);
  for (int64_t rows : {16, 32})
    add(rows, kGroupWidth, true);
  add(32, 2 * kGroupWidth, false);
  for (bool mayShare : {false, true})
    add(48, 2 * kGroupWidth, mayShare);
  add(64, kGroupWidth, false, kStageBytes / 2);
  add(64, 2 * kGroupWidth, false);
  // Each height that `wgmma` has. Sharing slows a launch that doesn't need it,
  // so neighbours differ in whether they may.
  for (int64_t rows : {80, 96, 112, 128, 144, 160, 176, 208}) {
    // Other rows come from a 64-row instruction only if it is transposed.
    if (rows == 80 && !kind.isPaired)
      add(rows, 2 * kGroupWidth, false);
    if (rows == 128 || !kind.isPaired)
      add(rows, 2 * kGroupWidth, rows != 112);
    for (int64_t columns = 160; rows == 128 && columns < kWidest; columns += 32)
      add(rows, columns, columns % kGroupWidth == 0);
    if (rows >= 96 && rows <= 144)
      add(rows, kWidest, false, kStageBytes * 9 / 8);
  }
  return tiles;
}

/// Warps multiply up to 16 rows. They split a tile's depth among them, so a
/// narrow tile fills the SMs with no help from other blocks.
static void addWarpTiles(const ProductKind &kind, Tiles &tiles) {
  // About 16 KiB of codes, or fewer if many parts take a thread's registers.
  bool isHeavy =
      kind.codeBits > 4 || kind.decodeInstructions > 2 * kDecodeInstructions;
  int64_t elements = isHeavy ? 16 * kKiB : 32 * kKiB;
  bool maySave = kind.scalingInstructions > 0 && !kind.isPaired;
  for (int64_t rows : {kWarpRows, 2 * kWarpRows}) {
    if (!kind.isPaired)
      tiles.push_back({rows, 32, elements / 64, false});
    tiles.push_back({rows, 64, elements / 64, false});
    // A cluster splits this one, where a weight has too few columns for the
    // SMs.
    if (rows > kWarpRows && !kind.isPaired)
      tiles.push_back({rows, 64, elements / 64, true});
    // Three blocks to an SM even out what two would leave.
    if (kind.decodeInstructions <= 1.5 * kDecodeInstructions)
      tiles.push_back({rows, 64, elements / 128, false, 128, 3, maySave});
    for (bool mayShare : {false, true})
      tiles.push_back({rows, 128, elements / 128, mayShare, 0, 0, maySave});
  }
}

static Tiles listPackedGroupTiles(const ProductKind &kind) {
  Tiles tiles;
  addWarpTiles(kind, tiles);
  auto add = [&](int64_t rows, int64_t columns, bool mayShare = true) {
    // Each of a pair needs two warpgroups, which take turns to decode.
    if (kind.isPaired && columns != kWidest)
      return;
    // A thread holds the decoded weights of half a trip beside its sums.
    int64_t most = rows * columns > kMaxSharedSums ? 64
                   : rows > kGroupWidth            ? 128
                                                   : 32 * kKiB / columns;
    int64_t depth = fitDepth(kind, rows, columns, kStageBytes * 5 / 4);
    tiles.push_back({rows, columns, std::min({depth, most, kWidest}),
                     mayShare && rows * columns <= kMaxSharedSums});
  };
  add(32, kGroupWidth, false);
  if (!kind.isPaired)
    tiles.push_back({32, kGroupWidth, 128});
  for (int64_t rows : {32, 48, 64}) {
    if (rows == kGroupWidth)
      add(rows, kGroupWidth);
    add(rows, 2 * kGroupWidth);
    if (rows > 32 || kind.isPaired)
      add(rows, kWidest, rows < 64 || kind.isPaired);
  }
  for (int64_t rows : {80, 96, 112, 128, 144, 160, 192, 224, 256}) {
    add(rows, 2 * kGroupWidth);
    // A third warpgroup leaves each fewer registers to decode in.
    if ((rows == 128 || rows == 192) &&
        kind.decodeInstructions <= 1.5 * kDecodeInstructions)
      add(rows, 3 * kGroupWidth);
    if (kind.isPaired && rows % 32 == 0 && rows <= 160)
      add(rows, kWidest);
  }
  return tiles;
}

/// An expert has few rows, so its tiles are wide, and only their height varies.
static Tiles listExpertTiles(const ProductKind &kind) {
  if (kind.codeBits == 0)
    return {{16, 128, 128}, {64, 128, 64}, {96, 256, 64}, {128, 256, 64}};
  if (kind.bits == 8)
    return {{16, 128, 128}, {64, 128, 128}, {96, 128, 128}};
  bool hasBytes = kind.codeBits > 6;
  Tiles tiles{{16, 128, hasBytes ? 128 : 256}, {32, 128, 128}};
  for (int64_t rows = 48; rows <= 96 && !hasBytes; rows += 16)
    tiles.push_back({rows, kWidest, 128});
  // A tall tile decodes less for each row, but a pair needs the full width.
  tiles.push_back(kind.isPaired || hasBytes ? ProductTile{128, kWidest, 64}
                                            : ProductTile{192, 128, 128});
  return tiles;
}

static Tiles listGroupTiles(const ProductKind &kind) {
  if (kind.isGrouped && (kind.codeBits != 0 || kind.bits == 16))
    return listExpertTiles(kind);
  if (kind.bits == 16)
    return kind.codeBits != 0 ? listPackedGroupTiles(kind)
                              : listPlainGroupTiles(kind);
  // Each trip's sums take registers of their own, before they are scaled.
  if (kind.codeBits != 0) {
    Tiles tiles{
        {16, 64, 128}, {64, 64, 128}, {96, 128, 128}, {128, 128, 128, false}};
    // This one multiplies half of its rows at a time.
    if (!kind.isPaired)
      tiles.push_back({kWidest, 128, 128, false});
    return tiles;
  }
  // So do those of fp8, which are added to the rest in f32.
  return {{64, 64, 64},
          {128, 128, 128},
          kind.isFloat ? ProductTile{192, 128, 128, false}
                       : ProductTile{128, kWidest, 128, false}};
}

/// A thread holds at most 128 sums, and the operands go through shared memory.
static Tiles listWarpTiles(const ProductKind &kind, const Target &target) {
  if (kind.codeBits == 0) {
    int64_t depth = 512 / kind.bits;
    if (kind.bits == 8)
      return {{64, 64, depth}};
    return {{16, kind.isGrouped ? 128 : 64, 2 * depth},
            {64, kind.isGrouped ? 128 : 64, depth},
            {128, 128, depth}};
  }
  if (kind.bits == 8)
    return {{16, 128, 128}, {64, 128, 64}};
  // Without asynchronous copies, a trip must be long to hide its loads.
  if (!target.asyncCopies)
    return {{kWarpRows, 64, 1024 / kind.codeBits / 64 * 64},
            {16, 128, 128},
            {64, 128, 64},
            {64, kWidest, kind.codeBits == 4 ? 128 : 64}};
  Tiles tiles{{16, 128, kind.codeBits > 6 ? 64 : 128}, {64, 128, 64}};
  // A plane of fifth bits would spill.
  if (kind.codeBits != 5)
    tiles.push_back({128, 128, 64});
  return tiles;
}

/// Each thread multiplies operands that it reads from shared memory. The more
/// sums it has, the fewer reads it takes for each FMA.
static Tiles listStagedTiles(const ProductKind &kind, const Target &target) {
  if (kind.codeBits != 0)
    return {{8, 64, kind.codeBits > 6 || kind.bits == 8 ? 32 : 64},
            {64, 64, kind.bits == 8 ? 32 : 16}};
  if (kind.bits == 64)
    return {{32, 64, 8}};
  Tiles tiles{{16, 64, 32}, {64, 64, 32}};
  if (kind.computesOperands || kind.isGrouped || kind.isPaired ||
      !target.asyncCopies)
    return {{16, 64, 16}, {64, 64, 16}};
  tiles.push_back({64, 128, 32});
  tiles.push_back({128, 128, 16, true, 128});
  if (target.maxSharedBytes > 4 * kStageBytes)
    tiles.push_back({128, kWidest, 32, false, 256});
  return tiles;
}

/// Operands come straight from memory, and a thread keeps up to half of its 64
/// registers in sums. Only those with few can also spare some to share K.
static Tiles listRegisterTiles(const ProductKind &kind) {
  // Experts and leading dimensions take registers from the sums.
  bool isCrowded = kind.isGrouped || kind.hasDeepBatch;
  if (kind.codeBits == 0) {
    if (kind.bits == 8)
      return {{32, 32, 32, false}};
    ProductTile tall{32, isCrowded || kind.bits == 64 ? 32 : 64, 16, false};
    if (isCrowded || kind.bits == 64)
      return {tall};
    return {{1, 128, 32}, {8, 128, 16, false}, tall};
  }
  // A word holds two columns, which one thread takes, and 16 bytes hold codes
  // from all of these rows.
  int64_t depth = kind.codeBits > 6 ? 32 : 64;
  Tiles tiles{{1, 128, depth, !kind.isPaired}};
  tiles.back().splitsPair = kind.isPaired;
  if (isCrowded)
    return tiles;
  if (kind.bits == 8) {
    // A thread takes four rows, and its neighbour the next four.
    tiles.push_back({4, 128, depth, false});
    tiles.push_back({8, 64, depth, false});
    return tiles;
  }
  // From 16 rows on, the block decodes the weight once, into a buffer.
  tiles.push_back({16, 64, 32, false});
  // Activations in f32 leave a thread room for only half as many sums.
  tiles.push_back({64, 64, 32, false, kind.bits == 32 ? 256 : 0});
  return tiles;
}

/// For a device of which little is known. Short tiles compile quickly.
static Tiles listModestTiles(const ProductKind &kind) {
  if (kind.codeBits == 0)
    return {{32, kind.bits == 64 ? 32 : 64, kind.computesOperands ? 16 : 4}};
  int64_t depth = kind.bits == 8 ? 32 : 16;
  return {{1, 64, depth}, {32, 64, depth}};
}

Tiles listProductTiles(const ProductKind &kind, const Target &target) {
  Tiles tiles;
  if (target.sharedBanks == 0)
    tiles = target.registersPerThread <= 64 ? listRegisterTiles(kind)
                                            : listModestTiles(kind);
  else if (chooseMultiplier(kind, kWidest, target) == Multiplier::Threads)
    tiles = listStagedTiles(kind, target);
  else if (hasLargeGroupTiles(target))
    tiles = listGroupTiles(kind);
  else
    tiles = listWarpTiles(kind, target);

  for (ProductTile &tile : tiles) {
    // A narrower expert would leave a single warpgroup, and no producer to
    // gather the rows.
    bool hasRoom = kind.isGrouped && hasLargeGroupTiles(target) &&
                   kind.bits <= 16 && tile.rows <= 2 * kind.bits;
    // One that starts inside a fragment spares 16 of its columns.
    if (kind.isPaired && !hasRoom && !tile.splitsPair)
      tile.columns = std::max<int64_t>(tile.columns / 2, 32);
    // The host can't count an expert's tiles, as stream-K needs.
    if (kind.isGrouped)
      tile.mayShare = target.maxClusterBlocks > 1;
  }
  return tiles;
}

} // namespace weft
