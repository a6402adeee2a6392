#include "Compiler/Pipelines.h"
#include "Conversion/ExpandArithmetic/ExpandArithmetic.h"
#include "Conversion/TileToNVVM/TileToNVVM.h"
#include "Conversion/TileToSPIRV/TileToSPIRV.h"
#include "Dialect/Tile/Transforms/Passes.h"
#include "weft/Compiler/Compiler.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SPIRV/IR/SPIRVDialect.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "mlir/Pass/PassRegistry.h"

#include <mutex>

using namespace mlir;

namespace weft {

void registerDialects(DialectRegistry &registry) {
  registry.insert<arith::ArithDialect, cf::ControlFlowDialect,
                  math::MathDialect, memref::MemRefDialect, scf::SCFDialect,
                  spirv::SPIRVDialect, tensor::TensorDialect, tile::TileDialect,
                  ub::UBDialect, vector::VectorDialect>();
  tile::registerNVVMBackEnd(registry);
}

namespace {
struct PipelineOptions : PassPipelineOptions<PipelineOptions> {
  Option<std::string> target{*this, "target",
                             llvm::cl::desc("The target's name")};
};
} // namespace

static void registerPipeline(StringRef name, StringRef summary,
                             const std::string &defaultTarget,
                             std::unique_ptr<Pass> (*createConversion)()) {
  PassPipelineRegistration<PipelineOptions>(
      name, summary,
      [=](OpPassManager &passes, const PipelineOptions &options) {
        addVariantPasses(passes, options.target.empty()
                                     ? defaultTarget
                                     : options.target.getValue());
        addSchedulePasses(passes);
        addThreadPasses(passes);
        passes.addPass(createConversion());
      });
}

void registerPasses() {
  static std::once_flag registered;
  std::call_once(registered, [] {
    tile::registerTilePasses();
    tile::registerTileExpandArithmetic();
    tile::registerConvertTileToNVVM();
    tile::registerConvertTileToSPIRV();
    registerPipeline("tile-to-nvvm",
                     "Compile portable kernels to the NVVM dialect; the target "
                     "defaults to sm_80",
                     "sm_80", tile::createConvertTileToNVVM);
    registerPipeline("tile-to-spirv",
                     "Compile portable kernels to the SPIR-V dialect; the "
                     "target defaults to vulkan",
                     "vulkan", tile::createConvertTileToSPIRV);
  });
}

} // namespace weft
