// Evaluates layout expressions and draws them.

#include "Support/OutputFile.h"
#include "weft/Layout/Drawing.h"
#include "weft/Layout/Notation.h"

#include <charconv>
#include <iostream>

using namespace weft;

static constexpr std::string_view usage =
    R"(usage: weft-layout EXPR [--offsets] [--svg FILE] [drawing options]
       weft-layout --batch [--offsets]

Evaluates a layout expression, and prints the result and a table of its offsets.

  --offsets          print only the offset of each index
  --svg FILE         also write a picture; '-' prints only the picture
  --batch            read an expression a line, and print a line for each:
                     the result, or 'error: ' and the reason
  --help, --version

Drawing options:
  --color BY         offset (the default), bank or thread
  --element-bits N   the width of an element, for banks (default 32)
  --tile MxN         draw which thread and value hold each element of a tile

Examples:
  weft-layout 'zipped_divide((4,8):(8,1), [2:1, 4:1])'
  weft-layout 'composition(swizzle(3,0,3), (8,8):(8,1))' --color bank
  weft-layout '((4,8),(2,2)):((32,1),(16,8))' --tile 16x8 --svg fragment.svg
)";

namespace {

struct Options {
  std::optional<std::string_view> expression;
  std::optional<std::string> svgPath;
  std::optional<DrawingOptions::Color> color;
  std::optional<int> elementBits;
  std::optional<DrawingOptions::Tile> tile;
  bool offsets = false;
  bool batch = false;
  bool help = false;
  bool version = false;

  bool asksForDrawing() const {
    return svgPath || color || elementBits || tile;
  }

  DrawingOptions getDrawingOptions() const {
    using enum DrawingOptions::Color;
    DrawingOptions drawing{.tile = tile};
    DrawingOptions::Color implied = elementBits ? Bank : Offset;
    drawing.color = color.value_or(tile ? Thread : implied);
    drawing.elementBits = elementBits.value_or(drawing.elementBits);
    return drawing;
  }
};

} // namespace

static std::optional<int> parsePositive(std::string_view text) {
  int value = 0;
  const char *first = text.data();
  const char *end = first + text.size();
  auto [last, problem] = std::from_chars(first, end, value);
  if (problem != std::errc() || last != end || value < 1)
    return std::nullopt;
  return value;
}

static std::optional<DrawingOptions::Color> parseColor(std::string_view text) {
  if (text == "offset")
    return DrawingOptions::Color::Offset;
  if (text == "bank")
    return DrawingOptions::Color::Bank;
  if (text == "thread")
    return DrawingOptions::Color::Thread;
  return std::nullopt;
}

static std::optional<DrawingOptions::Tile> parseTile(std::string_view text) {
  size_t cross = text.find('x');
  if (cross == std::string_view::npos)
    return std::nullopt;
  std::optional<int> rows = parsePositive(text.substr(0, cross));
  std::optional<int> columns = parsePositive(text.substr(cross + 1));
  if (!rows || !columns)
    return std::nullopt;
  return DrawingOptions::Tile{*rows, *columns};
}

static Status setOption(Options &options, std::string_view name,
                        std::string_view value) {
  auto require = [&](bool valid, const char *wanted) -> Status {
    if (valid)
      return {};
    return makeError(name, " expects ", wanted, ", found '", value, "'");
  };
  if (name == "--svg") {
    options.svgPath = value;
    return require(!value.empty() && !value.starts_with("--"), "a file");
  }
  if (name == "--color") {
    options.color = parseColor(value);
    return require(options.color.has_value(), "offset, bank or thread");
  }
  if (name == "--element-bits") {
    options.elementBits = parsePositive(value);
    return require(options.elementBits.has_value(), "a positive integer");
  }
  if (name == "--tile") {
    options.tile = parseTile(value);
    return require(options.tile.has_value(), "a shape such as 16x8");
  }
  return makeError("unknown option '", name, "'; see --help");
}

