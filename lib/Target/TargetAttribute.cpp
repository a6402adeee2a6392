#include "Layout/Fragments.h"
#include "Target/Target.h"

#include "mlir/IR/Builders.h"

using namespace mlir;

namespace weft {

constexpr StringLiteral kTargetAttr = "tile.target";

static void forEachField(auto &target, auto visit) {
  visit("name", target.name);
  visit("compute_capability", target.computeCapability);
  visit("architecture_specific", target.architectureSpecific);
  visit("spirv_version", target.spirvVersion);
  visit("subgroup_size", target.subgroupSize);
  visit("max_threads", target.maxThreads);
  visit("preferred_threads", target.preferredThreads);
  visit("max_grid_width", target.maxGridWidth);
  visit("max_grid_height", target.maxGridHeight);
  visit("registers_per_thread", target.registersPerThread);
  visit("registers_per_block", target.registersPerBlock);
  visit("index_bits", target.indexBits);
  visit("max_shared_bytes", target.maxSharedBytes);
  visit("shared_banks", target.sharedBanks);
  visit("typed_shared_memory", target.typedSharedMemory);
  visit("cheap_shuffles", target.cheapShuffles);
  visit("async_copies", target.asyncCopies);
  visit("bulk_copies", target.bulkCopies);
  visit("matrix_reads", target.matrixReads);
  visit("matrix_writes", target.matrixWrites);
  visit("early_launches", target.earlyLaunches);
  visit("max_cluster_blocks", target.maxClusterBlocks);
  visit("dot_products", target.dotProducts);
  visit("cooperative_matrices", target.cooperativeMatrices);
  visit("matrix_instructions", target.matrixInstructions);
  visit("missing_types", target.missingTypes);
}

void setTarget(ModuleOp module, const Target &target) {
  Builder builder(module);
  NamedAttrList fields;
  auto toAttribute = llvm::makeVisitor(
      [&](bool flag) -> Attribute { return builder.getBoolAttr(flag); },
      [&](int64_t number) -> Attribute {
        return builder.getI64IntegerAttr(number);
      },
      [&](const std::string &text) -> Attribute {
        return builder.getStringAttr(text);
      },
      [&](const std::vector<std::string> &list) -> Attribute {
        return builder.getStrArrayAttr(llvm::to_vector_of<StringRef>(list));
      });
  forEachField(target, [&](StringRef name, const auto &field) {
    fields.set(name, toAttribute(field));
  });
  module->setAttr(kTargetAttr, fields.getDictionary(module.getContext()));
}

static bool readField(Attribute attribute, int64_t &field) {
  auto number = dyn_cast_if_present<IntegerAttr>(attribute);
  if (!number || number.getValue().getActiveBits() > 31)
    return false;
  field = static_cast<int64_t>(number.getValue().getZExtValue());
  return true;
}

static bool readField(Attribute attribute, bool &field) {
  auto flag = dyn_cast_if_present<BoolAttr>(attribute);
  field = flag && flag.getValue();
  return static_cast<bool>(flag);
}

static bool readField(Attribute attribute, std::string &field) {
  auto text = dyn_cast_if_present<StringAttr>(attribute);
  field = text ? text.str() : "";
  return static_cast<bool>(text);
}

static bool readField(Attribute attribute, std::vector<std::string> &field) {
  auto list = dyn_cast_if_present<ArrayAttr>(attribute);
  return list && llvm::all_of(list, [&](Attribute item) {
           return readField(item, field.emplace_back());
         });
}

FailureOr<Target> getTarget(Operation *op) {
  auto module =
      isa<ModuleOp>(op) ? cast<ModuleOp>(op) : op->getParentOfType<ModuleOp>();
  auto fields =
      module ? module->getAttrOfType<DictionaryAttr>(kTargetAttr) : nullptr;
  if (!fields)
    return emitError(
        op->getLoc(),
        "the module has no target; run --tile-attach-target first");
  Target target;
  StringRef bad;
  forEachField(target, [&](StringRef name, auto &field) {
    if (!readField(fields.get(name), field))
      bad = name;
  });
  if (!bad.empty())
    return emitError(module.getLoc())
           << "'" << kTargetAttr << "' lacks a valid '" << bad << "'";
  if (!llvm::all_of(target.matrixInstructions, findMatrixInstruction) ||
      std::min({target.subgroupSize, target.maxThreads, target.preferredThreads,
                target.maxGridWidth, target.maxGridHeight,
                target.registersPerThread, target.indexBits}) < 1)
    return emitError(module.getLoc())
           << "'" << kTargetAttr
           << "' has a limit of zero or an unknown matrix instruction";
  return target;
}

} // namespace weft
