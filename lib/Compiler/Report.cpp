#include "Compiler/Report.h"

#include "Dialect/Tile/Analysis/Contiguity.h"
#include "Dialect/Tile/Analysis/Description.h"
#include "Dialect/Tile/Analysis/Distributions.h"
#include "Dialect/Tile/Analysis/Host/Launch.h"
#include "Dialect/Tile/Analysis/Rearranging.h"
#include "Dialect/Tile/Analysis/Remarks.h"
#include "Dialect/Tile/Analysis/SharedLayout.h"
#include "Dialect/Tile/Analysis/SplitSums.h"
#include "Dialect/Tile/Analysis/Stages.h"
#include "Dialect/Tile/IR/Plan.h"
#include "Dialect/Tile/Transforms/Verify/VerifySchedule.h"
#include "Layout/BankConflicts.h"

#include "mlir/IR/Remarks.h"
#include "llvm/ADT/TypeSwitch.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/Path.h"

#include <map>

using namespace mlir;
using namespace weft::tile;
using llvm::formatv;

namespace weft {

namespace {
struct RemarkKeeper : remark::detail::MLIRRemarkStreamerBase {
  explicit RemarkKeeper(RemarkLog &log) : log(log) {}

  void streamOptimizationRemark(const remark::detail::Remark &remark) override {
    log.remarks.emplace_back(remark.getLocation(),
                             remark.getArgs().front().val);
  }

  RemarkLog &log;
};
} // namespace

RemarkLog::RemarkLog(MLIRContext *context) : context(context) {
  (void)remark::enableOptimizationRemarks(
      *context, std::make_unique<RemarkKeeper>(*this),
      std::make_unique<remark::RemarkEmittingPolicyAll>(),
      {.missed = kRemarkCategory.str()});
}

RemarkLog::~RemarkLog() { context->setRemarkEngine(nullptr); }

namespace {
class Reporter {
public:
  Reporter(KernelOp kernel, const Target &target)
      : kernel(kernel), target(target) {}

  std::string write(const RemarkLog &log);

private:
  /// What a line does, and the cost in shared memory of all the ops that do it.
  using Findings = llvm::MapVector<StringAttr, BankCost>;

  BankCost &note(Location loc, const std::string &text);
  BankCost &note(Operation *op, const std::string &text) {
    return note(op->getLoc(), text);
  }
  void noteTransport(Operation *op, Value memory, StringRef how);
  void noteGlobal(Operation *op, Value memory, const Contiguity &contiguity,
                  const Distribution &distribution);
  void noteShared(Operation *op, Value memory);
  void noteTransfer(Operation *op);
  void noteCopy(CopyOp copy);
  void noteBuffer(AllocOp buffer);
  void noteProduct(Operation *op);
  void noteExchange(Operation *op);

