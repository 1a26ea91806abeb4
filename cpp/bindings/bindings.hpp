#pragma once

#include <pybind11/pybind11.h>

#include <string_view>

#include "base/error.hpp"
#include "sync/notifier.hpp"

namespace fanhub::bindings {

namespace py = pybind11;

void register_errors();
void register_signals(py::module_& module);
void register_event(py::module_& module);
void register_mailbox(py::module_& module);
void register_layout(py::module_& module);
void register_settings(py::module_& module);
void register_publisher(py::module_& module);
void register_queue(py::module_& module);
void register_queue_base(py::module_& module);
void register_runtime(py::module_& module);
void register_worker(py::module_& module);
void register_handover(py::module_& module);
void register_server(py::module_& module);
void register_redis(py::module_ module);
void register_tables(py::module_ module);
void register_bus(py::module_ module);

/// Sets Python's error indicator from the exception in flight. For code that bypasses pybind11.
void set_python_error() noexcept;

/// `waitable.wait(seconds)`, while other threads run.
template <class Waitable>
bool wait_without_gil(Waitable& waitable, double seconds) {
  const bool ready = waitable.wait(Seconds::zero());
  if (ready || seconds <= 0) return ready;
  PyThreadState* const state = PyEval_SaveThread();
  const bool woken = waitable.wait(Seconds(seconds));
  PyEval_RestoreThread(state);
  return woken;
}

/// Takes over the result of a Python C call, or throws its error.
inline py::object owned(PyObject* result) {
  if (result == nullptr) throw py::error_already_set();
  return py::reinterpret_steal<py::object>(result);
}

inline std::string_view bytes_in(PyObject* bytes) {
  return {PyBytes_AS_STRING(bytes), static_cast<std::size_t>(PyBytes_GET_SIZE(bytes))};
}

/// For messages, which must become text even if they are not UTF-8.
inline py::object lossy_text(std::string_view text) {
  return owned(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace"));
}

}  // namespace fanhub::bindings
