// What a shader needs of a device, as SPIR-V and as Vulkan name it.

#include "Conversion/TileToSPIRV/Steps.h"
#include "Conversion/TileToSPIRV/TileToSPIRV.h"

#include "mlir/IR/TypeUtilities.h"
#include "mlir/Target/SPIRV/Serialization.h"

#include "llvm/Support/EndianStream.h"

using namespace mlir;
using spirv::Capability, spirv::Extension, spirv::Version;

namespace weft::tile {
namespace {

struct Feature {
  StringLiteral name;
  Capability capability;
  /// Whether a value of this type, or a vector of them, needs the feature.
  bool (*isNeededBy)(Type);
  /// What provides it until it joins the core, in SPIR-V 1.`coreVersion`.
  std::optional<Extension> extension = std::nullopt;
  int64_t coreVersion = 0;
};

template <unsigned Width>
bool isIntegerOf(Type type) {
  return type.isInteger(Width);
}

template <unsigned Width>
bool pointsToStored(Type type) {
  auto pointer = dyn_cast<spirv::PointerType>(type);
  return pointer && pointer.getPointeeType().isInteger(Width) &&
         pointer.getStorageClass() == spirv::StorageClass::StorageBuffer;
}

constexpr Feature kFeatures[] = {
    {"shaderFloat16", Capability::Float16,
     [](Type type) { return type.isF16(); }},
    {"shaderFloat64", Capability::Float64,
     [](Type type) { return type.isF64(); }},
    {"shaderInt8", Capability::Int8, isIntegerOf<8>},
    {"shaderInt16", Capability::Int16, isIntegerOf<16>},
    {"shaderInt64", Capability::Int64, isIntegerOf<64>},
    {"storageBuffer8BitAccess", Capability::StorageBuffer8BitAccess,
     pointsToStored<8>, Extension::SPV_KHR_8bit_storage, 5},
    {"storageBuffer16BitAccess", Capability::StorageBuffer16BitAccess,
     pointsToStored<16>, Extension::SPV_KHR_16bit_storage, 3},
};

} // namespace

static spirv::VerCapExtAttr
getRequirements(MLIRContext *context, int64_t version,
                function_ref<bool(const Feature &)> isNeeded) {
  SmallVector<Capability> capabilities = {Capability::Shader};
  SmallVector<Extension> extensions;
  if (version < 3)
    extensions.push_back(Extension::SPV_KHR_storage_buffer_storage_class);
  for (const Feature &feature : llvm::make_filter_range(kFeatures, isNeeded)) {
    capabilities.push_back(feature.capability);
    if (version < feature.coreVersion)
      extensions.push_back(*feature.extension);
  }
  // A device that takes a later version takes 1.6 too.
  Version known = spirv::symbolizeVersion(version).value_or(Version::V_1_6);
  return spirv::VerCapExtAttr::get(known, capabilities, extensions, context);
}

spirv::VerCapExtAttr shader::getWidestRequirements(MLIRContext *context) {
  return getRequirements(context, 0, [](const Feature &) { return true; });
}

void shader::declareRequirements(spirv::ModuleOp shader, const Target &target) {
  DenseSet<Type> types;
  shader.walk([&](Operation *op) {
    for (Type type : op->getResultTypes())
      types.insert(getElementTypeOrSelf(type));
  });
  shader.setVceTripleAttr(getRequirements(
      shader.getContext(), target.spirvVersion, [&](const Feature &feature) {
        return llvm::any_of(types, feature.isNeededBy);
      }));
}

LogicalResult emitSpirv(ModuleOp lowered, Launch &launch) {
  auto shaders = lowered.getOps<spirv::ModuleOp>();
  if (!llvm::hasSingleElement(shaders))
    return emitError(lowered.getLoc())
           << "expected one shader, but found " << llvm::range_size(shaders);
  spirv::ModuleOp shader = *shaders.begin();
  // The serializer rewires the results of loops, which leaves invalid IR.
  OwningOpRef<spirv::ModuleOp> copy = shader.clone();
  SmallVector<uint32_t> words;
  if (failed(spirv::serialize(*copy, words)))
    return failure();

  launch.entry = shader::kEntryName;
  launch.code.clear();
  llvm::raw_string_ostream code(launch.code);
  llvm::support::endian::write_array<uint32_t>(code, words,
                                               llvm::endianness::little);
  launch.features.clear();
  for (const Feature &feature : kFeatures)
    if (llvm::is_contained(shader.getVceTripleAttr().getCapabilities(),
                           feature.capability))
      launch.features.push_back(feature.name.str());
  return success();
}

} // namespace weft::tile
