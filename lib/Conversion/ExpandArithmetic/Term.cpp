#include "Conversion/ExpandArithmetic/Term.h"

#include "mlir/Dialect/LLVMIR/LLVMDialect.h"

using namespace mlir;

namespace weft::tile::expansion {

Term Term::makeInteger(int64_t number) const {
  if (isFloat())
    return makeFloat(static_cast<double>(number));
  unsigned width =
      getType().isIndex() ? IndexType::kInternalStorageBitWidth : getWidth();
  APInt bits(width, number, /*isSigned=*/true, /*implicitTrunc=*/true);
  return like(
      arith::ConstantOp::create(*builder, IntegerAttr::get(getType(), bits)));
}

Term Term::makeFloat(double number) const {
  return like(
      arith::ConstantOp::create(*builder, FloatAttr::get(getType(), number)));
}

Term Term::applyPtx(StringRef code, StringRef constraints, Type result,
                    ValueRange others) const {
  SmallVector<Value> operands{value};
  llvm::append_range(operands, others);
  return like(LLVM::InlineAsmOp::create(
                  *builder, result, operands, code, constraints,
                  /*has_side_effects=*/false, /*is_align_stack=*/false,
                  LLVM::TailCallKind::None, nullptr, nullptr)
                  .getRes());
}

Term Term::toBits() const {
  return like(builder->createOrFold<arith::BitcastOp>(
      builder->getIntegerType(getWidth()), value));
}

Term Term::toFloat(Type type) const { return convert<arith::BitcastOp>(type); }

Term Term::compare(arith::CmpFPredicate predicate, Term other) const {
  return like(arith::CmpFOp::create(*builder, predicate, value, other));
}

Term Term::compare(arith::CmpIPredicate predicate, Term other) const {
  return like(arith::CmpIOp::create(*builder, predicate, value, other));
}

Term isLess(Term a, Term b) {
  return a.isFloat() ? a.compare(arith::CmpFPredicate::OLT, b)
                     : a.compare(arith::CmpIPredicate::slt, b);
}

Term isEqual(Term a, Term b) {
  return a.isFloat() ? a.compare(arith::CmpFPredicate::OEQ, b)
                     : a.compare(arith::CmpIPredicate::eq, b);
}

Term isUnordered(Term a, Term b) {
  return a.compare(arith::CmpFPredicate::UNO, b);
}

} // namespace weft::tile::expansion
