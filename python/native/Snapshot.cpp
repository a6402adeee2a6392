#include "Snapshot.h"

#include <algorithm>

namespace weft::python {

Snapshot::Snapshot(nb::handle list) {
  for (nb::handle item : list) {
    auto parts = nb::cast<nb::tuple>(item);
    readings.push_back({parts[0], parts[1], parts[2]});
  }
}

/// Asks as the garbage collector does. Reading a function's `__code__` or
/// defaults by name would run every audit hook that a library has installed.
static bool refersTo(nb::handle function, nb::handle part) {
  auto traverse = reinterpret_cast<traverseproc>(
      PyType_GetSlot(Py_TYPE(function.ptr()), Py_tp_traverse));
  auto isPart = [](PyObject *held, void *part) -> int { return held == part; };
  return traverse(function.ptr(), isPart, part.ptr()) != 0;
}

bool Snapshot::Reading::isCurrent() const {
  if (PyDict_Check(source.ptr())) {
    PyObject *found = PyDict_GetItemWithError(source.ptr(), key.ptr());
    if (!found)
      PyErr_Clear();
    return (found ? found : Py_NotImplemented) == value.ptr();
  }
  if (!key.is_none())
    return refersTo(source, value);
  nb::object found = nb::steal(PyObject_CallNoArgs(source.ptr()));
  if (!found.is_valid()) {
    PyErr_Clear();
    return false;
  }
  // Lengths and contents are new objects each time.
  return found.is(value) ||
         (found.type().is(value.type()) &&
          (PyLong_CheckExact(value.ptr()) || PyBytes_CheckExact(value.ptr())) &&
          found.equal(value));
}

bool Snapshot::isCurrent() const {
  return std::ranges::all_of(readings, &Reading::isCurrent);
}

} // namespace weft::python
