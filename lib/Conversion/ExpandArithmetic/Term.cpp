#include "Conversion/ExpandArithmetic/Term.h"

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

Term Term::toBits() const {
  return convert<arith::BitcastOp>(builder->getIntegerType(getWidth()));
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
