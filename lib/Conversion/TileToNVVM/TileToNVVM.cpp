#include "Conversion/TileToNVVM/TileToNVVM.h"

#include "Conversion/TileToNVVM/ConstantTables.h"
#include "Conversion/TileToNVVM/KernelLowering.h"
#include "Conversion/TileToNVVM/LaunchWaits.h"
#include "Conversion/TileToNVVM/OperandWaits.h"
#include "Dialect/Tile/Analysis/Resources.h"
#include "Dialect/Tile/IR/Pins.h"
#include "Dialect/Tile/IR/Plan.h"

#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/LLVMCommon/ConversionTarget.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Conversion/UBToLLVM/UBToLLVM.h"
#include "mlir/Conversion/VectorToLLVM/ConvertVectorToLLVM.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/Transforms/DialectConversion.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace weft::tile {

#define GEN_PASS_DEF_CONVERTTILETONVVM
#include "Conversion/TileToNVVM/Passes.h.inc"

constexpr int64_t kTensorMapBytes = 128;
constexpr int64_t kTensorMapAlignment = 64;
/// Barrier 0 is the whole block's.
constexpr int64_t kConsumerBarrier = 1;

/// A name that PTX accepts and that a profiler's user will recognise.
static std::string getEntryName(KernelOp kernel) {
  std::string name = "weft_" + kernel.getSymName().str();
  std::ranges::replace_if(
      name, [](char letter) { return !llvm::isAlnum(letter); }, '_');
  return name;
}

static LLVM::LLVMFuncOp declareFunction(KernelOp kernel, const Launch &launch,
                                        const Plan &plan,
                                        SymbolTable &symbols) {
  Builder builder(kernel);
  MLIRContext *context = kernel.getContext();
  SmallVector<Type> types;
  for (const Parameter &parameter : launch.parameters) {
    const auto *scalar = std::get_if<ScalarParameter>(&parameter);
    if (scalar) {
      Type type = kernel.getArgumentTypes()[scalar->argument];
      types.push_back(type.isInteger(1) ? builder.getI8Type() : type);
    } else if (std::holds_alternative<ValueParameter>(parameter)) {
      types.push_back(builder.getI64Type());
    } else {
      types.push_back(LLVM::LLVMPointerType::get(
          context, std::holds_alternative<TensorMapParameter>(parameter)
                       ? 0
                       : kGlobalSpace));
    }
  }
  OpBuilder detached(context);
  auto function = LLVM::LLVMFuncOp::create(
      detached, kernel.getLoc(), getEntryName(kernel),
      LLVM::LLVMFunctionType::get(LLVM::LLVMVoidType::get(context), types));
  symbols.insert(function, kernel->getIterator());
  function->setAttr(NVVM::NVVMDialect::getKernelFuncAttrName(),
                    builder.getUnitAttr());
  function->setAttr(NVVM::NVVMDialect::getReqntidAttrName(),
                    builder.getDenseI32ArrayAttr(
                        {static_cast<int32_t>(launch.threads), 1, 1}));
  // ptxas then gives the block its whole share of the registers, which
  // setmaxnreg counts on, and no more. Nor does it see dynamic shared memory,
  // so it would spill to make room for blocks that can't fit.
  if (!kernel.getBody()->getOps<RolesOp>().empty() ||
      getPin(kernel, kResidentBlocksPin) > 1 ||
      launch.sharedBytes >
          getSharedLimit(plan.occupancy + 1, *getTarget(kernel)))
    function->setAttr(
        NVVM::NVVMDialect::getMinctasmAttrName(),
        builder.getI32IntegerAttr(static_cast<int32_t>(plan.occupancy)));
  for (auto [slot, parameter] : llvm::enumerate(launch.parameters))
    if (std::holds_alternative<TensorMapParameter>(parameter)) {
      function.setArgAttr(slot, LLVM::LLVMDialect::getByValAttrName(),
                          TypeAttr::get(LLVM::LLVMArrayType::get(
                              builder.getI8Type(), kTensorMapBytes)));
      function.setArgAttr(slot, LLVM::LLVMDialect::getAlignAttrName(),
                          builder.getI64IntegerAttr(kTensorMapAlignment));
      function.setArgAttr(slot, NVVM::NVVMDialect::getGridConstantAttrName(),
                          builder.getUnitAttr());
    }
  return function;
}

