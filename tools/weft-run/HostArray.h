// An array in host memory, between guard bytes.

#ifndef WEFT_TOOLS_RUN_HOSTARRAY_H
#define WEFT_TOOLS_RUN_HOSTARRAY_H

#include "Npy.h"

#include <memory>

namespace weft::run {

/// Messages go on from the name of the argument.
///
/// The guards, and at first the elements, are all ones: a NaN in every float
/// type, so that a read outside the array or an element never written shows.
class HostArray {
public:
  /// A multiple of 256, so that the elements are as aligned as the memory.
  static constexpr size_t kGuardBytes = 4096;

  static Result<HostArray> create(ElementType type, std::vector<int64_t> shape,
                                  bool columnMajor);
  /// Refuses a file whose elements are not of `type`.
  static Result<HostArray> load(ElementType type, const std::string &path);
  /// The same values, of rank 2 or 3, stored in `packing`.
  Result<HostArray> pack(const Interleave &packing) const;
  /// A loaded array keeps its file's order and byte order.
  std::string toNpy() const;

  /// The guards and the elements.
  std::span<char> getMemory() { return memory; }
  std::span<const char> getMemory() const { return memory; }
  std::span<char> getElements() {
    return getMemory().subspan(kGuardBytes, elementBytes);
  }

  /// Its address is an offset into the memory.
  const Array &getRelativeView() const { return view; }
  Array getHostView() const;

  /// The position of a guard byte that has changed, counted from element 0.
  std::optional<int64_t> findBrokenGuard() const;

private:
  static Result<HostArray> create(ElementType type, NpyHeader header);
  Status setElements(std::string_view data);

  NpyHeader header;
  Array view;
  /// What `view` points to.
  std::shared_ptr<const Interleave> packing;
  size_t elementCount = 0;
  size_t elementBytes = 0;
  std::vector<char> memory;
};

} // namespace weft::run

#endif // WEFT_TOOLS_RUN_HOSTARRAY_H
