#include "Dialect/Tile/Transforms/Plan/PlanMulticast.h"

#include "Dialect/Tile/Analysis/AddressSlice.h"
#include "Dialect/Tile/Analysis/LoopSums.h"
#include "Dialect/Tile/Analysis/Resources.h"
#include "Dialect/Tile/IR/Pins.h"

using namespace mlir;

namespace weft::tile {

namespace {
/// The copies that two tiles have in common if they are neighbours along `dim`.
struct Pairing {
  int64_t dim;
  SmallVector<CopyOp> common;
  /// Their bytes, less those of the other copies.
  int64_t balance = 0;
};
} // namespace

/// None if the two could not run in step.
static std::optional<Pairing> pairAlong(int64_t dim, scf::ForallOp space,
                                        ArrayRef<CopyOp> copies) {
  Value place = space.getInductionVar(dim);
  Pairing pairing{.dim = dim};
  for (CopyOp copy : copies) {
    Transport transport = getTransport(copy);
    AddressSlice slice;
    if (transport.early || !space->isAncestor(copy))
      continue;
    if (slice.add(copy, {}) || slice.contains(place) ||
        slice.add(copy, copy->getOperands().drop_back()))
      return std::nullopt;
    bool isCommon =
        !slice.contains(place) && transport.by == TransportKind::Tma;
    if (isCommon)
      pairing.common.push_back(copy);
    pairing.balance +=
        getTileBytes(copy.getDestination().getType()) * (isCommon ? 1 : -1);
  }
  return pairing.common.empty() ? std::nullopt : std::optional(pairing);
}

/// A pair starts about a microsecond later than single blocks, which only a
/// long launch repays. Loops that the host can't count are taken to be long.
static Expr repaysPairs(scf::ForallOp space, ArrayRef<CopyOp> copies,
                        const Plan &plan) {
  constexpr int64_t kLeastBytesPerBlock = 1 << 20;
  auto limit = [](const Expr &count) {
    return min(count, kLeastBytesPerBlock);
  };
  llvm::MapVector<Operation *, int64_t> bytesByLoop;
  for (CopyOp copy : copies)
    if (auto loop = copy->getParentOfType<scf::ForOp>())
      bytesByLoop[loop] += getTileBytes(copy.getDestination().getType());
  Expr total = 0;
  for (auto [op, each] : bytesByLoop) {
    Expr bytes = each;
    for (auto loop = cast<scf::ForOp>(op); loop;
         loop = loop->getParentOfType<scf::ForOp>()) {
      std::optional<Expr> trips = plan.streamK && loop->hasAttr(kStreamedAttr)
                                      ? plan.streamK->trips
                                      : countTripsOnHost(loop);
      if (!trips)
        return 1;
      bytes = limit(bytes * limit(*trips));
    }
    total = total + bytes;
  }
  std::optional<Expr> tiles = countTilesOnHost(space);
  return !tiles || bytesByLoop.empty()
             ? 1
             : le(kLeastBytesPerBlock,
                  total * limit(ceilDiv(*tiles, Expr::smCount())));
}

void planMulticast(KernelOp kernel, ArrayRef<CopyOp> copies,
                   const Target &target, Plan &plan) {
  std::optional<int64_t> pin = getPin(kernel, kMulticastPin);
  auto spaces = kernel.getBody()->getOps<scf::ForallOp>();
  if (target.maxClusterBlocks == 1 || spaces.empty() || plan.splitK ||
      (plan.streamK && plan.streamK->parts) ||
      (pin ? pin == 1 : plan.occupancy > 1))
    return;
  scf::ForallOp space = *spaces.begin();
  std::optional<Pairing> best;
  for (int64_t dim = std::max<int64_t>(space.getRank() - 2, 0);
       dim < space.getRank(); ++dim)
    if (std::optional<Pairing> pairing = pairAlong(dim, space, copies);
        pairing && (!best || pairing->balance > best->balance))
      best = pairing;
  if (!best || (!pin && best->balance < 0))
    return;
  plan.pairDim = best->dim;
  if (!pin)
    plan.cluster = repaysPairs(space, copies, plan) + 1;
  for (CopyOp copy : best->common) {
    Transport transport = getTransport(copy);
    transport.multicast = true;
    setTransport(copy, transport);
  }
}

} // namespace weft::tile
