#include "Conversion/ExpandArithmetic/Patterns.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;

namespace weft::tile::expansion {
namespace {

class ExpandLanes : public RewritePattern {
public:
  ExpandLanes(MLIRContext *context, StringRef name, PatternBenefit benefit,
              Expansion expansion, Condition when)
      : RewritePattern(name, benefit, context), expansion(std::move(expansion)),
        when(std::move(when)) {}

  LogicalResult matchAndRewrite(Operation *op,
                                PatternRewriter &rewriter) const override {
    if (when && !when(op))
      return failure();
    ImplicitLocOpBuilder builder(op->getLoc(), rewriter);
    auto vector = dyn_cast<VectorType>(op->getResult(0).getType());
    int64_t lanes = vector ? vector.getNumElements() : 1;

    SmallVector<SmallVector<Value>> resultLanes(op->getNumResults());
    for (int64_t lane = 0; lane < lanes; ++lane) {
      Terms operands;
      for (Value operand : op->getOperands())
        operands.emplace_back(
            builder,
            vector ? builder.createOrFold<vector::ExtractOp>(operand, lane)
                   : operand);
      for (auto [values, term] :
           llvm::zip_equal(resultLanes, expansion(op, operands)))
        values.push_back(term);
    }

    SmallVector<Value> results;
    for (auto [type, values] : llvm::zip(op->getResultTypes(), resultLanes))
      results.push_back(
          vector ? vector::FromElementsOp::create(builder, type, values)
                 : values.front());
    rewriter.replaceOp(op, results);
    return success();
  }

private:
  Expansion expansion;
  Condition when;
};

class ExpandPairs : public RewritePattern {
public:
  ExpandPairs(MLIRContext *context, StringRef name, PatternBenefit benefit,
              PairExpansion expansion, Condition when)
      : RewritePattern(name, benefit, context), expansion(std::move(expansion)),
        when(std::move(when)) {}

  LogicalResult matchAndRewrite(Operation *op,
                                PatternRewriter &rewriter) const override {
    if (!when(op))
      return failure();
    ImplicitLocOpBuilder builder(op->getLoc(), rewriter);
    auto vector = dyn_cast<VectorType>(op->getResult(0).getType());
    int64_t lanes = vector ? vector.getNumElements() : 1;
    auto getLane = [&](int64_t lane) {
      Value operand = op->getOperand(0);
      return Term(builder, vector ? builder.createOrFold<vector::ExtractOp>(
                                        operand, std::min(lane, lanes - 1))
                                  : operand);
    };
    SmallVector<Value> results;
    for (int64_t lane = 0; lane < lanes; lane += 2) {
      Term first = getLane(lane);
      llvm::append_range(results, expansion(op, first, getLane(lane + 1)));
    }
    results.truncate(lanes);
    rewriter.replaceOp(
        op, vector ? vector::FromElementsOp::create(builder, vector, results)
                   : results.front());
    return success();
  }

private:
  PairExpansion expansion;
  Condition when;
};

class Widen : public RewritePattern {
public:
  Widen(MLIRContext *context, StringRef name, PatternBenefit benefit,
        Widening widening, bool (*narrow)(Type))
      : RewritePattern(name, benefit, context), widening(widening),
        narrow(narrow) {}

  LogicalResult matchAndRewrite(Operation *op,
                                PatternRewriter &rewriter) const override {
    auto isNarrow = [&](Type type) {
      return narrow(getElementTypeOrSelf(type));
    };
    Type resultType = op->getResult(0).getType();
    bool narrowResult = isNarrow(resultType) && !isa<arith::CmpIOp>(op);
    if (!narrowResult && llvm::none_of(op->getOperandTypes(), isNarrow))
      return failure();

    ImplicitLocOpBuilder builder(op->getLoc(), rewriter);
    SmallVector<Value> operands;
    for (Value operand : op->getOperands())
      operands.push_back(isNarrow(operand.getType()) ? extend(builder, operand)
                                                     : operand);
    Type wideType = narrowResult ? getWideType(resultType) : resultType;
    Value result =
        builder
            .create(OperationState(op->getLoc(), op->getName(), operands,
                                   wideType, op->getAttrs()))
            ->getResult(0);
    if (narrowResult && widening == Widening::Float)
      result = arith::TruncFOp::create(builder, resultType, result);
    else if (narrowResult)
      result = arith::TruncIOp::create(builder, resultType, result);
    rewriter.replaceOp(op, result);
    return success();
  }

private:
  Type getWideType(Type type) const {
    Type element = IntegerType::get(getContext(), 32);
    if (widening == Widening::Float)
      element = Float32Type::get(getContext());
    auto vector = dyn_cast<VectorType>(type);
    return vector ? vector.clone(element) : element;
  }

  Value extend(ImplicitLocOpBuilder &builder, Value value) const {
    Type type = getWideType(value.getType());
    if (widening == Widening::Float)
      return arith::ExtFOp::create(builder, type, value);
    if (widening == Widening::Signed)
      return arith::ExtSIOp::create(builder, type, value);
    return arith::ExtUIOp::create(builder, type, value);
  }

  Widening widening;
  bool (*narrow)(Type);
};

} // namespace

void Rules::addExpansion(StringRef name, Expansion expansion, Condition when) {
  patterns.add<ExpandLanes>(patterns.getContext(), name, benefit--,
                            std::move(expansion), std::move(when));
}

void Rules::addPairExpansion(StringRef name, PairExpansion expansion,
                             Condition when) {
  patterns.add<ExpandPairs>(patterns.getContext(), name, benefit--,
                            std::move(expansion), std::move(when));
}

void Rules::addWidening(StringRef name, Widening widening,
                        bool (*narrow)(Type)) {
  patterns.add<Widen>(patterns.getContext(), name, benefit--, widening, narrow);
}

} // namespace weft::tile::expansion
