#include "weft/Compiler/Compiler.h"

#include "Bundle/Serialization.h"
#include "Bundle/Verifier.h"
#include "Compiler/Pipelines.h"
#include "Compiler/Programs.h"
#include "Compiler/Reflection.h"
#include "Compiler/Report.h"
#include "Conversion/LinalgToTile/LinalgToTile.h"
#include "Conversion/TileToNVVM/TileToNVVM.h"
#include "Conversion/TileToSPIRV/TileToSPIRV.h"
#include "Dialect/Tile/Analysis/IndexRange.h"
#include "Dialect/Tile/Analysis/Launch.h"
#include "Dialect/Tile/Analysis/Signature.h"
#include "Dialect/Tile/Transforms/Variants.h"
#include "weft/Dialect/Tile/IR/ProgramOps.h"

#include "mlir/Bytecode/BytecodeWriter.h"
#include "mlir/IR/Verifier.h"
#include "llvm/ADT/StringSet.h"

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
/// A kernel or a program of the bundle.
struct Entry {
  Location loc;
  Signature signature;
  std::optional<ProgramPlan> program;
};

/// A variant of a kernel, which is compiled at most once.
struct Candidate {
  /// Null once `variant` has its launches.
  KernelOp code;
  Variant variant;
};

class Compilation {
public:
  Compilation(CompileOptions options, Target target)
      : options(std::move(options)), target(std::move(target)) {}

  FailureOr<std::string> compile(ModuleOp source);

private:
  FailureOr<SmallVector<Operation *>> selectEntries(ModuleOp module);
  FailureOr<Entry> describe(Operation *op);
  LogicalResult findCandidates(ModuleOp module);
  FailureOr<SmallVector<size_t>> selectVariants(const Entry &entry,
                                                size_t count);
  FailureOr<Kernel> build(const Entry &entry);
  LogicalResult addLaunches(Candidate &candidate);

  CompileOptions options;
  Target target;
  /// By the name of the kernel.
  llvm::StringMap<std::vector<Candidate>> candidates;
  std::string report;
};
} // namespace

static StringRef getNameOf(Operation *op) {
  return SymbolTable::getSymbolName(op).getValue();
}

static std::string listNames(auto &&ops) {
  return llvm::join(llvm::map_range(ops, getNameOf), ", ");
}

/// Leaves in `module` only what was asked for, and what that launches.
FailureOr<SmallVector<Operation *>>
Compilation::selectEntries(ModuleOp module) {
  for (Operation &op : *module.getBody()) {
    if (!isa<KernelOp, ProgramOp>(op))
      return op.emitOpError("is not a 'tile.kernel', 'tile.program' or "
                            "'func.func', which is all that a module to "
                            "compile may hold");
    if (op.hasAttr(kVariantOfAttr))
      return emitError(
          op.getLoc(),
          "this kernel is a pass's output; compile the portable kernel");
  }
  SmallVector<Operation *> entries = getEntryPoints(module);
  if (entries.empty())
    return emitError(
        module.getLoc(),
        "there is no 'tile.kernel' to compile, and no 'func.func'");
  if (!options.kernel.empty()) {
    Operation *chosen = module.lookupSymbol(options.kernel);
    if (!chosen)
      return emitError(module.getLoc())
             << "there is no kernel '" << options.kernel << "'; choose one of "
             << listNames(entries);
    entries = {chosen};
    llvm::StringSet<> needed;
    needed.insert(options.kernel);
    chosen->walk([&](LaunchOp launch) { needed.insert(launch.getKernel()); });
    for (Operation &op : llvm::make_early_inc_range(*module.getBody()))
      if (!needed.contains(getNameOf(&op)))
        op.erase();
  }
  if (isRawCode(options.output) &&
      (entries.size() > 1 || isa<ProgramOp>(entries.front())))
    return emitError(module.getLoc())
           << "raw code holds one kernel; choose one of "
           << listNames(module.getOps<KernelOp>());
  return entries;
}

FailureOr<Entry> Compilation::describe(Operation *op) {
  if (auto kernel = dyn_cast<KernelOp>(op)) {
    FailureOr<Signature> signature = getSignature(kernel);
    if (failed(signature))
      return failure();
    llvm::append_range(signature->requirements,
                       getIndexRequirements(kernel, target));
    return Entry{op->getLoc(), *signature};
  }
  FailureOr<ProgramPlan> plan = getProgramPlan(op);
  if (failed(plan))
    return failure();
  if (plan->steps.size() > kMaxLaunches)
    return emitError(op->getLoc())
           << "'" << getNameOf(op) << "' needs " << plan->steps.size()
           << " launches, past the limit of " << kMaxLaunches
           << "; split it into several";
  if (Status valid = verifyBundle({.kernels = {{plan->signature}}}); !valid)
    return emitError(op->getLoc()) << valid.error().message;
  auto module = op->getParentOfType<ModuleOp>();
  for (const ProgramPlan::Step &step : plan->steps)
    for (const auto &[condition, message] : getIndexRequirements(
             module.lookupSymbol<KernelOp>(step.signature.name), target))
      plan->signature.requirements.push_back(
          {step.translate(condition), message});
  return Entry{op->getLoc(), plan->signature, plan};
}

