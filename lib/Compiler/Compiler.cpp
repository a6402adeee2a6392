#include "weft/Compiler/Compiler.h"

#include "Bundle/Serialization.h"
#include "Bundle/Verifier.h"
#include "Compiler/Pipelines.h"
#include "Compiler/Reflection.h"
#include "Compiler/Report.h"
#include "Conversion/TileToNVVM/TileToNVVM.h"
#include "Conversion/TileToSPIRV/TileToSPIRV.h"
#include "Dialect/Tile/Analysis/IndexRange.h"
#include "Dialect/Tile/Analysis/Launch.h"
#include "Dialect/Tile/Analysis/Signature.h"

#include "mlir/Bytecode/BytecodeWriter.h"
#include "mlir/IR/Verifier.h"

using namespace mlir;
using namespace weft::tile;

namespace weft {

static bool isRawCode(Output output) {
  return output != Output::Bundle && output != Output::Guards &&
         output != Output::Report;
}

static LogicalResult run(ModuleOp module,
                         function_ref<void(OpPassManager &)> addPasses) {
  PassManager passes(module.getContext());
  passes.enableVerifier(false);
  addPasses(passes);
  return failure(failed(passes.run(module)) || failed(verify(module)));
}

namespace {
class Compilation {
public:
  Compilation(CompileOptions options, Target target)
      : options(std::move(options)), target(std::move(target)) {}

  FailureOr<std::string> compile(ModuleOp source);

private:
  LogicalResult selectKernels(ModuleOp module);
  FailureOr<SmallVector<KernelOp>> selectVariants(ModuleOp module,
                                                  StringRef kernel);
  LogicalResult addVariant(KernelOp code, Kernel &kernel);

