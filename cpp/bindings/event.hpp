#pragma once

#include <string_view>

#include "bindings/bindings.hpp"

namespace fanhub::bindings {

/// A fanhub.Event with its own copy of a packed record, so that keeping it keeps nothing else.
/// `context` may be null.
py::object make_event(std::string_view packed, PyObject* context);

/// The packed record of a fanhub.Event, which lasts as long as that does.
const char* packed_in(py::handle event);

/// Adds a type that is written against the C API, for calls too frequent for pybind11's dispatch.
PyTypeObject* add_type(py::module_& module, const char* name, PyType_Spec& spec);

/// A slot's body, with C++ exceptions turned into Python's.
template <class Body>
PyObject* guarded(Body body) noexcept {
  try {
    return py::object(body()).release().ptr();
  } catch (...) {
    set_python_error();
    return nullptr;
  }
}

using FastMethod = PyObject* (*)(PyObject*, PyObject* const*, Py_ssize_t, PyObject*);

inline PyMethodDef fast_method(const char* name, FastMethod method, const char* doc) {
  return {name, reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(method)),
          METH_FASTCALL | METH_KEYWORDS, doc};
}

template <class Function>
PyType_Slot slot(int name, Function* function) {
  return {name, reinterpret_cast<void*>(function)};
}

}  // namespace fanhub::bindings
