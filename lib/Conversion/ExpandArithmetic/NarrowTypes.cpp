// No back end has i4 or 8-bit floats. An i4 becomes an i32 whose other bits may
// be anything, so taking one from a word costs nothing until it is extended.
// Bitwise ops and moves are right as they stand.

#include "Conversion/ExpandArithmetic/Patterns.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace weft::tile::expansion {

constexpr unsigned kNibbleBits = 4, kWordBits = 32;

static Type withWidth(Type type, unsigned width) {
  Type element = IntegerType::get(type.getContext(), width);
  auto vector = dyn_cast<VectorType>(type);
  return vector ? vector.clone(element) : element;
}

static Type getCarrier(Type type) {
  if (isa<MemRefType>(type))
    return type;
  Type element = getElementTypeOrSelf(type);
  return isNibble(element)      ? withWidth(type, kWordBits)
         : isByteFloat(element) ? withWidth(type, 8)
                                : type;
}

static unsigned getWidth(Type type) {
  return getElementTypeOrSelf(type).getIntOrFloatBitWidth();
}

static Value makeConstant(ImplicitLocOpBuilder &builder, Type type,
                          int64_t number) {
  TypedAttr value = builder.getIntegerAttr(getElementTypeOrSelf(type), number);
  if (auto vector = dyn_cast<VectorType>(type))
    value = DenseElementsAttr::get(vector, value);
  return arith::ConstantOp::create(builder, value);
}

static Value resize(ImplicitLocOpBuilder &builder, Value value, Type type,
                    bool isSigned = false) {
  if (value.getType() == type)
    return value;
  if (getWidth(type) < getWidth(value.getType()))
    return builder.createOrFold<arith::TruncIOp>(type, value);
  return isSigned ? builder.createOrFold<arith::ExtSIOp>(type, value)
                  : builder.createOrFold<arith::ExtUIOp>(type, value);
}

static Value extendNibble(ImplicitLocOpBuilder &builder, Value carrier,
                          bool isSigned) {
  Value operand = makeConstant(builder, carrier.getType(),
                               isSigned ? kWordBits - kNibbleBits : 0xF);
  if (!isSigned)
    return arith::AndIOp::create(builder, carrier, operand);
  return arith::ShRSIOp::create(
      builder, arith::ShLIOp::create(builder, carrier, operand), operand);
}

static TypedAttr getCarriedConstant(TypedAttr value) {
  Type type = getCarrier(value.getType());
  auto convert = [&](Attribute element) {
    auto real = dyn_cast<FloatAttr>(element);
    return real ? real.getValue().bitcastToAPInt()
                : cast<IntegerAttr>(element).getValue().zext(kWordBits);
  };
  auto lanes = dyn_cast<DenseElementsAttr>(value);
  if (!lanes)
    return IntegerAttr::get(type, convert(value));
  return DenseElementsAttr::get(
      cast<ShapedType>(type),
      llvm::map_to_vector(lanes.getValues<Attribute>(), convert));
}

/// A `vector.bitcast` to or from nibbles, by shifts.
static Value recut(ImplicitLocOpBuilder &builder, Value source, VectorType type,
                   bool splits) {
  auto from = cast<VectorType>(source.getType());
  VectorType wide = splits ? from : type;
  Type bits = withWidth(wide.getElementType(), getWidth(wide));
  int64_t count = getWidth(wide) / kNibbleBits;
  Type word = builder.getI32Type();
  SmallVector<Value> lanes;
  auto get = [&](int64_t lane) {
    return builder.createOrFold<vector::ExtractOp>(source, lane);
  };
  for (int64_t lane : llvm::seq(wide.getNumElements())) {
    Term whole(builder,
               splits ? builder.createOrFold<arith::BitcastOp>(bits, get(lane))
                      : makeConstant(builder, bits, 0));
    for (int64_t part : llvm::seq(count)) {
      if (splits) {
        lanes.push_back(resize(builder, whole >> part * kNibbleBits, word));
        continue;
      }
      Value nibble = extendNibble(builder, get(lane * count + part), false);
      whole = whole | whole.like(resize(builder, nibble, bits))
                          << part * kNibbleBits;
    }
    if (!splits)
      lanes.push_back(whole.convert<arith::BitcastOp>(wide.getElementType()));
  }
  return vector::FromElementsOp::create(builder, type, lanes);
}

