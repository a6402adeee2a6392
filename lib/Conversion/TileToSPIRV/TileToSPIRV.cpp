#include "Conversion/TileToSPIRV/TileToSPIRV.h"
#include "Conversion/TileToSPIRV/Steps.h"
#include "Dialect/Tile/Analysis/Distributions.h"
#include "weft/Dialect/Tile/IR/CooperativeOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/SPIRV/IR/SPIRVDialect.h"
#include "mlir/IR/Iterators.h"

using namespace mlir;

namespace weft::tile {

#define GEN_PASS_DEF_CONVERTTILETOSPIRV
#include "Conversion/TileToSPIRV/Passes.h.inc"

/// An unused value would still demand the feature that its type needs.
static void eraseDeadOps(spirv::FuncOp function) {
  function.getBody().walk<WalkOrder::PostOrder, ReverseIterator>(
      [](Operation *op) {
        if (isOpTriviallyDead(op))
          op->erase();
      });
}

static spirv::FuncOp moveIntoFunction(KernelOp kernel, spirv::ModuleOp shader) {
  auto builder =
      ImplicitLocOpBuilder::atBlockEnd(kernel.getLoc(), shader.getBody());
  auto function = spirv::FuncOp::create(builder, shader::kEntryName,
                                        builder.getFunctionType({}, {}));
  Block *body = builder.createBlock(&function.getBody());
  body->getOperations().splice(body->end(), kernel.getBody()->getOperations());
  spirv::ReturnOp::create(builder);
  return function;
}

static void declareEntryPoint(spirv::FuncOp function, int32_t threads,
                              const Target &target) {
  auto shader = function->getParentOfType<spirv::ModuleOp>();
  // From SPIR-V 1.4 on, the interface lists every variable.
  SmallVector<Attribute> interface;
  for (auto variable : shader.getOps<spirv::GlobalVariableOp>())
    if (target.spirvVersion >= 4 ||
        variable.storageClass() == spirv::StorageClass::Input)
      interface.push_back(SymbolRefAttr::get(variable));
  auto builder =
      ImplicitLocOpBuilder::atBlockEnd(shader.getLoc(), shader.getBody());
  spirv::EntryPointOp::create(builder, spirv::ExecutionModel::GLCompute,
                              function, interface);
  spirv::ExecutionModeOp::create(builder, function,
                                 spirv::ExecutionMode::LocalSize,
                                 ArrayRef<int32_t>{threads, 1, 1});
}

static LogicalResult convertKernel(KernelOp kernel, const Target &target) {
  FailureOr<KernelLaunch> launch = getKernelLaunch(kernel);
  if (failed(launch) || failed(shader::checkKernel(kernel, target)))
    return failure();

  ImplicitLocOpBuilder builder(kernel.getLoc(), kernel);
  auto module = spirv::ModuleOp::create(
      builder, spirv::AddressingModel::Logical, spirv::MemoryModel::GLSL450,
      std::nullopt, kernel.getSymName());
  bool isCooperative = holds<CooperativeLoadOp, CooperativeStoreOp>(kernel);
  shader::simplifyAddresses(kernel);
  shader::recomputeInvariants(kernel);
  shader::lowerThreadOps(kernel, *launch, module);
  spirv::FuncOp function = moveIntoFunction(kernel, module);
  kernel.erase();

  if (failed(shader::lowerArithmetic(function)))
    return failure();
  eraseDeadOps(function);
  shader::lowerControlFlow(function);
  declareEntryPoint(function, launch->launch.threads, target);
  if (isCooperative)
    shader::adoptVulkanMemoryModel(module);
  shader::declareRequirements(module, target);
  return success();
}

static LogicalResult convertKernels(ModuleOp module) {
  FailureOr<Target> target = getTarget(module);
  if (failed(target))
    return failure();
  if (target->isCuda())
    return emitError(module.getLoc())
           << "SPIR-V needs a Vulkan target, but the module's is "
           << target->name;
  for (KernelOp kernel : llvm::make_early_inc_range(module.getOps<KernelOp>()))
    if (failed(convertKernel(kernel, *target)))
      return failure();
  return success();
}

namespace {
struct ConvertTileToSPIRV : impl::ConvertTileToSPIRVBase<ConvertTileToSPIRV> {
  void getDependentDialects(DialectRegistry &registry) const override {
    registry
        .insert<arith::ArithDialect, scf::SCFDialect, spirv::SPIRVDialect>();
  }

  void runOnOperation() override {
    if (failed(convertKernels(getOperation())))
      signalPassFailure();
  }
};
} // namespace

} // namespace weft::tile
