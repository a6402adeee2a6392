#include "MadeUpCall.h"

#include "Bundle/CallCheck.h"

#include <bit>
#include <charconv>
#include <cstring>
#include <random>

namespace weft::profile {

template <typename Integer>
static bool parseInteger(std::string_view text, Integer &value, int base = 10) {
  const char *end = std::to_address(text.end());
  auto parsed =
      std::from_chars(std::to_address(text.begin()), end, value, base);
  return parsed.ec == std::errc() && parsed.ptr == end;
}

static Result<Scalar> parseScalar(const std::string &word, ElementType type) {
  Scalar scalar{type};
  if (word.starts_with("0x") &&
      parseInteger(std::string_view(word).substr(2), scalar.bits, 16) &&
      scalar.getZeroExtended() == scalar.bits)
    return scalar;
  if (int64_t value = 0; !isFloat(type) && parseInteger(word, value)) {
    scalar.bits = value;
    if (scalar.getInteger() == value)
      return scalar;
  }
  if (isFloat(type) && getBitWidth(type) < 32)
    return makeError("is ", getName(type), ", so give its bits, as in 0x3c");
  char *end = nullptr;
  double value = std::strtod(word.c_str(), &end);
  if (!isFloat(type) || word.empty() || *end != '\0')
    return makeError("must be a number of type ", getName(type), ", but is '",
                     word, "'");
  return Scalar{type, type == ElementType::F64
                          ? std::bit_cast<uint64_t>(value)
                          : std::bit_cast<uint32_t>(static_cast<float>(value))};
}

static Result<Array> parseArray(const std::string &word,
                                const Argument &expected) {
  std::vector<int64_t> shape;
  for (size_t start = 0; start <= word.size() && !word.empty();) {
    size_t end = std::min(word.find('x', start), word.size());
    if (!parseInteger(std::string_view(word).substr(start, end - start),
                      shape.emplace_back()) ||
        shape.back() < 0 || shape.size() > kMaxRank)
      return makeError("must be a shape such as 64x32, but is '", word, "'");
    start = end + 1;
  }
  Array array = Array::dense(expected.type, shape);
  if (expected.packing)
    array.packing = &*expected.packing;
  for (size_t dim = 0; dim < std::min(shape.size(), expected.strides.size());
       ++dim)
    array.strides[dim] = expected.strides[dim].value_or(array.strides[dim]);
  if (!array.getSpan())
    return makeError("is too large: ", word);
  return array;
}

/// Floats are normal and below 2 in magnitude, and wide integers below 256.
static std::string makeElements(ElementType type, size_t bytes) {
  unsigned top = getBitWidth(type) - 1;
  uint64_t kept = isFloat(type) ? ~(uint64_t{1} << (top - 1)) : 0xff;
  uint64_t set = isFloat(type) ? uint64_t{3} << (top - 3) : 0;
  if (type == ElementType::Bool)
    kept = 1;
  std::mt19937_64 random;
  std::string elements(bytes, '\0');
  for (size_t at = 0; at < bytes; at += getByteWidth(type)) {
    uint64_t bits = (random() & kept) | set;
    std::memcpy(&elements[at], &bits, getByteWidth(type));
  }
  return elements;
}

static Status addArray(runtime::Device &device, Array array, MadeUpCall &call) {
  ByteSpan span = *array.getSpan();
  auto buffer = device.allocate(span.size(), runtime::Memory::Device);
  if (!buffer)
    return buffer.error();
  std::string elements = makeElements(array.type, span.size());
  array.address = -span.begin;
  Status status = (*buffer)->write(0, elements.data(), elements.size());
  if (status)
    status = (*buffer)->place(array);
  call.buffers.push_back(*buffer);
  call.arguments.emplace_back(array);
  return status;
}

Result<MadeUpCall> MadeUpCall::create(runtime::Device &device,
                                      const Signature &signature,
                                      std::span<const std::string> words) {
  if (words.size() != signature.arguments.size())
    return makeCountError(signature, words.size());
  MadeUpCall call;
  for (unsigned index = 0; index < words.size(); ++index) {
    auto refuse = [&](const Error &error) {
      return makeCallError(signature, describeArgument(signature, index), " ",
                           error.message);
    };
    const Argument &expected = signature.arguments[index];
    if (!expected.isArray) {
      Result<Scalar> scalar = parseScalar(words[index], expected.type);
      if (!scalar)
        return refuse(scalar.error());
      call.arguments.emplace_back(*scalar);
      continue;
    }
    Result<Array> array = parseArray(words[index], expected);
    if (!array)
      return refuse(array.error());
    if (Status status = addArray(device, *array, call); !status)
      return status.error();
  }
  if (Status status = checkCall(signature, call.arguments); !status)
    return status.error();
  return call;
}

} // namespace weft::profile
