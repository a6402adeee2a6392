// The types of scalars and of arrays' elements.

#ifndef WEFT_LIB_BUNDLE_ELEMENTTYPE_H
#define WEFT_LIB_BUNDLE_ELEMENTTYPE_H

#include <array>
#include <cstdint>
#include <string_view>

namespace weft {

/// Bundles and the C API store these numbers, so new types go at the end.
enum class ElementType : uint8_t {
  Bool, ///< One byte in memory.
  I4,
  U4,
  I8,
  U8,
  I16,
  U16,
  I32,
  U32,
  I64, ///< MLIR's `index` too.
  U64,
  F8E4M3,
  F8E5M2,
  F16,
  BF16,
  F32,
  F64,
};

struct ElementTypeInfo {
  enum Category : uint8_t { Unsigned, Signed, Float };
  std::string_view name;
  unsigned bits;
  Category category;
};

/// Indexed by `ElementType`.
inline constexpr auto kElementTypes = std::to_array<ElementTypeInfo>({
    {"bool", 8, ElementTypeInfo::Unsigned},
    {"i4", 4, ElementTypeInfo::Signed},
    {"u4", 4, ElementTypeInfo::Unsigned},
    {"i8", 8, ElementTypeInfo::Signed},
    {"u8", 8, ElementTypeInfo::Unsigned},
    {"i16", 16, ElementTypeInfo::Signed},
    {"u16", 16, ElementTypeInfo::Unsigned},
    {"i32", 32, ElementTypeInfo::Signed},
    {"u32", 32, ElementTypeInfo::Unsigned},
    {"i64", 64, ElementTypeInfo::Signed},
    {"u64", 64, ElementTypeInfo::Unsigned},
    {"f8e4m3", 8, ElementTypeInfo::Float},
    {"f8e5m2", 8, ElementTypeInfo::Float},
    {"f16", 16, ElementTypeInfo::Float},
    {"bf16", 16, ElementTypeInfo::Float},
    {"f32", 32, ElementTypeInfo::Float},
    {"f64", 64, ElementTypeInfo::Float},
});

constexpr const ElementTypeInfo &getInfo(ElementType type) {
  return kElementTypes[static_cast<unsigned>(type)];
}
constexpr std::string_view getName(ElementType type) {
  return getInfo(type).name;
}
/// In memory.
constexpr unsigned getBitWidth(ElementType type) { return getInfo(type).bits; }
/// Rounded up, so 1 for the 4-bit types.
constexpr unsigned getByteWidth(ElementType type) {
  return (getBitWidth(type) + 7) / 8;
}
constexpr bool isFloat(ElementType type) {
  return getInfo(type).category == ElementTypeInfo::Float;
}
constexpr bool isSignedInteger(ElementType type) {
  return getInfo(type).category == ElementTypeInfo::Signed;
}

} // namespace weft

#endif // WEFT_LIB_BUNDLE_ELEMENTTYPE_H
