#include "View.h"

#include "DLPack.h"
#include "Gil.h"
#include "Lifetime.h"
#include "Staging.h"
#include "WriteWatch.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <cstring>

namespace weft::python {

using Dims = std::vector<int64_t>;

namespace {
struct TensorType {
  nb::handle type;
  const dlpack::ExchangeApi *api;
  /// Tells whether a tensor's sign is flipped lazily, which DLPack can't say.
  nb::handle isNegated;
};
} // namespace

// Their references are never released: the interpreter goes before statics do.
static std::vector<TensorType> tensorTypes;
static nb::handle streamSource;

static ElementType parseElementType(std::string_view name) {
  auto found = std::ranges::find(kElementTypes, name, &ElementTypeInfo::name);
  if (found == kElementTypes.end())
    throwError(makeError("there is no element type '", name, "'"));
  return static_cast<ElementType>(found - kElementTypes.begin());
}

static std::optional<ElementType> getElementType(const dlpack::Tensor &tensor) {
  return findElementType([&](const ElementTypeInfo &info) {
    return info.dlpackCode == tensor.typeCode && info.bits == tensor.typeBits &&
           tensor.typeLanes == 1;
  });
}

static Status checkRank(size_t rank) {
  if (rank > kMaxRank)
    return makeError("its rank is ", rank, ", past the limit of ", kMaxRank);
  return {};
}

constexpr const char *kNoMemory =
    "it has no memory; fake, functionalized and freed tensors have none";

static Status convert(const dlpack::Tensor &tensor, Array &array,
                      Place &place) {
  std::optional<ElementType> type = getElementType(tensor);
  if (!type)
    return makeError("its element type (DLPack code ", +tensor.typeCode, ", ",
                     +tensor.typeBits, " bits) is not one of Weft's");
  if (Status status = checkRank(tensor.rank); !status)
    return status;
  if (tensor.deviceType == dlpack::Cuda ||
      tensor.deviceType == dlpack::CudaManaged)
    place.cudaOrdinal = tensor.deviceId;
  else if (tensor.deviceType != dlpack::Cpu &&
           tensor.deviceType != dlpack::CudaPinned)
    return makeError("it is on DLPack's device type ", tensor.deviceType,
                     ", not on the host or a CUDA GPU");
  auto data = reinterpret_cast<uintptr_t>(tensor.data);
  array = Array::dense(*type, std::span(tensor.shape, tensor.rank),
                       data != 0 ? data + tensor.byteOffset : 0);
  if (tensor.strides)
    std::copy_n(tensor.strides, tensor.rank, array.strides.begin());
  if (data == 0 && !array.isEmpty())
    return makeError(kNoMemory);
  return {};
}

/// PyTorch adds a tensor's offset to its storage's address, even a null one.
static bool hasMemory(nb::handle tensor, const Array &array) {
  if (array.isEmpty())
    return true;
  auto offset = nb::cast<uint64_t>(tensor.attr("storage_offset")());
  return array.address != offset * getByteWidth(array.type);
}

static bool readTensor(nb::handle object, Array &array, Place &place) {
  for (TensorType known : tensorTypes) {
    if (!object.type().is(known.type))
      continue;
    dlpack::Tensor tensor{};
    if (known.api->borrowTensor(object.ptr(), &tensor) != 0) {
      PyErr_Clear();
      return false;
    }
    // No device holds this much, so a larger address is no mere offset.
    constexpr uint64_t kOffsetLimit = uint64_t{1} << 42;
    return convert(tensor, array, place) &&
           (array.address >= kOffsetLimit || hasMemory(object, array)) &&
           callPython(known.isNegated, object).is(Py_False);
  }
  return false;
}

bool readArray(nb::handle object, Array &array, Place &place) {
  if (readTensor(object, array, place))
    return true;
  if (nb::isinstance<View>(object)) {
    const auto &view = nb::cast<const View &>(object);
    array = view.array;
    place = view.place;
    return true;
  }
  if (!nb::isinstance<PackedArray>(object))
    return false;
  const auto &packed = nb::cast<const PackedArray &>(object);
  return readArray(packed.data, array, place) && packed.reinterpret(array);
}

nb::handle findTensor(nb::handle object) {
  for (TensorType known : tensorTypes)
    if (object.type().is(known.type))
      return object;
  if (nb::isinstance<View>(object))
    return nb::cast<const View &>(object).tensor;
  if (nb::isinstance<PackedArray>(object))
    return findTensor(nb::cast<const PackedArray &>(object).data);
  return {};
}

/// Equal results mean equal types, shapes, strides and places.
static nb::object describeArrays(const nb::args &objects) {
  std::string key;
  key.reserve(256);
  auto add = [&](auto... parts) {
    (key.append(reinterpret_cast<const char *>(&parts), sizeof parts), ...);
  };
  bool isAnyOnHost = false;
  for (nb::handle object : objects) {
    add(object.is_none());
    if (object.is_none())
      continue;
    Array array;
    Place place;
    if (!readArray(object, array, place))
      return nb::none();
    isAnyOnHost |= !place.device && place.cudaOrdinal < 0;
    add(array.type, array.rank, reinterpret_cast<uintptr_t>(array.packing),
        reinterpret_cast<uintptr_t>(place.device), place.cudaOrdinal);
    for (unsigned dim = 0; dim < array.rank; ++dim)
      add(array.shape[dim], array.strides[dim]);
  }
  if (isAnyOnHost)
    add(getCurrentGpu());
  return nb::bytes(key.data(), key.size());
}

static void registerTensorType(nb::handle type, nb::handle capsule,
                               nb::handle isNegated) {
  constexpr const char *kName = "dlpack_exchange_api";
  if (!PyCapsule_IsValid(capsule.ptr(), kName))
    return;
  const auto *api = static_cast<const dlpack::ExchangeApi *>(
      PyCapsule_GetPointer(capsule.ptr(), kName));
  if (api->major == dlpack::kMajorVersion && api->borrowTensor)
    tensorTypes.push_back({type.inc_ref(), api, isNegated.inc_ref()});
}

void *getCurrentStream(int ordinal) {
  nb::object stream =
      streamSource.is_valid()
          ? callPython(streamSource, ordinal)
          : callPython(getArrayHelper("current_stream"), ordinal);
  return reinterpret_cast<void *>(nb::cast<uintptr_t>(stream));
}

static std::optional<View> viewTensor(nb::handle object) {
  View view{.tensor = nb::borrow(object)};
  if (!readTensor(object, view.array, view.place))
    return std::nullopt;
  return view;
}

/// The capsule stays unconsumed, so its own destructor releases the tensor.
static View viewCapsule(nb::handle capsule) {
  auto open = [&](const char *name) -> const void * {
    return PyCapsule_IsValid(capsule.ptr(), name)
               ? PyCapsule_GetPointer(capsule.ptr(), name)
               : nullptr;
  };
  View view{.owner = nb::borrow(capsule)};
  if (const void *plain = open(dlpack::ManagedTensor::kCapsuleName)) {
    check(convert(*static_cast<const dlpack::Tensor *>(plain), view.array,
                  view.place));
    return view;
  }
  const auto *versioned = static_cast<const dlpack::VersionedTensor *>(
      open(dlpack::VersionedTensor::kCapsuleName));
  if (!versioned || versioned->major != dlpack::kMajorVersion)
    throwTypeError(makeError("its __dlpack__ gave no DLPack 1 capsule"));
  check(convert(versioned->tensor, view.array, view.place));
  if (getBitWidth(view.array.type) < 8 &&
      (versioned->flags & dlpack::kPaddedFlag) != 0)
    throwTypeError(makeError("its 4-bit elements take a byte each; pack two "
                             "to a byte, and pass a weft.PackedArray"));
  // What is written to a copy would be lost.
  view.array.readOnly =
      (versioned->flags & (dlpack::kReadOnlyFlag | dlpack::kCopiedFlag)) != 0;
  return view;
}

static View restride(View view, const Dims &shape, const Dims &strides) {
  check(checkRank(shape.size()));
  if (strides.size() != shape.size())
    throwError(makeError("a view needs a stride for each extent"));
  view.array.rank = shape.size();
  std::ranges::copy(shape, view.array.shape.begin());
  std::ranges::copy(strides, view.array.strides.begin());
  return view;
}

/// The same view, `elements` further on in memory.
static View advance(View view, int64_t elements) {
  int64_t bits = elements * getBitWidth(view.array.type);
  if (bits % 8 != 0)
    throwError(makeError("a view of ", getName(view.array.type),
                         " must start at a whole byte, which is an even "
                         "element, but this one starts at an odd one"));
  view.array.address += bits / 8;
  return view;
}

/// Whether the bytes that two arrays of one device span meet.
static bool mayOverlap(const View &a, const View &b) {
  ByteSpan first = a.array.getSpan().value_or(ByteSpan{});
  ByteSpan second = b.array.getSpan().value_or(ByteSpan{});
  auto distance = static_cast<int64_t>(b.array.address - a.array.address);
  return a.array.buffer == b.array.buffer &&
         first.begin < distance + second.end &&
         distance + second.begin < first.end;
}

static View viewHost(nb::object owner, uint64_t address, std::string_view type,
                     const Dims &shape, const Dims &strides, bool readOnly) {
  Array array{
      .address = address, .type = parseElementType(type), .readOnly = readOnly};
  return restride({.array = array, .owner = std::move(owner)}, shape, strides);
}

static View attachTensor(View view, nb::object tensor) {
  if (!hasMemory(tensor, view.array))
    throwError(makeError(kNoMemory));
  view.tensor = std::move(tensor);
  return view;
}

static View attachOriginal(View view, const View &original,
                           nb::object writeBack) {
  view.original = std::make_shared<Array>(original.array);
  view.writeBack = std::move(writeBack);
  return view;
}

static View makeResident(View view) {
  view.place.isResident = true;
  return view;
}

static View setReadOnly(View view, bool readOnly) {
  view.array.readOnly = readOnly;
  return view;
}

static View makeFresh(View view) {
  view.place.isFresh = true;
  return view;
}

static View attachStream(View view, std::optional<uintptr_t> stream) {
  view.place.hasHiddenStream = !stream;
  if (stream)
    view.place.stream = reinterpret_cast<void *>(*stream);
  return view;
}

Array makeDenseArray(std::string_view type, std::span<const int64_t> shape) {
  check(checkRank(shape.size()));
  if (std::ranges::any_of(shape, [](int64_t extent) { return extent < 0; }))
    throwError(makeError("the shape ", formatDims(shape), " is negative"));
  return Array::dense(parseElementType(type), shape);
}

static View allocate(Device &device, std::string_view type, const Dims &shape) {
  View view{.array = makeDenseArray(type, shape),
            .place = {.device = &device},
            .owner = nb::find(&device)};
  std::optional<ByteSpan> span = view.array.getSpan();
  if (!span)
    throwError(makeError("the shape ", formatDims(shape), " is too large"));
  size_t bytes = std::max<int64_t>(span->size(), 1);
  if (!device.gpu) {
    view.storage = std::shared_ptr<char[]>(new char[bytes]);
    view.array.address = reinterpret_cast<uintptr_t>(view.storage.get());
    return view;
  }
  auto allocated = device.gpu->allocate(bytes, runtime::Memory::Device);
  // Unfinished launches may hold arrays that the caller has dropped.
  if (!allocated && runtime::isOutOfMemory(allocated.error())) {
    device.synchronize();
    allocated = device.gpu->allocate(bytes, runtime::Memory::Device);
  }
  auto buffer = take(std::move(allocated));
  check(buffer->place(view.array));
  view.storage = guardRelease(std::move(buffer));
  return view;
}

/// Copies between a dense host array and as many bytes of Weft's own, from its
/// first element on. On a GPU, Weft must have allocated those.
static void copyAllocation(const View &allocation, const View &host,
                           bool toHost) {
  allocation.place.device->checkArraysLive();
  size_t bytes = host.array.getSpan().value_or(ByteSpan{}).size();
  if (bytes == 0)
    return;
  void *data = host.array.getHostPointer();
  const Array &array = allocation.array;
  if (!toHost)
    noteWrite(array);
  WithoutGil released;
  if (!allocation.place.device->gpu) {
    void *own = array.getHostPointer();
    std::memmove(toHost ? data : own, toHost ? own : data, bytes);
    return;
  }
  auto *buffer = static_cast<runtime::Buffer *>(allocation.storage.get());
  uint64_t offset = array.address - (array.buffer ? 0 : buffer->getAddress());
  check(toHost ? buffer->read(offset, data, bytes)
               : buffer->write(offset, data, bytes));
}

/// Copies a host array, with any strides, into a dense one of its shape.
static void copyToDense(const View &from, const View &to) {
  if (from.place.device || from.place.cudaOrdinal >= 0 ||
      getBitWidth(from.array.type) != getBitWidth(to.array.type) ||
      !std::ranges::equal(from.array.getShape(), to.array.getShape()))
    throwError(makeError("the arrays of a copy must be alike, on the host"));
  WithoutGil released;
  copyElements(to.array, from.array);
}

nb::tuple toTuple(std::span<const int64_t> dims) {
  nb::list list;
  for (int64_t dim : dims)
    list.append(dim);
  return nb::tuple(list);
}

static std::optional<std::string> getDeviceName(const View &view) {
  if (view.place.device)
    return view.place.device->name;
  if (view.place.cudaOrdinal >= 0)
    return "cuda:" + std::to_string(view.place.cudaOrdinal);
  return std::nullopt;
}

void bindViews(nb::module_ &module) {
  nb::class_<View>(module, "View")
      .def_prop_ro("dtype", [](const View &v) { return getName(v.array.type); })
      .def_prop_ro("shape",
                   [](const View &v) { return toTuple(v.array.getShape()); })
      .def_prop_ro("strides",
                   [](const View &v) { return toTuple(v.array.getStrides()); })
      .def_prop_ro("device", getDeviceName)
      .def_prop_ro("is_foreign",
                   [](const View &v) { return v.place.device == nullptr; })
      .def_prop_ro("is_resident",
                   [](const View &v) { return v.place.isResident; })
      .def_prop_ro(
          "interleave", [](const View &v) { return v.array.packing; },
          nb::rv_policy::reference)
      .def_prop_ro("is_read_only",
                   [](const View &v) { return v.array.readOnly; })
      .def_prop_ro("is_allocated",
                   [](const View &v) { return v.storage != nullptr; })
      .def("restride", restride)
      .def("advance", advance)
      .def("may_overlap", mayOverlap)
      .def("of_tensor", attachTensor)
      .def("copy_of", attachOriginal)
      .def("resident", makeResident)
      .def("read_only", setReadOnly)
      .def("fresh", makeFresh)
      .def("on_stream", attachStream, nb::arg().none());
  module.def("describe_arrays", describeArrays);
  module.def("copy_to_dense", copyToDense);
  module.def("view_host", viewHost);
  module.def("view_capsule", viewCapsule, nb::arg().none());
  module.def("view_tensor", viewTensor);
  module.def("allocate", allocate);
  module.def("copy_allocation", copyAllocation);
  module.def("register_tensor_type", registerTensorType, nb::arg(),
             nb::arg().none(), nb::arg());
  module.def("set_stream_source",
             [](nb::handle source) { streamSource = source.inc_ref(); });
}

} // namespace weft::python