static Value shuffle(KernelLowering &state, Value value, Value lane) {
  return NVVM::ShflOp::create(state.builder, value.getType(), state.getI32(-1),
                              value, lane, state.getI32(31),
                              NVVM::ShflKind::idx, nullptr);
}

// An instruction has room for one constant, so ptxas would make this two.
static Value lowerMaskedXor(KernelLowering &state, MaskedXorOp op) {
  // The truth table of (a & b) ^ c.
  return LLVM::InlineAsmOp::create(
             state.builder, op.getType(),
             ValueRange{op.getValue(),
                        state.getI32(static_cast<int32_t>(op.getMask())),
                        state.getI32(static_cast<int32_t>(op.getBits()))},
             "lop3.b32 $0, $1, $2, $3, 0x6a;", "=r,r,n,n",
             /*has_side_effects=*/false,
             /*is_align_stack=*/false, LLVM::TailCallKind::None, nullptr,
             nullptr)
      .getRes();
}

static Value lowerPermutation(KernelLowering &state, PermuteBytesOp op) {
  return NVVM::PermuteOp::create(state.builder, op.getType(), op.getLow(),
                                 op.getHigh(), op.getSelector(),
                                 NVVM::PermuteMode::DEFAULT);
}

static void lowerBarrier(KernelLowering &state, BarrierOp op) {
  ImplicitLocOpBuilder &builder = state.builder;
  if (op.getEngines())
    state.fenceAsyncProxy();
  if (state.tileThreads == state.launch.launch.threads)
    NVVM::Barrier0Op::create(builder);
  else
    NVVM::BarrierOp::create(builder, Type(), state.getI32(kConsumerBarrier),
                            state.getI32(state.tileThreads), nullptr, nullptr);
}

static Value getBlockId(KernelLowering &state, uint32_t axis) {
  Type type = state.builder.getI32Type();
  Value id =
      axis == 0   ? NVVM::BlockIdXOp::create(state.builder, type).getResult()
      : axis == 1 ? NVVM::BlockIdYOp::create(state.builder, type).getResult()
                  : NVVM::BlockIdZOp::create(state.builder, type).getResult();
  return state.getInt(id).asIndex(state.builder);
}

// LLVM would make two selects of this, where the second comparison can take the
// first one's result for nothing.
static void keepSelectWhole(arith::SelectOp op) {
  if (!op.getType().isF32() || !isa_and_present<arith::AndIOp, arith::OrIOp>(
                                   op.getCondition().getDefiningOp()))
    return;
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  op.replaceAllUsesWith(
      LLVM::InlineAsmOp::create(builder, op.getType(), op->getOperands(),
                                "selp.f32 $0, $2, $3, $1;", "=f,b,f,f",
                                /*has_side_effects=*/false,
                                /*is_align_stack=*/false,
                                LLVM::TailCallKind::None, nullptr, nullptr)
          .getRes());
  op.erase();
}