/// `op` has carriers for its types. Gives null if it is right already.
static Value rewrite(ImplicitLocOpBuilder &builder, Operation *op,
                     bool fromNibbles, bool toNibbles) {
  if (auto loop = dyn_cast<scf::ForOp>(op); loop && fromNibbles)
    for (OpOperand &bound : op->getOpOperands().take_front(3))
      bound.set(extendNibble(builder, bound.get(), !loop.getUnsignedCmp()));
  if (auto constant = dyn_cast<arith::ConstantOp>(op))
    return arith::ConstantOp::create(builder,
                                     getCarriedConstant(constant.getValue()));
  if (!isa<arith::BitcastOp, arith::ExtSIOp, arith::ExtUIOp, arith::TruncIOp,
           vector::BitCastOp>(op))
    return {};
  Value source = op->getOperand(0);
  Type type = op->getResult(0).getType();
  if (isa<vector::BitCastOp>(op) && fromNibbles != toNibbles)
    return recut(builder, source, cast<VectorType>(type), toNibbles);
  if (isa<arith::BitcastOp, vector::BitCastOp>(op))
    return source.getType() == type ? source : Value();
  bool isSigned = isa<arith::ExtSIOp>(op);
  if (fromNibbles && !isa<arith::TruncIOp>(op))
    source = extendNibble(builder, source, isSigned);
  return resize(builder, source, type, isSigned);
}

void replaceNarrowTypes(KernelOp kernel) {
  struct Use {
    Operation *op;
    bool fromNibbles, toNibbles;
  };
  auto isNarrow = [](Type type) { return getCarrier(type) != type; };
  auto startsWithNibbles = [](TypeRange types) {
    return !types.empty() && isNibble(getElementTypeOrSelf(types.front()));
  };
  SmallVector<Use> uses;
  kernel.getBody()->walk([&](Operation *op) {
    if (llvm::any_of(op->getOperandTypes(), isNarrow) ||
        llvm::any_of(op->getResultTypes(), isNarrow))
      uses.push_back({op, startsWithNibbles(op->getOperandTypes()),
                      startsWithNibbles(op->getResultTypes())});
  });

  // A caller passes either type in a byte.
  auto builder =
      ImplicitLocOpBuilder::atBlockBegin(kernel.getLoc(), kernel.getBody());
  for (BlockArgument argument : kernel.getArguments()) {
    Type carrier = getCarrier(argument.getType());
    if (carrier == argument.getType())
      continue;
    argument.setType(builder.getI8Type());
    if (carrier != argument.getType()) {
      auto extension = arith::ExtUIOp::create(builder, carrier, argument);
      argument.replaceAllUsesExcept(extension, extension);
    }
  }
  kernel.setFunctionType(
      builder.getFunctionType(kernel.getBody()->getArgumentTypes(), {}));

  for (const Use &use : uses) {
    for (Value result : use.op->getResults())
      result.setType(getCarrier(result.getType()));
    for (Region &region : use.op->getRegions())
      for (Value argument : region.getArguments())
        argument.setType(getCarrier(argument.getType()));
  }
  for (auto [op, fromNibbles, toNibbles] : uses) {
    builder.setLoc(op->getLoc());
    builder.setInsertionPoint(op);
    if (Value replacement = rewrite(builder, op, fromNibbles, toNibbles)) {
      op->getResult(0).replaceAllUsesWith(replacement);
      op->erase();
    }
  }
}

} // namespace weft::tile::expansion
