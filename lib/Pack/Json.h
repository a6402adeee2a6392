// The JSON that safetensors headers use, in which every number is an integer.

#ifndef WEFT_LIB_PACK_JSON_H
#define WEFT_LIB_PACK_JSON_H

#include "weft/Support/Result.h"

#include <cstdint>
#include <string_view>
#include <vector>

namespace weft::pack {

/// Asking a value for a kind that it isn't gives nothing.
class Json {
public:
  struct Member;

  static Result<Json> parse(std::string_view text);

  std::optional<int64_t> asInteger() const { return integer; }
  const std::string *asString() const { return text ? &*text : nullptr; }
  std::optional<std::vector<int64_t>> asIntegers() const;
  bool isObject() const { return opener == '{'; }
  /// Of an object, in order; or of an array, with no keys.
  const std::vector<Member> &getMembers() const { return members; }
  /// Null if there is no such member.
  const Json &operator[](std::string_view key) const;

private:
  class Parser;

  std::optional<int64_t> integer;
  std::optional<std::string> text;
  char opener = 0;
  std::vector<Member> members;
};

struct Json::Member {
  std::string key;
  Json value;
};

std::string quoteJson(std::string_view text);

} // namespace weft::pack

#endif // WEFT_LIB_PACK_JSON_H