static LogicalResult lowerOp(KernelLowering &state, Operation *op) {
  ImplicitLocOpBuilder &builder = state.builder;
  builder.setInsertionPoint(op);
  builder.setLoc(op->getLoc());
  LogicalResult result = success();
  auto replace = [&](Value value) {
    op->getResult(0).replaceAllUsesWith(value);
  };
  TypeSwitch<Operation *>(op)
      .Case([&](ThreadIdOp) { replace(state.getThreadId().asI32(builder)); })
      .Case([&](BlockIdOp id) { replace(getBlockId(state, id.getAxis())); })
      .Case([&](HostValueOp) {
        replace(state.getInt(state.getParameter(op)).asIndex(builder));
      })
      .Case([&](UniformOp uniform) {
        replace(shuffle(state, uniform.getValue(), state.getI32(0)));
      })
      .Case([&](ShuffleOp exchange) {
        replace(shuffle(state, exchange.getValue(), exchange.getLane()));
      })
      .Case(
          [&](MaskedXorOp bitwise) { replace(lowerMaskedXor(state, bitwise)); })
      .Case([&](PermuteBytesOp bytes) {
        replace(lowerPermutation(state, bytes));
      })
      .Case([&](BarrierOp barrier) { lowerBarrier(state, barrier); })
      // With its own wait over, the next launch can only overlap this one.
      .Case([&](AwaitLaunchOp) {
        state.emitAsm(
            "griddepcontrol.wait;\n\tgriddepcontrol.launch_dependents;",
            "~{memory}", {}, {});
      })
      .Case([&](FenceOp) {
        state.emitAsm("fence.acq_rel.gpu;", "~{memory}", {}, {});
      })
      .Case([&](CopyCommitOp) { NVVM::CpAsyncCommitGroupOp::create(builder); })
      .Case([&](CopyWaitOp wait) {
        NVVM::CpAsyncWaitGroupOp::create(builder, wait.getPending());
      })
      // Threads that issued no store have none to wait for.
      .Case([&](BulkWaitOp wait) {
        NVVM::CpAsyncBulkWaitGroupOp::create(builder, wait.getPending(),
                                             builder.getUnitAttr());
      })
      .Case<AllocOp, ViewOp, ReadOp, ClusterWriteOp, ClusterWaitOp, WriteOp,
            ThreadAtomicOp, CompareSwapOp, ThreadCopyOp, ReadMatrixOp,
            WriteMatrixOp, ThreadMmaOp, DescriptorOp, ThreadGroupMmaOp,
            MmaWaitOp, RolesOp, AwaitTurnOp, PassTurnOp, PipeOp, PipeAcquireOp,
            PipeCommitOp, PipeWaitOp, PipeReleaseOp, BulkLoadOp, BulkStoreOp>(
          [&](auto known) { result = lower(state, known); })
      .Default(
          [&](Operation *) { result = op->emitOpError("has no NVVM form"); });
  return result;
}

static LogicalResult lowerKernel(KernelOp kernel, SymbolTable &symbols) {
  FailureOr<KernelLaunch> launch = getKernelLaunch(kernel);
  FailureOr<Plan> plan =
      succeeded(launch) ? getPlan(kernel) : FailureOr<Plan>();
  if (failed(plan))
    return failure();
  delayLaunchWaits(kernel);
  LLVM::LLVMFuncOp function =
      declareFunction(kernel, launch->launch, *plan, symbols);
  KernelLowering state(*launch, function, plan->threads);
  ImplicitLocOpBuilder &builder = state.builder;
  Block *entry = function.addEntryBlock(builder);
  builder.setInsertionPointToStart(entry);
  for (BlockArgument argument : kernel.getBody()->getArguments()) {
    auto slot = launch->argumentSlots.find(argument);
    if (slot == launch->argumentSlots.end())
      continue;
    Value parameter = entry->getArgument(slot->second);
    Type type = argument.getType();
    if (isa<MemRefType>(type))
      state.pointers[argument] = parameter;
    else
      argument.replaceAllUsesWith(
          type.isInteger(1) ? arith::TruncIOp::create(builder, type, parameter)
                            : state.getInt(parameter).as(builder, type));
  }
  // With roles, that comes after the pipes.
  bool opensCluster =
      plan->cluster && kernel.getBody()->getOps<RolesOp>().empty();
  Operation *start =
      kernel.getBody()->empty() ? nullptr : &kernel.getBody()->front();
  entry->getOperations().splice(entry->end(),
                                kernel.getBody()->getOperations());
  LLVM::ReturnOp::create(builder, ValueRange());

  if (opensCluster && start) {
    builder.setInsertionPoint(start);
    if (failed(openCluster(state)))
      return failure();
  }

  SmallVector<Operation *> ops;
  function.walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (isa_and_present<TileDialect>(op->getDialect()))
      ops.push_back(op);
  });
  // Ops read their operands' definitions, so none goes until all are lowered.
  for (Operation *op : ops)
    if (failed(lowerOp(state, op)))
      return failure();
  for (Operation *op : llvm::reverse(ops)) {
    for (Value result : op->getResults())
      if (!result.use_empty())
        return (*result.user_begin())
            ->emitOpError("can't take a memref or a pipe");
    op->erase();
  }
  for (BlockArgument argument : kernel.getBody()->getArguments())
    if (!argument.use_empty())
      return (*argument.user_begin())->emitOpError("can't take a memref");
  function.walk(keepSelectWhole);
  symbols.erase(kernel);
  return success();
}

