// From the LLVM dialect to PTX, through LLVM's NVPTX back end.

#include "Conversion/TileToNVVM/PtxRepairs.h"
#include "Conversion/TileToNVVM/TileToNVVM.h"

#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/NVVM/NVVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/IR/OptBisect.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"

#include <mutex>

using namespace mlir;

namespace weft::tile {

void registerNVVMBackEnd(DialectRegistry &registry) {
  registerBuiltinDialectTranslation(registry);
  registerLLVMDialectTranslation(registry);
  registerNVVMDialectTranslation(registry);
}

/// The oldest PTX that serves, since a driver refuses any later than its own.
/// 8.1, of CUDA 12.1, is the first with st.async and Ada's fp8 conversions. 8.6
/// and 8.7 are the first that name sm_100 and sm_120.
static StringRef getPtxVersion(const Target &target) {
  if (target.computeCapability >= 120)
    return "+ptx87";
  return target.computeCapability >= 100 ? "+ptx86" : "+ptx81";
}

static std::unique_ptr<llvm::TargetMachine>
createMachine(const Target &target) {
  static std::once_flag initialized;
  std::call_once(initialized, [] {
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
  });
  llvm::Triple triple("nvptx64-nvidia-cuda");
  std::string error;
  const llvm::Target *backEnd =
      llvm::TargetRegistry::lookupTarget(triple, error);
  std::string chip = "sm_" + std::to_string(target.computeCapability) +
                     (target.architectureSpecific ? "a" : "");
  return std::unique_ptr<llvm::TargetMachine>(backEnd->createTargetMachine(
      triple, chip, getPtxVersion(target), {}, std::nullopt));
}

namespace {
/// A tile's addresses are strength-reduced already. The first two of these take
/// exponential time on such long chains of sums, and the third a sixth of a
/// compilation.
class PassFilter : public llvm::OptPassGate {
public:
  bool isEnabled() const override { return true; }
  bool shouldRunPass(StringRef name, StringRef) const override {
    return name != "slsr" && name != "nary-reassociate" &&
           name != "Loop Strength Reduction";
  }
};
} // namespace

LogicalResult emitNvidia(ModuleOp lowered, const Target &target,
                         NvidiaCode code, Launch &launch) {
  PassFilter filter;
  llvm::LLVMContext context;
  context.setOptPassGate(filter);
  std::unique_ptr<llvm::Module> module =
      translateModuleToLLVMIR(lowered, context, "weft");
  if (!module)
    return failure();
  std::unique_ptr<llvm::TargetMachine> machine = createMachine(target);
  module->setTargetTriple(machine->getTargetTriple());
  module->setDataLayout(machine->createDataLayout());
  for (const llvm::Function &function : *module)
    if (!function.isDeclaration())
      launch.entry = function.getName();

  SmallString<0> text;
  llvm::raw_svector_ostream stream(text);
  // LLVM's middle end is skipped: the passes before have done its work, and
  // ptxas does it again.
  llvm::legacy::PassManager passes;
  if (code == NvidiaCode::LlvmIr)
    module->print(stream, nullptr);
  else if (machine->addPassesToEmitFile(passes, stream, nullptr,
                                        llvm::CodeGenFileType::AssemblyFile))
    return emitError(lowered.getLoc(), "this build of LLVM can't emit PTX");
  else
    passes.run(*module);
  // PTX runs on any later GPU too, so every target needs the repairs.
  launch.code = code == NvidiaCode::Ptx ? repairPtx(text) : text.str().str();
  return success();
}

} // namespace weft::tile
