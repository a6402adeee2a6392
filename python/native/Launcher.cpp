// The path of every call to a kernel. A warm call on PyTorch's tensors runs no
// Python code: it spells its arguments' kinds as a key, and finds the
// executable. For a new key it asks the subclass, in `_prepare`.

#include "Bundle/CallCheck.h"
#include "Executable.h"
#include "Scalars.h"

#include <nanobind/stl/vector.h>

#include <algorithm>
#include <unordered_map>

namespace weft::python {
namespace {

/// Equal keys mean equal argument types, places and compile-time values.
class Key {
public:
  Key() { bytes.reserve(256); }

  template <typename... Parts>
  void add(char tag, Parts... parts) {
    // Each append is a call into the library, so there is only one.
    std::array<char, (1 + ... + sizeof(Parts))> packed = {tag};
    [[maybe_unused]] char *next = packed.data() + 1;
    ((next = std::copy_n(reinterpret_cast<const char *>(&parts), sizeof(Parts),
                         next)),
     ...);
    bytes.append(packed.data(), packed.size());
  }

  /// Numbers, NumPy's too, strings and tuples count by value, and the rest by
  /// identity.
  void addValue(nb::handle value, int depth = 0) {
    constexpr int kMaxDepth = 16;
    PyObject *object = value.ptr();
    if (int64_t integer = 0;
        PyLong_CheckExact(object) && nb::try_cast(value, integer))
      return add('i', integer);
    if (PyFloat_CheckExact(object))
      return add('f', PyFloat_AsDouble(object));
    if (PyUnicode_CheckExact(object)) {
      Py_ssize_t size = 0;
      const char *text = PyUnicode_AsUTF8AndSize(object, &size);
      if (!text)
        throw nb::python_error();
      add('s', size);
      bytes.append(text, size);
      return;
    }
    if (PyObject_CheckBuffer(object) != 0 && addBuffer(object))
      return;
    if (!PyTuple_Check(object) || depth == kMaxDepth)
      return add('o', object);
    add('t', Py_TYPE(object), PyTuple_Size(object));
    for (nb::handle item : nb::borrow<nb::tuple>(value))
      addValue(item, depth + 1);
  }

  std::string bytes;

private:
  bool addBuffer(PyObject *object) {
    Py_buffer buffer;
    if (PyObject_GetBuffer(object, &buffer, PyBUF_SIMPLE) != 0) {
      PyErr_Clear();
      return false;
    }
    add('b', Py_TYPE(object), buffer.len);
    bytes.append(static_cast<const char *>(buffer.buf), buffer.len);
    PyBuffer_Release(&buffer);
    return true;
  }
};

class Launcher {
public:
  /// The first `runTimeCount` names may be given by position, and the others
  /// are compile-time parameters.
  Launcher(std::string kernel, const std::vector<nb::str> &parameterNames,
           size_t runTimeCount, const nb::dict &defaults)
      : kernel(std::move(kernel)), runTimeCount(runTimeCount) {
    for (const nb::str &name : parameterNames) {
      names.emplace_back(name.c_str());
      initialValues.push_back(
          defaults.contains(name) ? nb::object(defaults[name]) : nb::object());
    }
    names.emplace_back("device");
    initialValues.push_back(nb::none());
  }

  void call(nb::handle self, const nb::args &args, const nb::dict &kwargs);

private:
  struct Entry {
    Executable *executable;
    /// The executable, and the objects whose addresses are in the key.
    nb::object keepAlive;
  };

  template <typename... Parts>
  [[noreturn]] void refuse(const Parts &...parts) const {
    throwTypeError(makeError("kernel '", kernel, "': ", parts...));
  }

  /// A value for each name.
  std::vector<nb::object> bind(const nb::args &args,
                               const nb::dict &kwargs) const;
  Executable &find(nb::handle self, const Key &key,
                   const std::vector<nb::object> &values);