  CompileOptions options;
  Target target;
  std::string report;
};
} // namespace

/// Leaves in `module` only the kernels that were asked for.
LogicalResult Compilation::selectKernels(ModuleOp module) {
  SmallVector<StringRef> names;
  for (Operation &op : llvm::make_early_inc_range(*module.getBody())) {
    auto kernel = dyn_cast<KernelOp>(op);
    if (!kernel)
      return op.emitOpError("is not a 'tile.kernel', which is all that a "
                            "module to compile may hold");
    if (kernel->hasAttr(kVariantOfAttr))
      return emitError(
          op.getLoc(),
          "this kernel is a pass's output; compile the portable kernel");
    names.push_back(kernel.getSymName());
    if (!options.kernel.empty() && names.back() != options.kernel)
      kernel.erase();
  }
  if (names.empty())
    return emitError(module.getLoc(), "there is no 'tile.kernel' to compile");
  if (module.getBody()->empty())
    return emitError(module.getLoc())
           << "there is no kernel '" << options.kernel << "'; choose one of "
           << llvm::join(names, ", ");
  if (isRawCode(options.output) && !llvm::hasSingleElement(*module.getBody()))
    return emitError(module.getLoc())
           << "raw code holds one kernel; choose one of "
           << llvm::join(names, ", ");
  return success();
}

FailureOr<SmallVector<KernelOp>> Compilation::selectVariants(ModuleOp module,
                                                             StringRef kernel) {
  SmallVector<KernelOp> variants;
  for (KernelOp variant : module.getOps<KernelOp>())
    if (variant->getAttrOfType<StringAttr>(kVariantOfAttr) == kernel)
      variants.push_back(variant);
  StringRef wanted = options.variant;
  if (wanted.empty() && !isRawCode(options.output))
    return variants;
  size_t number = wanted == "fastest" ? 0 : variants.size() - 1;
  if (!llvm::is_contained<StringRef>({"", "general", "fastest"}, wanted) &&
      (wanted.getAsInteger(10, number) || number >= variants.size()))
    return emitError(variants.front().getLoc())
           << "there is no variant '" << wanted
           << "'; choose general, fastest, or a number from 0 to "
           << variants.size() - 1;
  return SmallVector<KernelOp>{variants[number]};
}

LogicalResult Compilation::addVariant(KernelOp code, Kernel &kernel) {
  Variant &variant = kernel.variants.emplace_back();
  variant.description = code->getAttrOfType<StringAttr>(kDescriptionAttr).str();
  Result<Expr> guard =
      Expr::parse(code->getAttrOfType<StringAttr>(kGuardAttr).getValue());
  if (!guard)
    return emitError(code.getLoc())
           << "the kernel has too many arrays to guard: "
           << guard.error().message;
  variant.guard = *guard;
  if (options.output == Output::Guards)
    return success();

  OwningOpRef<ModuleOp> module = ModuleOp::create(code.getLoc());
  setTarget(*module, target);
  code->moveBefore(module->getBody(), module->getBody()->end());
  if (failed(run(*module, addSchedulePasses)))
    return failure();
  if (options.output == Output::Report) {
    report += getReport(code, target);
    return success();
  }
  if (failed(run(*module, addThreadPasses)))
    return failure();
  FailureOr<KernelLaunch> plan = getKernelLaunch(code);
  if (failed(plan) || failed(run(*module, [&](OpPassManager &passes) {
        passes.addPass(target.isCuda() ? createConvertTileToNVVM()
                                       : createConvertTileToSPIRV());
      })))
    return failure();
  variant.workspaces = plan->workspaces;
  Launch &launch = variant.launches.emplace_back(plan->launch);
  if (!target.isCuda())
    return emitSpirv(*module, launch);
  return emitNvidia(*module, target,
                    options.output == Output::Llvm ? NvidiaCode::LlvmIr
                                                   : NvidiaCode::Ptx,
                    launch);
}

FailureOr<std::string> Compilation::compile(ModuleOp source) {
  OwningOpRef<ModuleOp> module = source.clone();
  if (failed(selectKernels(*module)))
    return failure();

  Bundle bundle{.target = target.name,
                .api = target.isCuda() ? Api::Cuda : Api::Vulkan,
                .minComputeCapability =
                    static_cast<uint32_t>(target.computeCapability)};
  if (target.architectureSpecific)
    bundle.maxComputeCapability = bundle.minComputeCapability;
  llvm::raw_string_ostream bytecode(bundle.source);
  if (failed(writeBytecodeToFile(*module, bytecode)))
    return failure();
  for (KernelOp kernel : module->getOps<KernelOp>()) {
    FailureOr<Signature> signature = getSignature(kernel);
    if (failed(signature))
      return failure();
    llvm::append_range(signature->requirements,
                       getIndexRequirements(kernel, target));
    bundle.kernels.push_back({*signature, {}});
  }

  if (failed(run(*module, [&](OpPassManager &passes) {
        addVariantPasses(passes, target.name);
      })))
    return failure();
  for (Kernel &kernel : bundle.kernels) {
    FailureOr<SmallVector<KernelOp>> variants =
        selectVariants(*module, kernel.signature.name);
    if (failed(variants))
      return failure();
    for (KernelOp variant : *variants)
      if (failed(addVariant(variant, kernel)))
        return failure();
  }

  if (options.output == Output::Report)
    return report;
  if (Status valid = verifyBundle(bundle); !valid)
    return emitError(source.getLoc()) << valid.error().message;
  if (options.output == Output::Reflection)
    return getReflection(bundle);
  if (isRawCode(options.output))
    return bundle.kernels.front().variants.front().launches.front().code;
  return writeBundle(bundle);
}

FailureOr<std::string> compile(ModuleOp module, const CompileOptions &options) {
  MLIRContext *context = module.getContext();
  Location nowhere = UnknownLoc::get(context);
  FailureOr<Target> target = lookupTarget(options.target, nowhere);
  if (failed(target) || failed(verify(module)))
    return failure();
  if (target->isCuda()
          ? options.output == Output::Spirv
          : options.output == Output::Ptx || options.output == Output::Llvm)
    return emitError(nowhere)
           << target->name << " takes "
           << (target->isCuda() ? "PTX or LLVM IR, not SPIR-V"
                                : "SPIR-V, not PTX or LLVM IR");

  DialectRegistry registry;
  registerDialects(registry);
  context->appendDialectRegistry(registry);

  // Variants mostly have the same things to warn of.
  llvm::DenseSet<std::pair<Location, StringAttr>> warned;
  ScopedDiagnosticHandler dropRepeats(context, [&](Diagnostic &diagnostic) {
    return success(diagnostic.getSeverity() == DiagnosticSeverity::Warning &&
                   !warned
                        .insert({diagnostic.getLocation(),
                                 StringAttr::get(context, diagnostic.str())})
                        .second);
  });
  return Compilation(options, *target).compile(module);
}

} // namespace weft