LogicalResult Compilation::findCandidates(ModuleOp module) {
  bool hasPrograms = !module.getOps<ProgramOp>().empty();
  for (ProgramOp program :
       llvm::make_early_inc_range(module.getOps<ProgramOp>()))
    program.erase();
  if (failed(run(module, [&](OpPassManager &passes) {
        addVariantPasses(passes, target.name);
      })))
    return failure();
  for (KernelOp code : module.getOps<KernelOp>()) {
    if (!hasPrograms && !options.placements.empty() &&
        code->getAttrOfType<StringAttr>(kDescriptionAttr) == "general" &&
        failed(fitVariant(code, options.placements, target)))
      return failure();
    auto getText = [&](StringRef name) {
      return code->getAttrOfType<StringAttr>(name).str();
    };
    Result<Expr> guard = Expr::parse(getText(kGuardAttr));
    if (!guard)
      return emitError(code.getLoc())
             << "the kernel has too many arrays to guard: "
             << guard.error().message;
    candidates[getText(kVariantOfAttr)].push_back(
        {code, {getText(kDescriptionAttr), *guard}});
  }
  return success();
}

FailureOr<SmallVector<size_t>> Compilation::selectVariants(const Entry &entry,
                                                           size_t count) {
  StringRef wanted = options.variant;
  if (wanted.empty() && !isRawCode(options.output))
    return SmallVector<size_t>(llvm::to_vector(llvm::seq(count)));
  size_t number = wanted == "fastest" ? 0 : count - 1;
  if (!llvm::is_contained<StringRef>({"", "general", "fastest"}, wanted) &&
      (wanted.getAsInteger(10, number) || number >= count))
    return emitError(entry.loc)
           << "there is no variant '" << wanted
           << "'; choose general, fastest, or a number from 0 to " << count - 1;
  return SmallVector<size_t>{number};
}

FailureOr<Kernel> Compilation::build(const Entry &entry) {
  SmallVector<std::vector<Candidate> *> steps;
  std::vector<Choice> choices;
  if (entry.program) {
    SmallVector<std::vector<Expr>> guards;
    for (const ProgramPlan::Step &step : entry.program->steps) {
      steps.push_back(&candidates[step.signature.name]);
      std::vector<Expr> &own = guards.emplace_back();
      for (const Candidate &candidate : *steps.back())
        own.push_back(candidate.variant.guard);
    }
    choices = chooseVariants(*entry.program, guards);
  } else {
    steps.push_back(&candidates[entry.signature.name]);
    for (unsigned number : llvm::seq(steps.back()->size()))
      choices.push_back({number});
  }

  FailureOr<SmallVector<size_t>> wanted = selectVariants(entry, choices.size());
  if (failed(wanted))
    return failure();
  Kernel kernel{entry.signature};
  for (size_t number : *wanted) {
    SmallVector<Variant> parts;
    for (auto [step, chosen] : llvm::zip(steps, choices[number])) {
      if (failed(addLaunches((*step)[chosen])))
        return failure();
      parts.push_back((*step)[chosen].variant);
    }
    kernel.variants.push_back(
        entry.program ? joinVariants(*entry.program, parts) : parts.front());
  }
  return kernel;
}

LogicalResult Compilation::addLaunches(Candidate &candidate) {
  if (!candidate.code || options.output == Output::Guards)
    return success();
  KernelOp code = std::exchange(candidate.code, nullptr);
  Variant &variant = candidate.variant;
  OwningOpRef<ModuleOp> module = ModuleOp::create(code.getLoc());
  setTarget(*module, target);
  code->moveBefore(module->getBody(), module->getBody()->end());
  // In one run, the schedule is verified once.
  if (failed(run(*module, [&](OpPassManager &passes) {
        addSchedulePasses(passes);
        if (options.output != Output::Report)
          addThreadPasses(passes);
      })))
    return failure();
  if (options.output == Output::Report) {
    report += getReport(code, target);
    return success();
  }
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
  if (failed(convertLinalgToTile(*module, target)))
    return failure();
  FailureOr<SmallVector<Operation *>> selected = selectEntries(*module);
  if (failed(selected))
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
  SmallVector<Entry, 1> entries;
  for (Operation *op : *selected) {
    FailureOr<Entry> entry = describe(op);
    if (failed(entry))
      return failure();
    entries.push_back(std::move(*entry));
  }
  if (failed(findCandidates(*module)))
    return failure();
  for (const Entry &entry : entries) {
    FailureOr<Kernel> kernel = build(entry);
    if (failed(kernel))
      return failure();
    bundle.kernels.push_back(std::move(*kernel));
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
