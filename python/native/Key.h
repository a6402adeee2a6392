// Spells what a call's arguments have in common with other calls'.

#ifndef WEFT_PYTHON_NATIVE_KEY_H
#define WEFT_PYTHON_NATIVE_KEY_H

#include "Bindings.h"

#include "llvm/ADT/SmallString.h"

namespace weft::python {

/// Equal keys mean equal argument types, places and compile-time values.
class Key {
public:
  template <typename... Parts>
  void add(char tag, Parts... parts) {
    bytes.push_back(tag);
    (append(reinterpret_cast<const char *>(&parts), sizeof(Parts)), ...);
  }

  /// Numbers, NumPy's too, strings and tuples count by value, and the rest by
  /// identity.
  void addValue(nb::handle value, int depth = 0) {
    constexpr int kMaxDepth = 16;
    PyObject *object = value.ptr();
    if (object == Py_None)
      return add('n');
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
      append(text, size);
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

  llvm::SmallString<256> bytes;
  bool hasFunction = false;

private:
  void append(const char *data, size_t size) {
    bytes.append(data, data + size);
  }

  bool addBuffer(PyObject *object) {
    Py_buffer buffer;
    if (PyObject_GetBuffer(object, &buffer, PyBUF_SIMPLE) != 0) {
      PyErr_Clear();
      return false;
    }
    add('b', Py_TYPE(object), buffer.len);
    append(static_cast<const char *>(buffer.buf), buffer.len);
    PyBuffer_Release(&buffer);
    return true;
  }
};

} // namespace weft::python

#endif // WEFT_PYTHON_NATIVE_KEY_H
