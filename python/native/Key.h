// Spells what a call's arguments have in common with other calls'.

#ifndef WEFT_PYTHON_NATIVE_KEY_H
#define WEFT_PYTHON_NATIVE_KEY_H

#include "Bindings.h"

#include <algorithm>
#include <array>

namespace weft::python {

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
    if (!PyTuple_Check(object) || depth == kMaxDepth) {
      // None of the others that a kernel takes can hold arrays.
      hasFunction |= PyCallable_Check(object) != 0 && !PyType_Check(object);
      return add('o', object);
    }
    add('t', Py_TYPE(object), PyTuple_Size(object));
    for (nb::handle item : nb::borrow<nb::tuple>(value))
      addValue(item, depth + 1);
  }

  std::string bytes;
  bool hasFunction = false;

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

} // namespace weft::python

#endif // WEFT_PYTHON_NATIVE_KEY_H