static Result<Options> parseOptions(std::span<char *> arguments) {
  Options options;
  for (size_t i = 1; i < arguments.size(); ++i) {
    std::string_view argument = arguments[i];
    if (argument == "--offsets") {
      options.offsets = true;
    } else if (argument == "--batch") {
      options.batch = true;
    } else if (argument == "--help" || argument == "-h") {
      options.help = true;
    } else if (argument == "--version") {
      options.version = true;
    } else if (argument.starts_with("--")) {
      size_t equals = argument.find('=');
      std::string_view value;
      if (equals != std::string_view::npos)
        value = argument.substr(equals + 1);
      else if (i + 1 < arguments.size())
        value = arguments[++i];
      if (Status set = setOption(options, argument.substr(0, equals), value);
          !set)
        return set.error();
    } else if (options.expression) {
      return makeError("expected one expression, found also '", argument,
                       "'; put the expression in quotes");
    } else {
      options.expression = argument;
    }
  }
  return options;
}

static Status print(std::string_view text) {
  return writeFileAtomically("-", text);
}

/// The result or its offsets, without a newline.
static Result<std::string> answer(std::string_view expression, bool offsets) {
  if (!offsets) {
    Result<LayoutValue> value = evaluate(expression);
    if (!value)
      return value.error();
    return toString(*value);
  }
  Result<SwizzledLayout> layout = evaluateLayout(expression);
  if (!layout)
    return layout.error();
  constexpr int64_t maxOffsets = int64_t{1} << 24;
  if (layout->size() > maxOffsets)
    return makeError("cannot list ", layout->size(), " offsets, only up to ",
                     maxOffsets, "; list a slice");
  std::string line;
  for (int64_t i = 0; i < layout->size(); ++i)
    line.append(i > 0 ? " " : "").append(std::to_string((*layout)(i)));
  return line;
}

static Status runBatch(const Options &options) {
  if (options.expression || options.asksForDrawing())
    return makeError("--batch reads standard input and draws nothing; "
                     "its only option is --offsets");
  for (std::string line; std::getline(std::cin, line);) {
    Result<std::string> text = answer(line, options.offsets);
    Status printed =
        print((text ? *text : "error: " + text.error().message) + '\n');
    if (!printed)
      return printed;
  }
  return {};
}

static Status runOne(std::string_view expression, const Options &options) {
  Result<std::string> line = answer(expression, options.offsets);
  if (!line)
    return line.error();
  Result<SwizzledLayout> layout = evaluateLayout(expression);
  if (!layout)
    return options.asksForDrawing() ? layout.error() : print(*line + '\n');

  if (options.svgPath) {
    Result<std::string> svg = drawSvg(*layout, options.getDrawingOptions());
    if (!svg)
      return svg.error();
    Status written = writeFileAtomically(*options.svgPath, *svg);
    if (!written || *options.svgPath == "-")
      return written;
  }
  if (options.offsets)
    return print(*line + '\n');
  Result<std::string> table = drawTable(*layout, options.getDrawingOptions());
  if (table)
    return print(*line + '\n' + *table);
  if (options.asksForDrawing())
    return table.error();
  // The result is worth having even when it is too large to draw.
  std::cerr << "weft-layout: note: " << table.error().message << '\n';
  return print(*line + '\n');
}

static Status run(std::span<char *> arguments) {
  Result<Options> options = parseOptions(arguments);
  if (!options)
    return options.error();
  if (options->help)
    return print(usage);
  if (options->version)
    return print("weft-layout " WEFT_VERSION "\n");
  if (options->batch)
    return runBatch(*options);
  if (const std::optional<std::string_view> &expression = options->expression)
    return runOne(*expression, *options);
  return makeError("expected an expression, such as '(4,8):(8,1)'; see --help");
}

int main(int argc, char **argv) {
  Status status = run({argv, static_cast<size_t>(argc)});
  if (status)
    return 0;
  std::cerr << "weft-layout: error: " << status.error().message << '\n';
  return 1;
}
