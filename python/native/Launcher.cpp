// The path of every call to a kernel. A warm call on PyTorch's tensors runs no
// Python code: it spells its arguments' kinds as a key, and finds the
// executable. For a new key, or once a value that the translation read has
// changed, it asks the subclass, in `_prepare`.

#include "Bundle/CallCheck.h"
#include "Executable.h"
#include "Gil.h"
#include "Key.h"
#include "Lifetime.h"
#include "Replays.h"
#include "Scalars.h"
#include "Snapshot.h"
#include "Torch.h"

#include "llvm/ADT/StringMap.h"

#include <nanobind/stl/vector.h>

#include <algorithm>
#include <deque>

namespace weft::python {
namespace {

/// A usual call's arguments fit on the stack.
constexpr unsigned kUsualArguments = 16;
using Values = llvm::SmallVector<nb::object, kUsualArguments>;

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

  /// Says that others may write this constant array, as `Queue::launch` has it.
  void watch(size_t parameter) { watched.insert(parameter); }

  /// For the garbage collector: an entry may lead back to its kernel, through
  /// the globals of a module.
  static int traverse(PyObject *self, visitproc visit, void *arg);
  static int clear(PyObject *self);

private:
  struct Entry {
    Executable *executable;
    Snapshot snapshot;
    /// The executable, the snapshot's readings, and the objects whose addresses
    /// are in the key.
    nb::object keepAlive;
  };

  template <typename... Parts>
  [[noreturn]] void refuse(const Parts &...parts) const {
    throwTypeError(makeError("kernel '", kernel, "': ", parts...));
  }

  /// A value for each name.
  Values bind(const nb::args &args, const nb::dict &kwargs) const;
  /// If this thread records a call, adds a launch that has no arguments yet.
  static void noteLaunch(const Entry &entry) {
    if (auto *launches = getRecordedLaunches())
      launches->push_back({entry.executable, entry.snapshot, entry.keepAlive});
  }
  Executable &find(nb::handle self, const Key &key, const Values &values);

  std::string kernel;
  size_t runTimeCount;
  /// Both end with `device`.
  std::vector<std::string> names;
  Values initialValues;
  ArgumentSet watched;
  llvm::StringMap<Entry> entries;
  /// The latest keys that have a function, oldest first.
  std::deque<std::string> functionKeys;
  /// Devices are opened anew in a forked child, and once one is lost.
  unsigned reopenings = getForkCount() + getLossCount();
};

} // namespace

