#include "weft/Dialect/Tile/IR/PortableOps.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Interfaces/FunctionImplementation.h"

using namespace mlir;
using namespace weft;
using namespace weft::tile;

void KernelOp::build(OpBuilder &builder, OperationState &state, StringRef name,
                     TypeRange argumentTypes) {
  auto &properties = state.getOrAddProperties<Properties>();
  properties.sym_name = builder.getStringAttr(name);
  properties.function_type =
      TypeAttr::get(builder.getFunctionType(argumentTypes, {}));
  state.addRegion()->emplaceBlock().addArguments(
      argumentTypes,
      SmallVector<Location>(argumentTypes.size(), state.location));
}

ParseResult KernelOp::parse(OpAsmParser &parser, OperationState &result) {
  Builder &builder = parser.getBuilder();
  StringAttr name;
  SmallVector<OpAsmParser::Argument> arguments;
  if (parser.parseSymbolName(name, getSymNameAttrName(result.name),
                             result.attributes) ||
      parser.parseArgumentList(arguments, AsmParser::Delimiter::Paren,
                               /*allowType=*/true, /*allowAttrs=*/true) ||
      parser.parseOptionalAttrDictWithKeyword(result.attributes))
    return failure();

  SmallVector<Type> types;
  SmallVector<StringRef> names;
  for (OpAsmParser::Argument &argument : arguments) {
    types.push_back(argument.type);
    names.push_back(argument.ssaName.name.drop_front());
  }
  result.attributes.set(getFunctionTypeAttrName(result.name),
                        TypeAttr::get(builder.getFunctionType(types, {})));
  if (!result.attributes.get(getArgNamesAttrName(result.name)))
    result.addAttribute(getArgNamesAttrName(result.name),
                        builder.getStrArrayAttr(names));
  call_interface_impl::addArgAndResultAttrs(builder, result, arguments, {},
                                            getArgAttrsAttrName(result.name),
                                            getResAttrsAttrName(result.name));
  Region *body = result.addRegion();
  if (parser.parseRegion(*body, arguments))
    return failure();
  if (body->empty())
    body->emplaceBlock();
  return success();
}

void KernelOp::print(OpAsmPrinter &printer) {
  printer << ' ';
  printer.printSymbolName(getSymName());
  function_interface_impl::printFunctionSignature(
      printer, *this, getArgumentTypes(), /*isVariadic=*/false, {});
  function_interface_impl::printFunctionAttributes(
      printer, *this,
      {getFunctionTypeAttrName(), getArgAttrsAttrName(), getResAttrsAttrName(),
       getArgNamesAttrName()});
  printer << ' ';
  printer.printRegion(getBodyRegion(), /*printEntryBlockArgs=*/false);
}

void KernelOp::getAsmBlockArgumentNames(Region &region,
                                        OpAsmSetValueNameFn setName) {
  for (BlockArgument argument : region.getArguments())
    setName(argument, getArgumentName(argument.getArgNumber()));
}

std::string KernelOp::getArgumentName(unsigned index) {
  ArrayAttr names = getArgNamesAttr();
  if (names && index < names.size())
    return cast<StringAttr>(names[index]).str();
  return "arg" + std::to_string(index);
}

static bool isStorable(Type type) {
  return isa<Float8E4M3FNType, Float8E5M2Type, Float16Type, BFloat16Type,
             Float32Type, Float64Type>(type) ||
         llvm::any_of(
             ArrayRef<unsigned>{4, 8, 16, 32, 64},
             [&](unsigned width) { return type.isSignlessInteger(width); });
}

