// operand := term | term '+' operand
// term    := tree | tree ':' tree | '[' operands ']' | name '(' operands ')'
// tree    := integer | '_' | '(' tree (',' tree)* ')'

#include "weft/Layout/Notation.h"

#include "Layout/Functions.h"

#include <algorithm>

namespace weft {

static Error unknownFunction(size_t column, std::string_view name) {
  std::string known;
  for (const NotationFunction &function : getNotationFunctions())
    known.append(known.empty() ? "" : ", ").append(function.name);
  return errorAtColumn(column, "unknown function '", name,
                       "'; expected one of ", known);
}

static Result<Operand> addOrigin(const Operand &left, const Operand &right) {
  Result<int64_t> distance = left.asInteger();
  if (!distance)
    return distance.error();
  Result<Layout> layout = right.asPlainLayout();
  if (!layout)
    return layout.error();
  return Call{.column = left.column}.finish(
      SwizzledLayout::get(std::move(*layout), Swizzle(), *distance));
}

namespace {

/// Evaluates as it reads.
class Evaluator {
public:
  explicit Evaluator(std::string_view text) : scanner(text) {}

  Result<Operand> readAll() {
    Result<Operand> operand = readOperand(0);
    if (operand && !scanner.atEnd())
      return scanner.expected("the end of the expression");
    return operand;
  }

private:
  static constexpr int maxDepth = 64;

  Result<Operand> readOperand(int depth) {
    if (depth > maxDepth)
      return errorAtColumn(scanner.column(), "an expression may nest at most ",
                           maxDepth, " deep");
    Result<Operand> left = readTerm(depth);
    if (!left || !scanner.consume('+'))
      return left;
    Result<Operand> right = readOperand(depth + 1);
    return right ? addOrigin(*left, *right) : right;
  }

  Result<Operand> readTerm(int depth) {
    if (scanner.atTree())
      return readTreeOrLayout();
    return scanner.at('[') ? readTiler(depth) : readCall(depth);
  }

  Result<Operand> readTreeOrLayout() {
    Result<IntTree> tree = scanner.readTree();
    if (!tree)
      return tree.error();
    if (!scanner.at(':'))
      return Operand{*tree, tree->column};
    Result<Layout> layout = scanner.readStrideFor(*tree);
    if (!layout)
      return layout.error();
    return Operand{SwizzledLayout(std::move(*layout)), tree->column};
  }

  Result<std::vector<Operand>> readList(char open, char close, int depth) {
    if (!scanner.consume(open))
      return scanner.expected(std::string{'\'', open, '\''});
    std::vector<Operand> operands;
    do {
      Result<Operand> operand = readOperand(depth + 1);
      if (!operand)
        return operand.error();
      operands.push_back(std::move(*operand));
    } while (scanner.consume(','));
    if (!scanner.consume(close))
      return scanner.expected(std::string("',' or '") + close + "'");
    return operands;
  }

  Result<Operand> readTiler(int depth) {
    Call list{.column = scanner.column()};
    Result<std::vector<Operand>> operands = readList('[', ']', depth);
    if (!operands)
      return operands.error();
    std::vector<Tiler> modes;
    for (const Operand &operand : *operands) {
      Result<Tiler> mode = operand.asTiler();
      if (!mode)
        return mode.error();
      modes.push_back(std::move(*mode));
    }
    return list.finish(Tiler::byMode(std::move(modes)));
  }

  Result<Operand> readCall(int depth) {
    size_t column = scanner.column();
    std::string_view name = scanner.readName();
    if (name.empty())
      return scanner.expected("a layout or a function");
    std::span<const NotationFunction> functions = getNotationFunctions();
    auto function = std::ranges::find(functions, name, &NotationFunction::name);
    if (function == functions.end())
      return unknownFunction(column, name);
    Result<std::vector<Operand>> arguments = readList('(', ')', depth);
    if (!arguments)
      return arguments.error();
    size_t count = arguments->size();
    if (count < function->minArguments || count > function->maxArguments)
      return errorAtColumn(column, "expected ", name, "(", function->parameters,
                           "), found ", count,
                           count == 1 ? " argument" : " arguments");
    return function->apply({std::move(*arguments), column});
  }

  Scanner scanner;
};

} // namespace

Result<LayoutValue> evaluate(std::string_view expression) {
  Result<Operand> result = Evaluator(expression).readAll();
  if (!result)
    return result.error();
  if (const auto *swizzle = std::get_if<Swizzle>(&result->value))
    return LayoutValue(*swizzle);
  // A lone integer is more likely a layout that lacks its stride.
  Result<int64_t> number = result->asInteger();
  if (number && !Scanner(expression).atTree())
    return LayoutValue(*number);
  Result<SwizzledLayout> layout = result->asLayout();
  if (!layout)
    return layout.error();
  return LayoutValue(std::move(*layout));
}

Result<SwizzledLayout> evaluateLayout(std::string_view expression) {
  Result<Operand> result = Evaluator(expression).readAll();
  if (!result)
    return result.error();
  return result->asLayout();
}

std::string toString(const LayoutValue &value) {
  if (const auto *layout = std::get_if<SwizzledLayout>(&value))
    return layout->str();
  if (const auto *swizzle = std::get_if<Swizzle>(&value))
    return swizzle->str();
  return std::to_string(*std::get_if<int64_t>(&value));
}

} // namespace weft