static LogicalResult convertUpstreamOps(ModuleOp module) {
  MLIRContext *context = module.getContext();
  ConversionConfig config;
  config.allowPatternRollback = false;

  RewritePatternSet structured(context);
  populateSCFToControlFlowConversionPatterns(structured);
  ConversionTarget unstructured(*context);
  unstructured.addIllegalDialect<scf::SCFDialect>();
  unstructured.markUnknownOpDynamicallyLegal([](Operation *) { return true; });
  if (failed(applyPartialConversion(module, unstructured, std::move(structured),
                                    config)))
    return failure();

  LLVMTypeConverter types(context);
  RewritePatternSet patterns(context);
  arith::populateArithToLLVMConversionPatterns(types, patterns);
  cf::populateControlFlowToLLVMConversionPatterns(types, patterns);
  populateMathToLLVMConversionPatterns(types, patterns);
  populateVectorToLLVMConversionPatterns(types, patterns);
  ub::populateUBToLLVMConversionPatterns(types, patterns);
  LLVMConversionTarget target(*context);
  target.addLegalDialect<NVVM::NVVMDialect>();
  target.addLegalOp<ModuleOp>();
  if (failed(applyFullConversion(module, target, std::move(patterns), config)))
    return failure();

  SmallVector<UnrealizedConversionCastOp> casts;
  module.walk([&](UnrealizedConversionCastOp op) { casts.push_back(op); });
  reconcileUnrealizedCasts(casts);
  return success();
}

namespace {
struct ConvertTileToNVVMPass
    : impl::ConvertTileToNVVMBase<ConvertTileToNVVMPass> {
  void getDependentDialects(DialectRegistry &registry) const override {
    registry
        .insert<arith::ArithDialect, cf::ControlFlowDialect, LLVM::LLVMDialect,
                NVVM::NVVMDialect, scf::SCFDialect, vector::VectorDialect>();
  }

  void runOnOperation() override {
    ModuleOp module = getOperation();
    FailureOr<Target> target = getTarget(module);
    if (failed(target))
      return signalPassFailure();
    if (!target->isCuda()) {
      emitError(module.getLoc())
          << target->name << " is no NVIDIA target; use --tile-to-spirv";
      return signalPassFailure();
    }
    // Hardware swizzles repeat every 1024 bytes of address.
    constexpr uint64_t kSharedAlignment = 1024;
    auto builder =
        ImplicitLocOpBuilder::atBlockBegin(module.getLoc(), module.getBody());
    if (!module.lookupSymbol(kSharedSymbol))
      LLVM::GlobalOp::create(
          builder, LLVM::LLVMArrayType::get(builder.getI8Type(), 0),
          /*isConstant=*/false, LLVM::Linkage::External, kSharedSymbol, nullptr,
          kSharedAlignment, kSharedSpace);
    llvm::for_each(module.getOps<KernelOp>(), awaitOperandRegisters);
    SymbolTable symbols(module);
    for (KernelOp kernel : llvm::to_vector(module.getOps<KernelOp>()))
      if (failed(lowerKernel(kernel, symbols)))
        return signalPassFailure();
    moveTablesToMemory(symbols);
    if (failed(convertUpstreamOps(module)))
      signalPassFailure();
  }
};
} // namespace

} // namespace weft::tile