static LogicalResult verifyArgument(KernelOp kernel, BlockArgument argument) {
  unsigned index = argument.getArgNumber();
  auto emitError = [&] {
    return mlir::emitError(argument.getLoc())
           << "argument '" << kernel.getArgumentName(index) << "' ";
  };
  Type type = argument.getType();
  auto memory = dyn_cast<MemRefType>(type);
  Type element = memory ? memory.getElementType() : type;
  if (!isStorable(element) && !type.isIndex() && !type.isSignlessInteger(1))
    return emitError() << "has type " << type
                       << ", but a kernel takes i1, index, and scalars or "
                          "ranked memrefs of i4, i8, i16, i32, i64, f8E4M3FN, "
                          "f8E5M2, f16, bf16, f32 and f64";
  if (kernel.getArgAttr(index, KernelOp::kUnsignedAttr) &&
      (!isStorable(element) || !element.isInteger()))
    return emitError() << "is marked unsigned, but holds " << element;

  if (Attribute inPlace = kernel.getArgAttr(index, KernelOp::kInPlaceAttr)) {
    auto other = dyn_cast<IntegerAttr>(inPlace);
    uint64_t otherIndex = other ? other.getValue().getLimitedValue() : index;
    auto otherType =
        otherIndex < kernel.getNumArguments()
            ? dyn_cast<MemRefType>(kernel.getArgumentTypes()[otherIndex])
            : nullptr;
    if (!memory || !otherType || otherIndex == index ||
        otherType.getElementType() != element ||
        otherType.getRank() != memory.getRank())
      return emitError() << "is in place with " << inPlace
                         << ", which is not the number of another memref "
                            "argument of the same rank and element type";
  }
  if (!memory)
    return kernel.getArgAttr(index, KernelOp::kConstantAttr)
               ? emitError() << "is marked constant, which only a memref may be"
               : success();

  if (memory.getMemorySpace())
    return emitError() << "must be in the default memory space";
  if (auto layout = dyn_cast<LayoutAttr>(memory.getLayout()))
    return layout.getSwizzle()
               ? emitError() << "has a swizzle, which only shared memory takes"
               : success();
  if (auto packing = dyn_cast<InterleaveAttr>(memory.getLayout())) {
    Status fits = packing.getValue().checkElements(
        element.getIntOrFloatBitWidth(), element.isInteger());
    return fits ? success() : emitError() << fits.error().message;
  }
  auto strided = dyn_cast<StridedLayoutAttr>(memory.getLayout());
  if (!strided && !memory.getLayout().isIdentity())
    return emitError() << "has layout " << memory.getLayout()
                       << "; use none, strided<...>, #tile.layout<...> or "
                          "#tile.interleave<...>";
  if (strided && strided.getOffset() != 0 &&
      ShapedType::isStatic(strided.getOffset()))
    return emitError() << "has offset " << strided.getOffset()
                       << ", but an array is passed by its first element; "
                          "write 'offset: ?'";
  return success();
}

LogicalResult KernelOp::verify() {
  if (getFunctionType().getNumResults() != 0)
    return emitOpError("has no results; write them to a memref argument");
  if (getBody()->getArgumentTypes() != getArgumentTypes())
    return emitOpError("has a body whose arguments differ from its type");
  for (BlockArgument argument : getBody()->getArguments())
    if (failed(verifyArgument(*this, argument)))
      return failure();
  return success();
}

LogicalResult KernelOp::verifyRegions() {
  scf::ForallOp space;
  auto verifyOp = [&](Operation *op) -> LogicalResult {
    // Casts would strip a layout, and selects would hide which array is read.
    if (!isa_and_present<TileDialect>(op->getDialect()) &&
        llvm::any_of(op->getResultTypes(), llvm::IsaPred<BaseMemRefType>))
      return op->emitOpError("makes a memref, which in a kernel only "
                             "'tile.view' may do");
    auto forall = dyn_cast<scf::ForallOp>(op);
    if (!forall)
      return success();
    if (forall->getParentOp() != getOperation())
      return forall.emitOpError("must be at the kernel's top level");
    if (space)
      return forall.emitOpError("is the kernel's second; use two kernels")
                 .attachNote(space.getLoc())
             << "the first is here";
    if (forall.getNumResults() != 0)
      return forall.emitOpError("has shared outputs; use 'tile.store'");
    space = forall;
    return success();
  };
  return failure(
      getBody()
          ->walk([&](Operation *op) { return WalkResult(verifyOp(op)); })
          .wasInterrupted());
}
