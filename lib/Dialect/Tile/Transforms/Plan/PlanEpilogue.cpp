#include "Dialect/Tile/Transforms/Plan/PlanEpilogue.h"

#include "Dialect/Tile/Analysis/AddressSlice.h"
#include "Dialect/Tile/Analysis/BulkCopies.h"
#include "Dialect/Tile/Analysis/Distributions.h"
#include "Dialect/Tile/Analysis/IndexFacts.h"
#include "Dialect/Tile/Analysis/Products.h"
#include "Dialect/Tile/Analysis/SplitSums.h"
#include "Dialect/Tile/Transforms/Plan/StagingSize.h"

using namespace mlir;

namespace weft::tile {

/// Two of the largest leave room for four stages of the largest operands.
/// Smaller than the least, each would cost more in barriers than it saves.
constexpr int64_t kMaxChunkBytes = int64_t{16} * 1024;
constexpr int64_t kMinChunkBytes = kMaxChunkBytes / 2;

/// Whether `tile` is made of sums that come transposed from their product.
static bool isTransposedSum(Value tile) {
  DenseSet<Operation *> seen;
  bool found = false;
  visitSources(tile, seen, [&](Operation *op) {
    Operation *source =
        isa<TransposeOp>(op) ? op->getOperand(0).getDefiningOp() : nullptr;
    if (source)
      source->walk(
          [&](MmaOp mma) { found |= getDepthUnits(mma.getPlanAttr()) == 1; });
  });
  return found;
}

/// Each thread has a share of every chunk along the columns of an accumulator.
static SmallVector<int64_t, 2> chooseChunk(StoreOp store, int64_t maxBytes) {
  Value tile = store.getValue();
  ArrayRef<int64_t> shape = getShapeOf(tile.getType());
  int contiguousDim =
      getContiguity(store.getDestination(), store.getIndices(), shape).dim;
  int dim = isTransposedSum(tile) ? 0 : contiguousDim;
  int64_t bytes = getElementBytes(tile.getType());
  int64_t least = dim == contiguousDim ? 32 / bytes : 8;
  SmallVector<int64_t, 2> chunk(shape);
  chunk[dim] = dim == contiguousDim ? 128 / bytes : 128;
  while (shape[dim] % chunk[dim] != 0 ||
         (chunk[dim] > least && llvm::product_of(chunk) * bytes > maxBytes))
    chunk[dim] /= 2;
  return chunk;
}

/// Two chunks are in flight, unless there is only one.
static int64_t getChunkBuffersBytes(StoreOp store, ArrayRef<int64_t> chunk) {
  Type tile = store.getValue().getType();
  return std::min(2 * llvm::product_of(chunk) * getElementBytes(tile),
                  getTileBytes(tile));
}

static std::optional<Obstacle> findStoreObstacle(StoreOp store,
                                                 ArrayRef<Access> accesses) {
  ArrayRef<int64_t> shape = getShapeOf(store.getValue().getType());
  if (std::optional<Obstacle> obstacle =
          findTmaObstacle(store.getDestination(), store.getIndices(), shape))
    return obstacle;
  BulkRegion region =
      *getBulkRegion(store.getDestination(), store.getIndices(), shape);
  if (!fitsPanels(
          shape,
          getContiguity(store.getDestination(), store.getIndices(), shape).dim))
    return Obstacle{"the tile doesn't divide into panels",
                    "give it a multiple of 8 rows"};
  if (!llvm::all_of(region.indices, isNonNegative))
    return Obstacle{"its index may be negative", "clamp the index at 0"};
  // TMA's writes are ordered with no other access, its own included.
  SmallVector<Value> aliases = getAliases(region.array);
  auto isOther = [&](const Access &access) {
    return access.op != store && llvm::is_contained(aliases, access.root);
  };
  if (llvm::any_of(accesses, [&](const Access &access) {
        return isOther(access) && !access.writes;
      }))
    return Obstacle{"the kernel reads the array too",
                    "write the results to another array"};
  if (store->getParentOfType<scf::ForOp>() ||
      store->getParentOfType<scf::WhileOp>() || llvm::any_of(accesses, isOther))
    return Obstacle{"each tile accesses the array more than once",
                    "if the kernel allows, store to it once, outside any loop"};
  return std::nullopt;
}

static SmallVector<StoreOp> listTmaStores(const Description &description,
                                          const Plan &plan,
                                          const Target &target) {
  SmallVector<StoreOp> stores;
  // The blocks that split K each store a slice of the rows.
  if (!target.bulkCopies || plan.splitK ||
      llvm::none_of(description.products,
                    [](MmaOp mma) { return isAsynchronous(mma); }))
    return stores;
  SmallVector<Access> accesses = getAccesses(description.kernel);
  for (const Access &access : accesses) {
    auto store = dyn_cast<StoreOp>(access.op);
    if (!store || isShared(access.root.getType()) ||
        getShapeOf(store.getValue().getType()).size() != 2)
      continue;
    std::optional<Obstacle> obstacle = findStoreObstacle(store, accesses);
    if (!obstacle)
      stores.push_back(store);
    else if (getTileBytes(store.getValue().getType()) >= kMinChunkBytes)
      remarkMissed(store.getLoc(),
                   getArrayName(access.root) + " is not stored by TMA",
                   *obstacle);
  }
  return stores;
}

/// Returns the bytes that the read's buffer takes.
static int64_t planEarlyRead(const Read &read, const Plan &plan, int64_t room) {
  bool byTma = plan.producerThreads > 0 && !read.noTma && !read.noProducer;
  int64_t bytes = alignBuffer(read.getBytes());
  std::optional<Obstacle> obstacle = read.noCopy;
  if (!obstacle && !byTma &&
      !listOpsToHoist(read.op, read.op->getOperands(),
                      findMainLoopBefore(read.op)))
    obstacle = {"its address depends on the loop's results",
                "compute the address before the loop"};
  if (!obstacle && bytes > room)
    obstacle = {"the loop's stages leave no shared memory for it" +
                    std::string(plan.occupancy > 1
                                    ? ", in this block's share of the SM"
                                    : ""),
                "use a smaller tile"};
  if (obstacle) {
    remarkMissed(read.op->getLoc(),
                 getArrayName(read.op->getOperand(0)) +
                     " is not loaded until the main loop ends",
                 *obstacle);
    return 0;
  }
  setTransport(read.op,
               {.by = byTma ? TransportKind::Tma : TransportKind::CpAsync,
                .producer = byTma ? std::optional<int64_t>(0) : std::nullopt,
                .early = true});
  return bytes;
}

void planEpilogue(const Description &description, const Plan &plan,
                  int64_t room, const Target &target) {
  SmallVector<StoreOp> stores = listTmaStores(description, plan, target);
  int64_t reserved = 0;
  for (StoreOp store : stores)
    reserved += getChunkBuffersBytes(store, chooseChunk(store, kMinChunkBytes));

  Reads reads;
  for (const Read &read : description.reads)
    if (read.use == Read::Use::Epilogue)
      reads.push_back(&read);
  llvm::sort(reads, [](const Read *a, const Read *b) {
    return std::pair(a->getBytes(), a) < std::pair(b->getBytes(), b);
  });
  for (const Read *read : reads)
    room -= planEarlyRead(*read, plan, room - reserved);

  for (StoreOp store : stores) {
    SmallVector<int64_t, 2> chunk = chooseChunk(store, kMinChunkBytes);
    reserved -= getChunkBuffersBytes(store, chunk);
    if (SmallVector<int64_t, 2> large = chooseChunk(store, kMaxChunkBytes);
        getChunkBuffersBytes(store, large) <= room - reserved)
      chunk = large;
    if (getChunkBuffersBytes(store, chunk) > room) {
      remarkMissed(store.getLoc(),
                   getArrayName(store.getDestination()) +
                       " is not stored by TMA",
                   {"the operands' stages leave no shared memory for it",
                    "use a smaller tile"});
      continue;
    }
    room -= getChunkBuffersBytes(store, chunk);
    setTransport(store, {.by = TransportKind::Tma, .chunk = chunk});
  }
}

} // namespace weft::tile