Values Launcher::bind(const nb::args &args, const nb::dict &kwargs) const {
  size_t given = args.size();
  if (given > runTimeCount)
    refuse("expected at most ", runTimeCount, " positional arguments, but got ",
           given);
  Values values = initialValues;
  for (size_t index = 0; index < given; ++index)
    values[index] = args[index];
  for (auto [keyword, value] : kwargs) {
    Py_ssize_t size = 0;
    const char *text = PyUnicode_AsUTF8AndSize(keyword.ptr(), &size);
    if (!text)
      throw nb::python_error();
    std::string_view name(text, size);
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
                           const Values &values) {
  if (reopenings != getForkCount() + getLossCount()) {
    reopenings = getForkCount() + getLossCount();
    entries.clear();
  }
  if (auto found = entries.find(key.bytes);
      found != entries.end() && found->second.snapshot.isCurrent()) {
    noteLaunch(found->second);
    return *found->second.executable;
  }
  nb::list arguments, constants;
  for (size_t index = 0; index + 1 < values.size(); ++index)
    (index < runTimeCount ? arguments : constants).append(values[index]);
  auto prepared = nb::cast<nb::tuple>(
      callPython(self.attr("_prepare"), arguments, constants, values.back()));
  // Equal values that count by identity could add entries without end. The
  // subclass keeps every executable, so those in use stay alive.
  constexpr size_t kMaxEntries = 4096;
  decltype(entries) dropped;
  if (entries.size() >= kMaxEntries)
    std::swap(dropped, entries);
  // A function that is made for each call keeps alive what it captures.
  constexpr size_t kMaxFunctionEntries = 32;
  if (key.hasFunction && !entries.contains(key.bytes)) {
    functionKeys.emplace_back(key.bytes);
    if (functionKeys.size() > kMaxFunctionEntries) {
      if (auto oldest = entries.find(functionKeys.front());
          oldest != entries.end()) {
        dropped[oldest->first()] = std::move(oldest->second);
        entries.erase(oldest);
      }
      functionKeys.pop_front();
    }
  }
  Entry entry{&nb::cast<Executable &>(prepared[0]), Snapshot(prepared[1]),
              nb::make_tuple(prepared, constants, values.back())};
  noteLaunch(entry);
  Executable &executable = *entry.executable;
  std::swap(entries[key.bytes], entry);
  return executable;
}

int Launcher::traverse(PyObject *self, visitproc visit, void *arg) {
  Py_VISIT(Py_TYPE(self));
  if (nb::inst_ready(self))
    for (const auto &entry : nb::inst_ptr<Launcher>(self)->entries)
      Py_VISIT(entry.second.keepAlive.ptr());
  return 0;
}

int Launcher::clear(PyObject *self) {
  decltype(entries) dropped;
  if (nb::inst_ready(self))
    std::swap(dropped, nb::inst_ptr<Launcher>(self)->entries);
  return 0;
}

static bool isNumber(nb::handle value) {
  return PyLong_CheckExact(value.ptr()) || PyFloat_CheckExact(value.ptr()) ||
         PyBool_Check(value.ptr());
}

static bool mayMeanCurrentGpu(nb::handle device) {
  return !PyUnicode_Check(device.ptr()) ||
         PyUnicode_CompareWithASCIIString(device.ptr(), "cuda") == 0;
}

/// Kernels take an array of bool as one of u8.
static void viewFlagsAsBytes(const Signature &signature,
                             std::span<CallArgument> arguments) {
  for (size_t index = 0; index < arguments.size(); ++index)
    if (auto *array = std::get_if<Array>(&arguments[index]);
        array && array->type == ElementType::Bool &&
        signature.arguments[index].type == ElementType::U8)
      array->type = ElementType::U8;
}

void Launcher::call(nb::handle self, const nb::args &args,
                    const nb::dict &kwargs) {
  Values values = bind(args, kwargs);
  Key key;
  llvm::SmallVector<CallArgument, kUsualArguments> arguments;
  // Their types are known once the executable is.
  llvm::SmallVector<std::pair<unsigned, nb::handle>, kUsualArguments> numbers;
  HostCopies copies;
  CallPlaces places;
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
        value =
            callPython(getArrayHelper("convert"), value, kernel, names[index]);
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
    places.add(arguments.size() - 1, found, watched.contains(index));
  }
  if (!places.place.device && places.place.cudaOrdinal < 0 &&
      mayMeanCurrentGpu(values.back()))
    key.add('g', getCurrentGpu());
  for (size_t index = runTimeCount; index < values.size(); ++index)
    key.addValue(values[index]);

  std::span<const nb::object> runTimeValues(values.data(), runTimeCount);
  checkNotTracing(kernel, runTimeValues);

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
  viewFlagsAsBytes(signature, arguments);
  copies.prepare(signature, arguments);
  checkWrittenTensors(signature, runTimeValues);
  if (auto *launches = getRecordedLaunches()) {
    launches->back().arguments.assign(arguments.begin(), arguments.end());
    launches->back().places = places;
  }
  executable.launch(arguments, places);
  copies.writeBack();
  noteWrittenTensors(signature, runTimeValues);
}

/// While this thread traces a program, it gets the launches.
static thread_local PyObject *tracer = nullptr;

/// A `__call__` method would take the arguments apart and gather them again.
static PyObject *callLauncher(PyObject *self, PyObject *args,
                              PyObject *kwargs) {
  if (tracer)
    return PyObject_CallFunctionObjArgs(tracer, self, args,
                                        kwargs ? kwargs : Py_None, nullptr);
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
  static const PyType_Slot slots[] = {
      {Py_tp_call, reinterpret_cast<void *>(callLauncher)},
      {Py_tp_traverse, reinterpret_cast<void *>(Launcher::traverse)},
      {Py_tp_clear, reinterpret_cast<void *>(Launcher::clear)},
      {0, nullptr}};
  nb::class_<Launcher>(module, "Launcher", nb::type_slots(slots))
      .def(nb::init<std::string, const std::vector<nb::str> &, size_t,
                    const nb::dict &>())
      .def("_watch", &Launcher::watch);
  // The caller keeps the tracer alive.
  module.def(
      "set_tracer",
      [](nb::handle function) {
        tracer = function.is_none() ? nullptr : function.ptr();
      },
      nb::arg().none());
  nb::class_<Snapshot>(module, "Snapshot")
      .def(nb::init<nb::handle>(), nb::keep_alive<1, 2>())
      .def("is_current", &Snapshot::isCurrent);
}

} // namespace weft::python