  KernelOp kernel;
  const Target &target;
  std::map<std::pair<std::string, unsigned>, Findings> lines;
};
} // namespace

BankCost &Reporter::note(Location loc, const std::string &text) {
  auto place = loc->findInstanceOf<FileLineColLoc>();
  std::pair key(place ? llvm::sys::path::filename(place.getFilename()).str()
                      : "?",
                place ? place.getLine() : 0);
  return lines[key][StringAttr::get(loc.getContext(), text)];
}

void Reporter::noteTransport(Operation *op, Value memory, StringRef how) {
  auto copy = dyn_cast<CopyOp>(op);
  std::string text =
      formatv("{0} {1}: {2}",
              isa<GatherOp>(op) || (copy && copy.gathers()) ? "gather" : "load",
              getArrayName(memory), how);
  if (int64_t stages = countStages(op); stages > 1)
    text += formatv(", in {0} stages", stages);
  if (auto load = dyn_cast<BulkLoadOp>(op); load && load.getMulticast())
    text += ", once for a pair of blocks";
  note(op, text);
}

void Reporter::noteGlobal(Operation *op, Value memory,
                          const Contiguity &contiguity,
                          const Distribution &distribution) {
  int64_t width =
      TileAccess::vectors(distribution, contiguity.dim, contiguity.width).width;
  int64_t bits = width * getElementBits(memory.getType());
  bool isFlexible = width > 1 && getFlexibleDim(getRoot(memory));
  note(op, formatv("{0} {1}: {2}{3} {4} a thread; {5}",
                   op->getName().stripDialect(), getArrayName(memory),
                   isFlexible ? "up to " : "", bits < 8 ? bits : bits / 8,
                   bits < 8 ? "bits" : "bytes",
                   width < contiguity.width
                       ? "a thread holds no more adjacent elements"
                       : contiguity.limit));
}

static StringRef explainWidth(const SharedUse &use, const TileAccess &access,
                              const SharedLayout &layout) {
  if (access.width * layout.elementBytes == kVectorBytes)
    return "that is the widest access";
  if (access.width == use.maxWidth)
    return use.dim ? "the source allows no more"
                   : "the target accesses it by element";
  if (access.width == use.distribution.runLength(access.dim))
    return "a thread holds no more adjacent elements";
  if (access.width == layout.runLength(access.dim))
    return "the buffer's layout keeps no more together";
  return "the tile's place or extent is not a multiple of more";
}

void Reporter::noteShared(Operation *op, Value memory) {
  std::optional<SharedUse> use = getSharedUse(op, target);
  if (!use)
    return;
  SharedLayout layout = getSharedLayout(getBuffer(memory));
  TileAccess access = planSharedAccess(*use, layout);
  int64_t bytes = access.width * layout.elementBytes;
  std::string how =
      access.kind == TileAccess::Kind::Vector
          ? formatv("{0} byte{1} a thread; {2}", bytes, bytes == 1 ? "" : "s",
                    explainWidth(*use, access, layout))
                .str()
          : std::string(use->writes ? "stmatrix" : "ldmatrix") +
                (access.kind == TileAccess::Kind::TransposedMatrix ? ".trans"
                                                                   : "");
  BankCost &total = note(op, formatv("{0} shared memory: {1}",
                                     use->writes ? "write" : "read", how));
  // A pipeline's first copies repeat the one in its loop.
  if (target.sharedBanks == 0 || (isa<CopyOp>(op) && total.wavefronts != 0))
    return;
  BankCost cost =
      getBankCost(*use, layout, target.maxThreads / target.subgroupSize);
  total.wavefronts += cost.wavefronts;
  total.conflicts += cost.conflicts;
}

void Reporter::noteTransfer(Operation *op) {
  if (getTransport(op).stages > 1)
    noteTransport(op, op->getOperand(0), "prefetched into registers");
  std::optional<TileTransfer> transfer = asAccess(op);
  std::optional<Distribution> distribution =
      transfer ? getDistribution(transfer->tile) : std::nullopt;
  if (!transfer || !distribution)
    return;
  if (isShared(transfer->memory.getType()))
    noteShared(op, transfer->memory);
  else
    noteGlobal(op, transfer->memory, getContiguity(op), *distribution);
}

void Reporter::noteCopy(CopyOp copy) {
  noteTransport(copy, copy.getSource(),
                getPipeOf(copy.getDestination()) ? "by a producer's cp.async"
                : getTransport(copy).early ? "by cp.async, before the main loop"
                                           : "by cp.async");
  noteGlobal(copy, copy.getSource(), getContiguity(copy),
             copy.getDistributionAttr().getValue());
  noteShared(copy, copy.getDestination());
}

void Reporter::noteBuffer(AllocOp buffer) {
  if (buffer->hasAttr(kExchangeAttr))
    note(buffer, "conversion: through shared memory");
  SharedLayout layout = getSharedLayout(buffer);
  std::string stages =
      buffer.getStaged() && buffer.getType().getDimSize(0) > 1
          ? formatv(" in {0} stages", buffer.getType().getDimSize(0)).str()
          : "";
  note(buffer, formatv("buffer: {0} bytes{1} at {2}, {3} with {4}",
                       getSharedBytes(buffer), stages,
                       buffer.getOffset().value_or(0), layout.layout.str(),
                       layout.swizzle.isIdentity()
                           ? "no swizzle"
                           : layout.swizzle.str() + " on elements"));
}

void Reporter::noteProduct(Operation *op) {
  auto plan = op->getAttrOfType<MmaPlanAttr>("plan");
  std::string text =
      formatv("product: {0}, {1}x{2}x{3} at a time, on {4}x{5} units",
              plan.getInstruction(), plan.getShape()[0], plan.getShape()[1],
              plan.getShape()[2], plan.getUnits()[0], plan.getUnits()[1]);
  Issue issue = getIssue(op);
  if (getDepthUnits(plan) > 1)
    text += formatv("; K split across {0} sets of them", getDepthUnits(plan));
  if (issue.swapped)
    text += "; operands swapped";
  if (issue.stage > 0)
    text += "; runs an iteration late, beside the next one's arithmetic";
  if (issue.alternates)
    text += "; warpgroups take turns";
  if (issue.waitDistance > 0)
    text += "; runs on into the next iteration";
  note(op, text);
}

static std::string describePlan(KernelOp kernel, const Plan &plan,
                                const Target &target) {
  std::string text = formatv(
      "  {0} threads hold tiles; {1} of {2} bytes of shared memory\n",
      plan.threads, plan.sharedBytes.value_or(0), target.maxSharedBytes);
  if (!target.isCuda())
    return plan.streamK ? text + "  plan: blocks may split K\n" : text;
  SmallVector<std::string> choices{
      plan.occupancy > 1
          ? formatv("{0} blocks share an SM", plan.occupancy).str()
          : "room for 1 block or more on an SM",
      formatv("up to {0} registers a thread", plan.registers)};
  for (RolesOp roles : kernel.getBody()->getOps<RolesOp>())
    choices.push_back(formatv(
        "persistent blocks with {0} producer{1} in {2} more threads",
        roles.getProducers().size(), roles.getProducers().size() > 1 ? "s" : "",
        roles.getProducerThreads()));
  if (plan.splitK || (plan.streamK && plan.streamK->parts))
    choices.emplace_back("blocks may split K");
  if (plan.streamK && plan.streamK->blocks)
    choices.emplace_back("the last wave may use stream-K");
  if (plan.earlyLaunch)
    choices.emplace_back("the launch starts early");
  if (defersResults(kernel))
    choices.emplace_back("results leave during the next tile");
  return text + "  plan: " + llvm::join(choices, "; ") + "\n";
}

void Reporter::noteExchange(Operation *op) {
  bool shuffles = planMove(op, target).kind == Exchange::Kind::Shuffles;
  if (!shuffles && (!isa<RedistributeOp>(op) ||
                    op->getResultTypes() == op->getOperandTypes()))
    return;
  note(op, shuffles ? "conversion: by shuffles"
                    : "conversion: by moves within each thread");
}

/// Whether the consumers wait for `load` only after their main loop.
static bool isForEpilogue(BulkLoadOp load) {
  return llvm::any_of(load.getPipe().getUsers(), [](Operation *user) {
    return isa<PipeWaitOp>(user) && findMainLoopBefore(user);
  });
}

std::string Reporter::write(const RemarkLog &log) {
  kernel.walk([&](Operation *op) {
    TypeSwitch<Operation *>(op)
        .Case<LoadOp, StoreOp, GatherOp, ScatterOp, AtomicOp, AtomicCasOp>(
            [&](auto) { noteTransfer(op); })
        .Case([&](CopyOp copy) { noteCopy(copy); })
        .Case([&](BulkLoadOp load) {
          noteTransport(op, load.getArray(),
                        isForEpilogue(load) ? "by TMA, during the main loop"
                                            : "by TMA");
        })
        .Case([&](BulkStoreOp store) {
          note(op, "store " + getArrayName(store.getArray()) + ": by TMA");
        })
        .Case([&](AllocOp buffer) { noteBuffer(buffer); })
        .Case<MmaOp, GroupMmaOp>([&](auto) { noteProduct(op); })
        .Case<RedistributeOp, SliceOp, InsertOp>(
            [&](auto) { noteExchange(op); });
  });

  for (const UnmetPin &pin : listUnmetPins(kernel, target))
    note(pin.op, "remark: " + pin.explanation);
  for (const auto &[loc, text] : log.remarks)
    note(loc, "remark: " + text);

  std::string text = formatv(
      "{0} on {1}, variant: {2}\n{3}",
      kernel->getAttrOfType<StringAttr>(kVariantOfAttr).getValue(), target.name,
      kernel->getAttrOfType<StringAttr>(kDescriptionAttr).getValue(),
      describePlan(kernel, *getPlan(kernel), target));
  for (const auto &[place, findings] : lines)
    for (auto [finding, cost] : findings) {
      text += formatv("  {0}:{1}: {2}", place.first, place.second,
                      finding.getValue());
      if (cost.wavefronts != 0)
        text += formatv("; {0} bank conflicts in {1} wavefronts",
                        cost.conflicts, cost.wavefronts);
      text += '\n';
    }
  return text;
}

std::string getReport(KernelOp variant, const Target &target,
                      const RemarkLog &log) {
  return Reporter(variant, target).write(log);
}

} // namespace weft
