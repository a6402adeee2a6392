#include "Pack/Weight.h"

#include <algorithm>

namespace weft::pack {

Array Weight::getPackedCodes() const {
  Array codes =
      Array::dense(format.bits == 4 ? ElementType::I4 : ElementType::I8,
                   format.shape, parts[Codes]->address);
  codes.buffer = parts[Codes]->buffer;
  codes.packing = &format.interleave;
  if (const auto &order = parts[Permutation]; order && order->rank > 0)
    codes.shape[codes.rank - 2] = order->shape[order->rank - 1];
  return codes;
}

Status Weight::check() const {
  using enum ElementType;
  if (!parts[Codes] || !parts[Scales])
    return makeError("'", kPartNames[parts[Codes] ? Scales : Codes],
                     "' is missing");
  auto checkPart = [&](Part part, std::initializer_list<ElementType> types,
                       std::span<const int64_t> shape) -> Status {
    const std::optional<Array> &array = parts[part];
    if (array && std::ranges::count(types, array->type) == 0) {
      Error error = makeError("'", kPartNames[part], "' holds ",
                              getName(array->type), "; expected");
      for (ElementType type : types)
        error.message.append(type == *types.begin() ? " " : " or ")
            .append(getName(type));
      return error;
    }
    if (!array || std::ranges::equal(array->getShape(), shape))
      return {};
    return makeError("'", kPartNames[part], "' has shape ",
                     formatDims(array->getShape()), ", but a weight of shape ",
                     formatDims(format.shape), " with ", format.bits,
                     " bits and group_size ", format.groupSize, " needs ",
                     formatDims(shape));
  };

  Array codes = getPackedCodes();
  std::span<const int64_t> stored = codes.getShape();
  if (Status status =
          checkPart(Permutation, {I32}, stored.first(codes.rank - 1));
      !status)
    return status;
  std::vector<int64_t> groups(stored.begin(), stored.end());
  int64_t &count = groups[codes.rank - 2];
  if (count < format.shape[codes.rank - 2] || count > INT32_MAX)
    return makeError("'permutation' has ", count, " rows, but the weight has ",
                     format.shape[codes.rank - 2]);
  count = format.groupSize == Format::kWholeColumn
              ? 1
              : (count + format.groupSize - 1) / format.groupSize;
  if (Status status = checkPart(Scales, {F16, BF16, F32}, groups); !status)
    return status;
  // A zero point may be one past the largest code.
  if (Status status = checkPart(Zeros, {format.bits == 4 ? I8 : I16}, groups);
      !status)
    return status;
  std::optional<ByteSpan> span = codes.getSpan();
  if (!span)
    return makeError("a weight of shape ", formatDims(stored), " is too large");
  return checkPart(Codes, {U8}, std::array{span->size()});
}

} // namespace weft::pack
