#include "Layout/Functions.h"

#include <array>

namespace weft {

static std::string describe(const Operand &operand) {
  if (const auto *layout = std::get_if<SwizzledLayout>(&operand.value))
    return "the layout " + layout->str();
  if (const auto *swizzle = std::get_if<Swizzle>(&operand.value))
    return swizzle->str();
  const auto *tree = std::get_if<IntTree>(&operand.value);
  if (!tree)
    return "a by-mode tiler";
  if (tree->value)
    return "the integer " + std::to_string(*tree->value);
  return tree->children.empty() ? "'_'" : "a tuple with no ':' and stride";
}

Error Operand::expected(std::string_view wanted) const {
  return errorAtColumn(column, "expected ", wanted, ", found ",
                       describe(*this));
}

Result<SwizzledLayout> Operand::asLayout() const {
  if (const auto *layout = std::get_if<SwizzledLayout>(&value))
    return *layout;
  return expected("a layout");
}

Result<Layout> Operand::asPlainLayout() const {
  Result<SwizzledLayout> layout = asLayout();
  if (!layout)
    return layout.error();
  if (!layout->isPlain())
    return expected("a layout with no swizzle or origin");
  return layout->layout();
}

Result<int64_t> Operand::asInteger() const {
  const auto *tree = std::get_if<IntTree>(&value);
  if (!tree || !tree->value)
    return expected("an integer");
  return *tree->value;
}

/// As in CuTe, the shape `(4,8)` means `[4:1, 8:1]`.
static Result<Tiler> tilerFromShape(const IntTree &shape) {
  if (shape.value) {
    Result<Layout> leaf = Layout::leaf(*shape.value, 1);
    if (!leaf)
      return errorAtColumn(shape.column, leaf.error().message);
    return Tiler(*leaf);
  }
  if (shape.children.empty())
    return Tiler();
  std::vector<Tiler> modes;
  for (const IntTree &child : shape.children) {
    Result<Tiler> mode = tilerFromShape(child);
    if (!mode)
      return mode;
    modes.push_back(std::move(*mode));
  }
  return Tiler::byMode(std::move(modes));
}

Result<Tiler> Operand::asTiler() const {
  if (const auto *tiler = std::get_if<Tiler>(&value))
    return *tiler;
  if (const auto *shape = std::get_if<IntTree>(&value))
    return tilerFromShape(*shape);
  Result<Layout> layout = asPlainLayout();
  if (!layout)
    return layout.error();
  return Tiler(std::move(*layout));
}

static Coordinate coordinateFromTree(const IntTree &tree) {
  Coordinate coordinate{.index = tree.value};
  for (const IntTree &child : tree.children)
    coordinate.modes.push_back(coordinateFromTree(child));
  return coordinate;
}

Result<Coordinate> Operand::asCoordinate() const {
  if (const auto *tree = std::get_if<IntTree>(&value))
    return coordinateFromTree(*tree);
  return expected("a coordinate, such as (_,2)");
}

static Result<Operand> finishLayout(const Call &call, Result<Layout> result,
                                    const SwizzledLayout &under = {}) {
  if (!result)
    return errorAtColumn(call.column, result.error().message);
  return call.finish(under.withLayout(std::move(*result)));
}

static Result<Operand> finishInteger(const Call &call, Result<int64_t> result) {
  if (!result)
    return errorAtColumn(call.column, result.error().message);
  return Operand{IntTree{.value = *result, .column = call.column}, call.column};
}

/// Applies `operation` beneath the swizzle and origin of the first argument.
template <auto operation, auto readSecond = &Operand::asTiler>
static Result<Operand> callBinary(const Call &call) {
  Result<SwizzledLayout> first = call.arguments[0].asLayout();
  if (!first)
    return first.error();
  auto second = (call.arguments[1].*readSecond)();
  if (!second)
    return second.error();
  return finishLayout(call, operation(first->layout(), *second), *first);
}

template <auto invert>
static Result<Operand> callInverse(const Call &call) {
  Result<Layout> layout = call.arguments[0].asPlainLayout();
  if (!layout)
    return layout.error();
  return finishLayout(call, invert(*layout));
}

template <auto measure>
static Result<Operand> callMeasure(const Call &call) {
  Result<SwizzledLayout> layout = call.arguments[0].asLayout();
  if (!layout)
    return layout.error();
  return finishInteger(call, ((*layout).*measure)());
}

static Result<Operand> callCoalesce(const Call &call) {
  Result<SwizzledLayout> layout = call.arguments[0].asLayout();
  if (!layout)
    return layout.error();
  return finishLayout(call, coalesce(layout->layout()), *layout);
}

static Result<Operand> callComplement(const Call &call) {
  Result<Layout> layout = call.arguments[0].asPlainLayout();
  if (!layout)
    return layout.error();
  Result<int64_t> bound =
      call.arguments.size() > 1 ? call.arguments[1].asInteger() : 1;
  if (!bound)
    return bound.error();
  return finishLayout(call, complement(*layout, *bound));
}

static Result<Operand> callComposition(const Call &call) {
  const auto *swizzle = std::get_if<Swizzle>(&call.arguments[0].value);
  if (!swizzle)
    return callBinary<composition>(call);
  Result<SwizzledLayout> inner = call.arguments[1].asLayout();
  if (!inner)
    return inner.error();
  if (swizzle->isIdentity())
    return call.finish(inner);
  if (!inner->swizzle().isIdentity())
    return call.arguments[1].expected("a layout with no swizzle yet");
  return call.finish(
      SwizzledLayout::get(inner->layout(), *swizzle, inner->origin()));
}

static Result<Operand> callSlice(const Call &call) {
  Result<SwizzledLayout> layout = call.arguments[0].asLayout();
  if (!layout)
    return layout.error();
  Result<Coordinate> coordinate = call.arguments[1].asCoordinate();
  if (!coordinate)
    return coordinate.error();
  return call.finish(slice(*layout, *coordinate));
}

static Result<Operand> callSwizzle(const Call &call) {
  std::vector<int> fields;
  for (const Operand &argument : call.arguments) {
    Result<int64_t> field = argument.asInteger();
    if (!field)
      return field.error();
    if (!std::in_range<int>(*field))
      return argument.expected("a count of bits");
    fields.push_back(static_cast<int>(*field));
  }
  return call.finish(Swizzle::get(fields[0], fields[1], fields[2]));
}

std::span<const NotationFunction> getNotationFunctions() {
  static constexpr auto functions = std::to_array<NotationFunction>({
      {"blocked_product", "layout, layout", 2, 2,
       callBinary<blockedProduct, &Operand::asPlainLayout>},
      {"coalesce", "layout", 1, 1, callCoalesce},
      {"complement", "layout[, bound]", 1, 2, callComplement},
      {"composition", "layout or swizzle, tiler", 2, 2, callComposition},
      {"cosize", "layout", 1, 1, callMeasure<&SwizzledLayout::cosize>},
      {"left_inverse", "layout", 1, 1, callInverse<leftInverse>},
      {"logical_divide", "layout, tiler", 2, 2, callBinary<logicalDivide>},
      {"logical_product", "layout, tiler", 2, 2, callBinary<logicalProduct>},
      {"raked_product", "layout, layout", 2, 2,
       callBinary<rakedProduct, &Operand::asPlainLayout>},
      {"right_inverse", "layout", 1, 1, callInverse<rightInverse>},
      {"size", "layout", 1, 1, callMeasure<&SwizzledLayout::size>},
      {"slice", "layout, coordinate", 2, 2, callSlice},
      {"swizzle", "bits, base, shift", 3, 3, callSwizzle},
      {"tiled_divide", "layout, tiler", 2, 2, callBinary<tiledDivide>},
      {"zipped_divide", "layout, tiler", 2, 2, callBinary<zippedDivide>},
  });
  return functions;
}

} // namespace weft
