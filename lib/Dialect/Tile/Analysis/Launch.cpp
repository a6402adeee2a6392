#include "Dialect/Tile/Analysis/Launch.h"

#include "Dialect/Tile/Analysis/Arguments.h"
#include "Dialect/Tile/Analysis/BulkCopies.h"
#include "Dialect/Tile/Analysis/Memory.h"
#include "weft/Dialect/Tile/IR/ThreadOps.h"

#include "llvm/Support/InterleavedRange.h"

using namespace mlir;

namespace weft::tile {

FailureOr<int64_t> getTileThreads(KernelOp kernel) {
  auto threads = kernel->getAttrOfType<IntegerAttr>(kThreadsAttr);
  if (!threads || threads.getValue().isZero() ||
      threads.getValue().getActiveBits() > 16)
    return emitError(kernel.getLoc(),
                     "the kernel has no thread count; run --tile-plan first");
  return static_cast<int64_t>(threads.getValue().getZExtValue());
}

static LogicalResult readGeometry(KernelOp kernel, Launch &launch) {
  FailureOr<int64_t> threads = getTileThreads(kernel);
  if (failed(threads))
    return failure();
  launch.threads = *threads;
  for (RolesOp roles : kernel.getBody()->getOps<RolesOp>())
    launch.threads += roles.getProducerThreads();
  launch.startsEarly = kernel->hasAttr(kStartsEarlyAttr);
  if (auto blocks = kernel->getAttrOfType<IntegerAttr>(kClusterAttr))
    launch.clusterBlocks = blocks.getInt();
  if (auto bytes = kernel->getAttrOfType<IntegerAttr>(kSharedBytesAttr))
    launch.sharedBytes = bytes.getValue().getLimitedValue(UINT32_MAX);
  if (auto grid = kernel->getAttrOfType<ArrayAttr>(kGridAttr))
    for (auto [blocks, attribute] : llvm::zip(launch.grid, grid)) {
      auto text = dyn_cast<StringAttr>(attribute);
      Result<Expr> parsed = Expr::parse(text ? text.getValue() : "");
      if (!parsed)
        return emitError(kernel.getLoc())
               << "'" << kGridAttr
               << "' is malformed: " << parsed.error().message;
      blocks = *parsed;
    }
  return success();
}

FailureOr<KernelLaunch> getKernelLaunch(KernelOp kernel) {
  FailureOr<Target> target = getTarget(kernel);
  KernelLaunch result;
  if (failed(target) || failed(readGeometry(kernel, result.launch)))
    return failure();

  std::vector<Parameter> &parameters = result.launch.parameters;
  for (BlockArgument argument : kernel.getBody()->getArguments()) {
    if (llvm::all_of(argument.getUsers(),
                     llvm::IsaPred<BulkLoadOp, BulkStoreOp>))
      continue;
    result.argumentSlots[argument] = parameters.size();
    unsigned number = argument.getArgNumber();
    if (auto zeroed =
            kernel.getArgAttrOfType<BoolAttr>(number, kWorkspaceAttr)) {
      parameters.emplace_back(
          WorkspaceParameter{static_cast<unsigned>(result.workspaces.size())});
      result.workspaces.push_back(
          {getAxisExtent(argument, 0) * getAxisStride(argument, 0) *
               getElementBytes(argument.getType()),
           zeroed.getValue()});
    } else if (isa<MemRefType>(argument.getType()))
      parameters.emplace_back(BufferParameter{number});
    else if (argument.getType().isIndex())
      parameters.emplace_back(ValueParameter{
          Expr::scalar(number), static_cast<unsigned>(target->indexBits)});
    else
      parameters.emplace_back(ScalarParameter{number});
  }

  llvm::StringMap<unsigned> slots;
  auto share = [&](Operation *op, StringRef key, Parameter parameter) {
    auto [slot, isNew] = slots.try_emplace(key, parameters.size());
    if (isNew)
      parameters.push_back(std::move(parameter));
    result.opSlots[op] = slot->second;
  };
  WalkResult walk = kernel.walk([&](Operation *op) -> WalkResult {
    if (isa<LoadOp, StoreOp, CopyOp, FmaOp>(op) ||
        llvm::any_of(op->getResultTypes(), llvm::IsaPred<TensorType>))
      return op->emitOpError(
          "is not per-thread code; run --tile-distribute first");
    if (auto value = dyn_cast<HostValueOp>(op))
      share(op, value.getExpression(),
            ValueParameter{*Expr::parse(value.getExpression()),
                           static_cast<unsigned>(target->indexBits)});
    if (!isa<BulkLoadOp, BulkStoreOp>(op))
      return WalkResult::advance();
    FailureOr<BulkBoxes> bulk = getBulkBoxes(op);
    if (failed(bulk))
      return WalkResult::interrupt();
    std::string key;
    llvm::raw_string_ostream(key)
        << "map " << bulk->map.argument << ' ' << bulk->map.swizzleBytes
        << llvm::interleaved_array(bulk->arrayDims)
        << llvm::interleaved_array(bulk->map.box);
    share(op, key, bulk->map);
    return WalkResult::advance();
  });
  if (walk.wasInterrupted())
    return failure();
  return result;
}

} // namespace weft::tile
