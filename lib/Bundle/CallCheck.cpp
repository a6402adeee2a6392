#include "Bundle/CallCheck.h"

#include "Bundle/CallForm.h"
#include "Bundle/Overlap.h"

#include <algorithm>
#include <atomic>
#include <set>

namespace weft {
namespace {

/// Kernels read packed storage in the widest vectors.
constexpr unsigned kPackedAlignment = 16;

class CallChecker {
public:
  CallChecker(const Signature &signature, const ExprInputs &call)
      : signature(signature), arguments(call.arguments), call(call) {}

  Status check() const {
    if (arguments.size() != signature.arguments.size())
      return makeCountError(signature, arguments.size());
    for (unsigned index = 0; index < arguments.size(); ++index)
      if (Status status = checkArgument(index); !status)
        return status;
    if (Status status = checkRequirements(); !status)
      return status;
    for (unsigned index = 0; index < arguments.size(); ++index)
      if (signature.arguments[index].isArray &&
          signature.arguments[index].written)
        if (Status status = checkOutput(index); !status)
          return status;
    return {};
  }

private:
  template <typename... Parts>
  Error refuse(unsigned index, const Parts &...parts) const {
    return makeCallError(signature, describeArgument(signature, index), " ",
                         parts...);
  }

  const Array *getArray(unsigned index) const {
    return std::get_if<Array>(&arguments[index]);
  }

  Status checkArgument(unsigned index) const {
    const Argument &expected = signature.arguments[index];
    const Array *array = getArray(index);
    if (expected.isArray != (array != nullptr))
      return refuse(index, array ? "must be a scalar, but is an array"
                                 : "must be an array, but is a scalar");
    ElementType type =
        array ? array->type : std::get_if<Scalar>(&arguments[index])->type;
    if (type != expected.type && type != getOtherType(expected))
      return refuse(index,
                    array ? "must have element type " : "must have type ",
                    getName(expected.type), ", but has ", getName(type));
    if (!array)
      return {};
    if (expected.packing
            ? !array->packing || *array->packing != *expected.packing
            : array->packing != nullptr)
      return refuse(
          index, "must be ",
          describePacking(expected.packing ? &*expected.packing : nullptr),
          ", but is ", describePacking(array->packing),
          expected.packing ? "; pack the weight in that layout"
                           : "; give the kernel's argument that layout");
    if (Status status = checkShape(index, *array); !status)
      return status;
    if (expected.written && array->readOnly)
      return refuse(index, "is written by the kernel, but is read-only");
    // Nothing in an empty array is accessed, so its place doesn't matter.
    return array->isEmpty() ? Status() : checkPlacement(index, *array);
  }

  static std::string describePacking(const Interleave *packing) {
    return packing ? "packed as #tile.interleave<" + packing->str() + ">"
                   : "a plain array";
  }

  Status checkShape(unsigned index, const Array &array) const {
    const Argument &expected = signature.arguments[index];
    if (array.rank != expected.shape.size())
      return refuse(index, "must have rank ", expected.shape.size(),
                    ", but has rank ", array.rank);
    for (unsigned dim = 0; dim < array.rank; ++dim) {
      if (array.shape[dim] < 0)
        return refuse(index, "has a negative extent in its shape ",
                      formatDims(array.getShape()));
      int64_t extent = expected.shape[dim].value_or(array.shape[dim]);
      if (extent != array.shape[dim])
        return refuse(index, "must have extent ", extent, " in dimension ", dim,
                      ", but has shape ", formatDims(array.getShape()));
    }
    return {};
  }

  static std::string describeView(const Array &array) {
    return "shape " + formatDims(array.getShape()) + " and strides " +
           formatDims(array.getStrides());
  }

  Status checkPlacement(unsigned index, const Array &array) const {
    const Argument &expected = signature.arguments[index];
    if (!array.getSpan())
      return refuse(index, "has ", describeView(array),
                    ", which span more than the limit of ", kMaxSpanBytes,
                    " bytes");
    if (array.address == 0 && !array.buffer)
      return refuse(index, "is not empty, but its address is null");
    if (unsigned width =
            array.packing ? kPackedAlignment : getByteWidth(array.type);
        (array.address & (width - 1)) != 0)
      return refuse(index, "must start at a multiple of ", width,
                    " bytes, but starts ", array.address % width, " past one");
    if (array.packing)
      return {};

    int64_t denseStride = 1;
    for (unsigned dim = array.rank; dim-- > 0;) {
      if (array.shape[dim] == 1)
        continue;
      if (expected.rowMajor) {
        if (array.strides[dim] != denseStride)
          return refuse(index, "must be dense and row-major, but has ",
                        describeView(array),
                        "; pass a contiguous copy, or give the kernel's "
                        "argument a strided layout");
        denseStride *= array.shape[dim];
      }
      if (dim >= expected.strides.size())
        continue;
      int64_t stride = expected.strides[dim].value_or(array.strides[dim]);
      if (stride != array.strides[dim])
        return refuse(index, "must have stride ", stride, " in dimension ", dim,
                      ", but has ", describeView(array));
    }
    return {};
  }

  Status checkRequirements() const {
    if (signature.requirements.empty())
      return {};
    // A model has thousands, and most of its calls are like the one before.
    ExprInputs inputs = call.form != 0 ? call : withForm(call);
    std::atomic_ref lastAccepted(signature.lastAcceptedForm);
    if (lastAccepted.load(std::memory_order_relaxed) == inputs.form)
      return {};
    for (const Requirement &requirement : signature.requirements)
      if (requirement.condition.evaluate(inputs).value_or(0) == 0)
        return describeBroken(requirement);
    lastAccepted.store(inputs.form, std::memory_order_relaxed);
    return {};
  }

