#include "Staging.h"

#include <algorithm>
#include <cstring>

namespace weft::python {

static int64_t getSpanBytes(const Array &array) {
  return array.getSpan().value_or(ByteSpan{}).size();
}

/// A broadcast array's may not fit an integer.
static double getElementBytes(const Array &array) {
  double bytes = getByteWidth(array.type);
  for (int64_t extent : array.getShape())
    bytes *= static_cast<double>(extent);
  return bytes;
}

static char *getLowestByte(const Array &array) {
  return static_cast<char *>(array.getHostPointer()) + array.getSpan()->begin;
}

static void copyElements(char *to, const Array &toLayout, const char *from,
                         const Array &fromLayout, unsigned dim = 0) {
  int64_t width = getByteWidth(toLayout.type);
  if (dim == toLayout.rank) {
    std::memcpy(to, from, width);
    return;
  }
  int64_t extent = toLayout.shape[dim];
  int64_t toStride = toLayout.strides[dim];
  int64_t fromStride = fromLayout.strides[dim];
  if (dim + 1 == toLayout.rank && toStride == 1 && fromStride == 1) {
    std::memcpy(to, from, extent * width);
    return;
  }
  for (int64_t index = 0; index < extent; ++index)
    copyElements(to + index * toStride * width, toLayout,
                 from + index * fromStride * width, fromLayout, dim + 1);
}

/// An array keeps its strides, so that it moves as one block, unless it is
/// mostly gaps and the kernel takes any.
static Array chooseImage(const Array &host, const Argument &argument) {
  bool fixesStrides = std::ranges::any_of(
      argument.strides, [](auto stride) { return stride.has_value(); });
  if (!fixesStrides &&
      static_cast<double>(getSpanBytes(host)) > 4 * getElementBytes(host))
    return Array::dense(host.type, host.getShape());
  Array image = host;
  image.address = -host.getSpan()->begin;
  return image;
}

static bool hasSameStrides(const Array &a, const Array &b) {
  for (unsigned dim = 0; dim < a.rank; ++dim)
    if (a.shape[dim] > 1 && a.strides[dim] != b.strides[dim])
      return false;
  return true;
}

static Status write(runtime::Buffer &buffer, const Array &image,
                    const Array &host) {
  size_t bytes = getSpanBytes(image);
  if (hasSameStrides(image, host))
    return buffer.write(0, getLowestByte(host), bytes);
  std::vector<char> packed(bytes);
  copyElements(packed.data(), image,
               static_cast<const char *>(host.getHostPointer()), host);
  return buffer.write(0, packed.data(), bytes);
}

Result<StagedCall> StagedCall::upload(runtime::Device &device,
                                      const Signature &signature,
                                      std::span<const CallArgument> host) {
  StagedCall call;
  call.arguments.assign(host.begin(), host.end());
  for (size_t index = 0; index < host.size(); ++index) {
    const auto *array = std::get_if<Array>(&host[index]);
    if (!array)
      continue;
    auto &staged = std::get<Array>(call.arguments[index]);
    if (array->isEmpty()) {
      staged.address = 0;
      continue;
    }
    // Arguments that are in place must stay so.
    auto copy = std::ranges::find_if(call.copies, [&](const Copy &other) {
      return other.host->address == array->address &&
             other.host->type == array->type &&
             std::ranges::equal(other.host->getShape(), array->getShape()) &&
             hasSameStrides(*other.host, *array);
    });
    if (copy == call.copies.end()) {
      Array image = chooseImage(*array, signature.arguments[index]);
      auto buffer =
          device.allocate(getSpanBytes(image), runtime::Memory::Device);
      if (!buffer)
        return buffer.error();
      if (Status status = write(**buffer, image, *array); !status)
        return status.error();
      copy = call.copies.insert(copy, {array, image, *buffer});
    }
    copy->written |= signature.arguments[index].written;
    staged = copy->image;
    staged.readOnly = array->readOnly;
    if (Status status = copy->buffer->place(staged); !status)
      return status.error();
  }
  return call;
}

Status StagedCall::download() const {
  for (const auto &[host, image, buffer, written] : copies) {
    if (!written)
      continue;
    size_t bytes = getSpanBytes(image);
    bool isWhole =
        static_cast<double>(getSpanBytes(*host)) == getElementBytes(*host);
    std::vector<char> block(isWhole ? 0 : bytes);
    char *destination = isWhole ? getLowestByte(*host) : block.data();
    if (Status status = buffer->read(0, destination, bytes); !status)
      return status;
    if (!isWhole)
      copyElements(static_cast<char *>(host->getHostPointer()), *host,
                   block.data() + image.address, image);
  }
  return {};
}

} // namespace weft::python
