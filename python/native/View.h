// Arrays of any library as plain descriptions of memory.

#ifndef WEFT_PYTHON_NATIVE_VIEW_H
#define WEFT_PYTHON_NATIVE_VIEW_H

#include "Bindings.h"
#include "Bundle/Array.h"
#include "Device.h"

namespace weft::python {

/// Where an array's memory is. With neither member, it is the host's.
struct Place {
  /// The device of an array that Weft allocated.
  const Device *device = nullptr;
  /// The GPU of another library's CUDA tensor.
  int cudaOrdinal = -1;
};

struct View {
  Array array;
  Place place;
  /// These keep the memory alive.
  nb::object owner;
  std::shared_ptr<void> storage;
};

/// Reads a tensor of a registered type, without running Python code. Returns
/// false, with no exception set, for anything that needs a closer look.
bool readTensor(nb::handle object, Array &array, Place &place);

/// The `CUstream` that another library's tensors on a GPU are used on.
void *getCurrentStream(int ordinal);

/// The type that `getName` calls `name`.
ElementType parseElementType(std::string_view name);

} // namespace weft::python

#endif // WEFT_PYTHON_NATIVE_VIEW_H
