// Writes scalar `arith` code as C++ expressions.

#ifndef WEFT_LIB_CONVERSION_EXPANDARITHMETIC_TERM_H
#define WEFT_LIB_CONVERSION_EXPANDARITHMETIC_TERM_H

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Builders.h"

#include <concepts>

namespace weft::tile::expansion {

/// A scalar value whose operators emit ops. A C++ number beside it becomes a
/// constant of its type. Integers compare as signed, `>>` shifts in zeros, and
/// a float comparison is false for NaN. No op has fast-math flags.
class Term {
public:
  Term(mlir::ImplicitLocOpBuilder &builder, mlir::Value value)
      : builder(&builder), value(value) {}

  operator mlir::Value() const { return value; }
  mlir::ImplicitLocOpBuilder &getBuilder() const { return *builder; }
  mlir::Type getType() const { return value.getType(); }
  unsigned getWidth() const { return getType().getIntOrFloatBitWidth(); }
  bool isFloat() const { return mlir::isa<mlir::FloatType>(getType()); }

  /// Another value, or a constant of this one's type.
  Term like(mlir::Value other) const { return {*builder, other}; }
  template <typename Number>
    requires std::is_arithmetic_v<Number>
  Term like(Number number) const {
    if constexpr (std::integral<Number>)
      return makeInteger(static_cast<int64_t>(number));
    else
      return makeFloat(number);
  }

  /// `OpT` on this and `others`.
  template <typename OpT>
  Term apply(auto... others) const {
    return like(OpT::create(*builder, value, mlir::Value(like(others))...));
  }
  template <typename OpT>
  Term convert(mlir::Type type) const {
    return type == getType() ? *this : like(OpT::create(*builder, type, value));
  }

  /// One PTX instruction without effects, in the notation of inline assembly.
  Term applyPtx(llvm::StringRef code, llvm::StringRef constraints,
                mlir::Type result, mlir::ValueRange others = {}) const;

  /// A float's encoding.
  Term toBits() const;
  Term toFloat(mlir::Type type) const;
  Term compare(mlir::arith::CmpFPredicate predicate, Term other) const;
  Term compare(mlir::arith::CmpIPredicate predicate, Term other) const;

private:
  Term makeInteger(int64_t number) const;
  Term makeFloat(double number) const;

  mlir::ImplicitLocOpBuilder *builder;
  mlir::Value value;
};

template <typename FloatOp, typename IntegerOp>
Term applyEither(Term a, auto b) {
  return a.isFloat() ? a.apply<FloatOp>(b) : a.apply<IntegerOp>(b);
}

Term operator+(Term a, auto b) {
  return applyEither<mlir::arith::AddFOp, mlir::arith::AddIOp>(a, b);
}
Term operator-(Term a, auto b) {
  return applyEither<mlir::arith::SubFOp, mlir::arith::SubIOp>(a, b);
}
Term operator*(Term a, auto b) {
  return applyEither<mlir::arith::MulFOp, mlir::arith::MulIOp>(a, b);
}
Term operator&(Term a, auto b) { return a.apply<mlir::arith::AndIOp>(b); }
Term operator|(Term a, auto b) { return a.apply<mlir::arith::OrIOp>(b); }
Term operator^(Term a, auto b) { return a.apply<mlir::arith::XOrIOp>(b); }
Term operator<<(Term a, auto b) { return a.apply<mlir::arith::ShLIOp>(b); }
Term operator>>(Term a, auto b) { return a.apply<mlir::arith::ShRUIOp>(b); }
inline Term operator~(Term a) { return a ^ -1; }

Term isLess(Term a, Term b);
Term isEqual(Term a, Term b);
Term operator<(Term a, auto b) { return isLess(a, a.like(b)); }
Term operator>(Term a, auto b) { return isLess(a.like(b), a); }
Term operator==(Term a, auto b) { return isEqual(a, a.like(b)); }
Term isUnordered(Term a, Term b);

/// One choice may be a C++ number.
template <typename A, typename B>
Term select(Term condition, A a, B b) {
  if constexpr (std::same_as<A, Term>)
    return condition.apply<mlir::arith::SelectOp>(a, a.like(b));
  else
    return condition.apply<mlir::arith::SelectOp>(b.like(a), b);
}

} // namespace weft::tile::expansion

#endif // WEFT_LIB_CONVERSION_EXPANDARITHMETIC_TERM_H