  std::string kernel;
  size_t runTimeCount;
  /// Both end with `device`.
  std::vector<std::string> names;
  std::vector<nb::object> initialValues;
  std::unordered_map<std::string, Entry> entries;
};

} // namespace

std::vector<nb::object> Launcher::bind(const nb::args &args,
                                       const nb::dict &kwargs) const {
  size_t given = args.size();
  if (given > runTimeCount)
    refuse("expected at most ", runTimeCount, " positional arguments, but got ",
           given);
  std::vector<nb::object> values = initialValues;
  for (size_t index = 0; index < given; ++index)
    values[index] = args[index];
  for (auto [keyword, value] : kwargs) {
    const char *name = PyUnicode_AsUTF8AndSize(keyword.ptr(), nullptr);
    if (!name)
      throw nb::python_error();
    size_t index = std::ranges::find(names, name) - names.begin();
    if (index == names.size())
      refuse("it has no parameter '", name, "'");
    if (index < given)
      refuse("argument '", name, "' is given twice");
    values[index] = nb::borrow(value);
  }
  for (size_t index = given; index < values.size(); ++index)
    if (!values[index].is_valid())
      refuse("argument '", names[index], "' is missing");
  return values;
}

Executable &Launcher::find(nb::handle self, const Key &key,
                           const std::vector<nb::object> &values) {
  if (auto found = entries.find(key.bytes); found != entries.end())
    return *found->second.executable;
  nb::list arguments, constants;
  for (size_t index = 0; index + 1 < values.size(); ++index)
    (index < runTimeCount ? arguments : constants).append(values[index]);
  nb::object prepared =
      self.attr("_prepare")(arguments, constants, values.back());
  // Equal values that count by identity could add entries without end. The
  // subclass keeps every executable, so those in use stay alive.
  constexpr size_t kMaxEntries = 4096;
  decltype(entries) dropped;
  if (entries.size() >= kMaxEntries)
    dropped.swap(entries);
  Entry entry{&nb::cast<Executable &>(prepared),
              nb::make_tuple(prepared, constants, values.back())};
  return *entries.emplace(key.bytes, std::move(entry)).first->second.executable;
}

static bool isNumber(nb::handle value) {
  return PyLong_CheckExact(value.ptr()) || PyFloat_CheckExact(value.ptr()) ||
         PyBool_Check(value.ptr());
}

// PyTorch's functions, once a tensor was met. They are never released.
static nb::handle isJitTracing;
static nb::handle countDispatchModes;
static nb::handle incrementVersions;

/// False if PyTorch is certainly not recording a program.
static bool mayBeTracing() {
  return isJitTracing.is_valid() &&
         (isJitTracing().is(Py_True) ||
          PyObject_IsTrue(countDispatchModes().ptr()) != 0);
}

/// Autograd may have saved their old contents. `values` has a `None` for each
/// argument that the signature leaves out.
static void noteWrittenTensors(const Signature &signature,
                               std::span<const nb::object> values) {
  auto argument = signature.arguments.begin();
  for (nb::handle value : values)
    if (!value.is_none() && (argument++)->written)
      if (nb::handle tensor = findTensor(value))
        incrementVersions(nb::make_tuple(tensor));
}

void Launcher::call(nb::handle self, const nb::args &args,
                    const nb::dict &kwargs) {
  std::vector<nb::object> values = bind(args, kwargs);
  Key key;
  std::vector<CallArgument> arguments;
  arguments.reserve(runTimeCount);
  // Their types are known once the executable is.
  std::vector<std::pair<unsigned, nb::handle>> numbers;
  HostCopies copies;
  Place place;
  ArgumentSet residents;
  for (size_t index = 0; index < runTimeCount; ++index) {
    nb::object &value = values[index];
    if (value.is_none()) {
      key.add('n');
      continue;
    }
    auto &array = std::get<Array>(arguments.emplace_back());
    Place found;
    if (isNumber(value) || !readArray(value, array, found)) {
      if (!isNumber(value))
        value = getArrayHelper("convert")(value, kernel, names[index]);
      if (isNumber(value)) {
        key.add('x', Py_TYPE(value.ptr()));
        numbers.emplace_back(arguments.size() - 1, value);
        continue;
      }
      const auto &view = nb::cast<const View &>(value);
      array = view.array;
      found = view.place;
    }
    if (const View *view = nullptr; getBitWidth(array.type) == 4 &&
                                    nb::try_cast(value, view) && view->original)
      copies.add(arguments.size() - 1, *view);
    key.add('a', array.type, array.rank, array.packing, found.device,
            found.cudaOrdinal, found.isResident);
    // `_prepare` refuses a key whose places differ.
    if (!found.isResident)
      place = found;
    else if (arguments.size() <= residents.size())
      residents.set(arguments.size() - 1);
  }
  for (size_t index = runTimeCount; index < values.size(); ++index)
    key.addValue(values[index]);

  if (mayBeTracing() &&
      std::ranges::any_of(
          std::span(values).first(runTimeCount),
          [](nb::handle v) { return findTensor(v).is_valid(); }))
    getArrayHelper("refuse_tracing")(kernel);

  Executable &executable = find(self, key, values);
  const Signature &signature = executable.getSignature();
  if (arguments.size() != signature.arguments.size())
    throwTypeError(makeCountError(signature, arguments.size()));
  for (auto [index, number] : numbers) {
    const Argument &expected = signature.arguments[index];
    if (expected.isArray)
      refuse(describeArgument(signature, index),
             " must be an array, but is a number");
    Result<Scalar> scalar = convertNumber(number, expected.type);
    if (!scalar)
      throwError(makeCallError(signature, describeArgument(signature, index),
                               " ", scalar.error().message));
    arguments[index] = *scalar;
  }
  copies.prepare(signature, arguments);
  executable.launch(arguments, place, residents);
  copies.writeBack();
  noteWrittenTensors(signature, std::span(values).first(runTimeCount));
}

/// A `__call__` method would take the arguments apart and gather them again.
static PyObject *callLauncher(PyObject *self, PyObject *args,
                              PyObject *kwargs) {
  try {
    nb::cast<Launcher &>(nb::handle(self))
        .call(self, nb::borrow<nb::args>(args),
              kwargs ? nb::borrow<nb::dict>(kwargs) : nb::dict());
    return nb::none().release().ptr();
  } catch (...) {
    // Only a bound function translates exceptions into Python's.
    nb::object rethrow = nb::cpp_function([thrown = std::current_exception()] {
      std::rethrow_exception(thrown);
    });
    return PyObject_CallNoArgs(rethrow.ptr());
  }
}

void bindLauncher(nb::module_ &module) {
  module.def("set_torch_hooks", [](nb::handle isTracing, nb::handle countModes,
                                   nb::handle increment) {
    isJitTracing = isTracing.inc_ref();
    countDispatchModes = countModes.inc_ref();
    incrementVersions = increment.inc_ref();
  });
  static const PyType_Slot slots[] = {
      {Py_tp_call, reinterpret_cast<void *>(callLauncher)}, {0, nullptr}};
  nb::class_<Launcher>(module, "Launcher", nb::type_slots(slots))
      .def(nb::init<std::string, const std::vector<nb::str> &, size_t,
                    const nb::dict &>());
}

} // namespace weft::python
