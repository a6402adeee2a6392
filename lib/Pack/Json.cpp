#include "Pack/Json.h"

#include <algorithm>
#include <charconv>

namespace weft::pack {

/// Each method returns whether the text was good, and stops at the fault.
class Json::Parser {
public:
  explicit Parser(std::string_view text) : rest(text) {}

  bool parseValue(Json &value, int depth) {
    if (consume("\""))
      return parseString(value.text.emplace());
    if (consume("{"))
      return parseMembers(value, '{', "}", depth);
    if (consume("["))
      return parseMembers(value, '[', "]", depth);
    if (consume("null") || consume("true") || consume("false"))
      return true;
    // No other number starts with a zero.
    int64_t &integer = value.integer.emplace(0);
    return consumeHere("0") || parseNumber(integer, rest, 10);
  }

  /// After any white space.
  bool consume(std::string_view token) {
    rest.remove_prefix(
        std::min(rest.find_first_not_of(" \t\r\n"), rest.size()));
    return consumeHere(token);
  }

  std::string_view rest;

private:
  static constexpr int kMaxDepth = 16;

  bool consumeHere(std::string_view token) {
    if (!rest.starts_with(token))
      return false;
    rest.remove_prefix(token.size());
    return true;
  }

  template <typename Integer>
  bool parseNumber(Integer &number, std::string_view digits, int base) {
    auto [end, problem] = std::from_chars(
        digits.data(), digits.data() + digits.size(), number, base);
    rest.remove_prefix(end - digits.data());
    return problem == std::errc();
  }

  bool parseMembers(Json &value, char opener, std::string_view closer,
                    int depth) {
    value.opener = opener;
    if (depth == kMaxDepth)
      return false;
    if (consume(closer))
      return true;
    do {
      Member &member = value.members.emplace_back();
      if (value.isObject() &&
          !(consume("\"") && parseString(member.key) && consume(":")))
        return false;
      if (!parseValue(member.value, depth + 1))
        return false;
    } while (consume(","));
    return consume(closer);
  }

  bool parseString(std::string &text) {
    constexpr std::string_view kEscapes = "\"\\/bfnrt";
    constexpr std::string_view kEscaped = "\"\\/\b\f\n\r\t";
    while (!consumeHere("\"")) {
      if (consumeHere("\\u")) {
        if (!parseCodePoint(text))
          return false;
        continue;
      }
      bool isEscape = consumeHere("\\");
      if (rest.empty() || (isEscape && kEscapes.find(rest[0]) == kEscapes.npos))
        return false;
      text += isEscape ? kEscaped[kEscapes.find(rest[0])] : rest[0];
      rest.remove_prefix(1);
    }
    return true;
  }

  bool parseCodeUnit(uint32_t &unit) {
    size_t before = rest.size();
    return parseNumber(unit, rest.substr(0, 4), 16) &&
           before - rest.size() == 4;
  }

  /// From one or two units of UTF-16, to UTF-8.
  bool parseCodePoint(std::string &text) {
    uint32_t point = 0;
    if (!parseCodeUnit(point))
      return false;
    if (point >> 11 == 0xD800 >> 11) {
      uint32_t low = 0;
      if (point >= 0xDC00 || !consumeHere("\\u") || !parseCodeUnit(low) ||
          low >> 10 != 0xDC00 >> 10)
        return false;
      point = 0x10000 + ((point & 0x3FF) << 10) + (low & 0x3FF);
    }
    int trailing = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000);
    uint32_t lead = trailing == 0 ? 0 : 0xFF80 >> trailing;
    text += static_cast<char>(lead | point >> 6 * trailing);
    while (trailing-- > 0)
      text += static_cast<char>(0x80 | (point >> 6 * trailing & 0x3F));
    return true;
  }
};

Result<Json> Json::parse(std::string_view text) {
  Parser parser(text);
  Json value;
  if (parser.parseValue(value, 0) && parser.consume("") && parser.rest.empty())
    return value;
  return makeError("bad JSON at byte ", text.size() - parser.rest.size());
}

std::optional<std::vector<int64_t>> Json::asIntegers() const {
  if (opener != '[')
    return std::nullopt;
  std::vector<int64_t> integers;
  for (const Member &member : members) {
    if (!member.value.integer)
      return std::nullopt;
    integers.push_back(*member.value.integer);
  }
  return integers;
}

const Json &Json::operator[](std::string_view key) const {
  static const Json null;
  auto found = std::ranges::find(members, key, &Member::key);
  return found == members.end() ? null : found->value;
}

std::string quoteJson(std::string_view text) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string quoted = "\"";
  for (unsigned char byte : text) {
    if (byte < ' ') {
      quoted += {'\\', 'u', '0', '0', kDigits[byte / 16], kDigits[byte % 16]};
      continue;
    }
    if (byte == '"' || byte == '\\')
      quoted += '\\';
    quoted += static_cast<char>(byte);
  }
  return quoted + '"';
}

} // namespace weft::pack