  Error describeBroken(const Requirement &requirement) const {
    std::set<unsigned> mentioned;
    requirement.condition.walkArgumentLeaves(
        [&](const Expr &leaf) { mentioned.insert(leaf.getArgument()); });
    Error error = makeCallError(signature, requirement.message);
    std::string_view separator = "; ";
    for (unsigned index : mentioned) {
      error.message += std::exchange(separator, ", ");
      error.message += describeArgument(signature, index);
      if (const Array *array = getArray(index))
        error.message += " has shape " + formatDims(array->getShape());
      else if (auto value = std::get<Scalar>(arguments[index]).getInteger())
        error.message += " is " + std::to_string(*value);
      else
        error.message += " is 2^63 or more";
    }
    return error;
  }

  static bool isSameView(const Array &a, const Array &b) {
    if (a.buffer != b.buffer || a.address != b.address || a.packing ||
        b.packing || getBitWidth(a.type) != getBitWidth(b.type) ||
        !std::ranges::equal(a.getShape(), b.getShape()))
      return false;
    for (unsigned dim = 0; dim < a.rank; ++dim)
      if (a.shape[dim] > 1 && a.strides[dim] != b.strides[dim])
        return false;
    return true;
  }

  static std::string_view describeOverlap(Overlap overlap) {
    return overlap == Overlap::Yes
               ? "overlaps "
               : "has strides too irregular to show that it doesn't overlap ";
  }

  Status checkOutput(unsigned index) const {
    const Array &output = *getArray(index);
    if (Overlap overlap = findSelfOverlap(output); overlap != Overlap::No)
      return refuse(index, "is written, but ", describeOverlap(overlap),
                    "itself: it has ", describeView(output));
    for (unsigned other = 0; other < arguments.size(); ++other) {
      const Array *array = getArray(other);
      // A pair of outputs is checked once.
      if (!array || (other <= index && signature.arguments[other].written))
        continue;
      bool inPlace = std::ranges::count(signature.arguments[index].inPlaceWith,
                                        other) != 0;
      if (inPlace && isSameView(output, *array))
        continue;
      if (Overlap overlap = findOverlap(output, *array); overlap != Overlap::No)
        return refuse(index, "is written, but ", describeOverlap(overlap),
                      describeArgument(signature, other),
                      inPlace ? "; pass the identical view or separate arrays"
                              : "; pass separate arrays");
    }
    return {};
  }

  const Signature &signature;
  std::span<const CallArgument> arguments;
  const ExprInputs &call;
};

template <typename Range, typename GetName>
std::string joinNames(const Range &range, GetName getName) {
  std::string text;
  std::string_view separator;
  for (const auto &item : range)
    text.append(std::exchange(separator, ", ")).append(getName(item));
  return text;
}

} // namespace

Status checkCall(const Signature &signature,
                 std::span<const CallArgument> arguments) {
  return CallChecker(signature, {arguments}).check();
}

Status checkCallOnDevice(const Signature &signature, const ExprInputs &inputs) {
  return CallChecker(signature, inputs).check();
}

Result<unsigned> selectVariant(const Kernel &kernel, const ExprInputs &inputs) {
  for (unsigned index = 0; index < kernel.variants.size(); ++index)
    if (kernel.variants[index].guard.evaluate(inputs).value_or(0) != 0)
      return index;
  return makeCallError(kernel.signature,
                       "no variant accepts these arguments; the bundle has ",
                       joinNames(kernel.variants, [](const Variant &variant) {
                         return "'" + variant.description + "'";
                       }));
}

std::optional<ElementType> getOtherType(const Argument &argument) {
  return findElementType([&](const ElementTypeInfo &row) {
    return argument.takesUnsigned && row.name.starts_with('u') &&
           row.bits == getBitWidth(argument.type);
  });
}

std::string describeArgument(const Signature &signature, unsigned index) {
  if (index >= signature.arguments.size())
    return "a subarray";
  std::string text = "argument " + std::to_string(index);
  const std::string &name = signature.arguments[index].name;
  return name.empty() ? text : text + " ('" + name + "')";
}

Error makeCountError(const Signature &signature, size_t count) {
  size_t expected = signature.arguments.size();
  return makeCallError(signature, "expected ", expected,
                       expected == 1 ? " argument (" : " arguments (",
                       joinNames(signature.arguments,
                                 [](const Argument &argument) {
                                   return argument.name.empty() ? "_"
                                                                : argument.name;
                                 }),
                       "), but got ", count);
}

Result<unsigned> findKernel(const Bundle &bundle, std::string_view name) {
  if (bundle.kernels.empty())
    return makeError("there are no kernels");
  if (name.empty() && bundle.kernels.size() == 1)
    return 0U;
  for (unsigned index = 0; index < bundle.kernels.size(); ++index)
    if (bundle.kernels[index].signature.name == name)
      return index;
  std::string names = joinNames(bundle.kernels, [](const Kernel &kernel) {
    return "'" + kernel.signature.name + "'";
  });
  if (name.empty())
    return makeError("there are several kernels; name one of ", names);
  return makeError("there is no kernel '", name, "', only ", names);
}

} // namespace weft
