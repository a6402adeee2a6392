#include "Layout/Scanner.h"

#include <charconv>

namespace weft {

// The <cctype> tests depend on the locale, which a host program may have set.
static bool isDigit(char c) { return c >= '0' && c <= '9'; }
static bool isLetter(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}
static bool isSpace(char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }

static std::string describeNesting(const IntTree &tree) {
  if (tree.children.empty())
    return "an integer";
  return "a tuple of " + std::to_string(tree.children.size());
}

static Result<Layout> leafFromTrees(const IntTree &shape,
                                    const IntTree &stride) {
  if (!shape.value || !stride.value)
    return errorAtColumn(shape.value ? stride.column : shape.column,
                         "expected an integer, found '_'");
  Result<Layout> leaf = Layout::leaf(*shape.value, *stride.value);
  if (!leaf)
    return errorAtColumn(shape.column, leaf.error().message);
  return leaf;
}

Result<Layout> layoutFromTrees(const IntTree &shape, const IntTree &stride) {
  if (shape.children.size() != stride.children.size())
    return errorAtColumn(stride.column, "expected ", describeNesting(shape),
                         " to match the shape at column ", shape.column,
                         ", found ", describeNesting(stride));
  if (shape.children.empty())
    return leafFromTrees(shape, stride);
  std::vector<Layout> modes;
  for (size_t i = 0; i < shape.children.size(); ++i) {
    Result<Layout> mode =
        layoutFromTrees(shape.children[i], stride.children[i]);
    if (!mode)
      return mode;
    modes.push_back(std::move(*mode));
  }
  Result<Layout> tuple = Layout::tuple(std::move(modes));
  if (!tuple)
    return errorAtColumn(shape.column, tuple.error().message);
  return tuple;
}

void Scanner::advance(size_t count) {
  position += count;
  while (!atEnd() && isSpace(text[position]))
    ++position;
}

bool Scanner::atTree() const {
  return at('(') || at('_') || at('-') || (!atEnd() && isDigit(text[position]));
}

bool Scanner::consume(char wanted) {
  if (!at(wanted))
    return false;
  advance(1);
  return true;
}

std::string_view Scanner::readName() {
  std::string_view rest = text.substr(position);
  size_t length = 0;
  while (length < rest.size() &&
         (isLetter(rest[length]) || (length > 0 && rest[length] == '_')))
    ++length;
  advance(length);
  return rest.substr(0, length);
}

Result<int64_t> Scanner::readInteger() {
  int64_t value = 0;
  const char *first = text.data() + position;
  auto [last, problem] =
      std::from_chars(first, text.data() + text.size(), value);
  if (problem == std::errc::result_out_of_range)
    return errorAtColumn(column(), "this integer overflows 64 bits");
  if (problem != std::errc())
    return expected("an integer or '('");
  advance(static_cast<size_t>(last - first));
  return value;
}

Result<IntTree> Scanner::readTree(int depth) {
  IntTree tree{.column = column()};
  if (consume('_'))
    return tree;
  if (!consume('(')) {
    Result<int64_t> value = readInteger();
    if (!value)
      return value.error();
    tree.value = *value;
    return tree;
  }
  if (depth == Layout::maxDepth)
    return errorAtColumn(tree.column, "a tuple may nest at most ",
                         Layout::maxDepth, " deep");
  do {
    Result<IntTree> child = readTree(depth + 1);
    if (!child)
      return child;
    tree.children.push_back(std::move(*child));
  } while (consume(','));
  if (!consume(')'))
    return expected("',' or ')'");
  return tree;
}

Result<Layout> Scanner::readStrideFor(const IntTree &shape) {
  if (!consume(':'))
    return expected("':' and a stride");
  Result<IntTree> stride = readTree();
  if (!stride)
    return stride.error();
  return layoutFromTrees(shape, *stride);
}

Error Scanner::expected(std::string_view wanted) const {
  std::string found = "the end";
  if (!atEnd()) {
    char next = text[position];
    found = next > ' ' && next <= '~'
                ? std::string{'\'', next, '\''}
                : "a character that is not printable ASCII";
  }
  return errorAtColumn(column(), "expected ", wanted, ", found ", found);
}

} // namespace weft
