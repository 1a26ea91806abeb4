#include <array>
#include <system_error>

#include "bindings/bindings.hpp"

namespace fanhub::bindings {
namespace {

// In the order of Fault.
constexpr std::array class_names{
    "InvalidValueError", "InvalidTypeError", "MissingFieldError", "ConnectError",
    "AccessError",       "RedisError",       "ListenError",       "ClosedError",
    "ForkError",         "TimedOutError",    "BusError",          "UnknownOutcomeError",
};

// Never released, since errors may be raised while the interpreter exits.
std::array<PyObject*, class_names.size()> classes;

void translate(const std::exception_ptr& thrown) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    PyErr_SetObject(classes.at(static_cast<std::size_t>(error.fault())),
                    lossy_text(error.what()).ptr());
  } catch (const std::system_error& error) {
    PyErr_SetObject(PyExc_OSError, py::make_tuple(error.code().value(), error.what()).ptr());
  }
}

}  // namespace

void register_errors() {
  const py::module_ errors = py::module_::import("fanhub._errors");
  for (std::size_t i = 0; i < classes.size(); ++i) {
    classes.at(i) = py::object(errors.attr(class_names.at(i))).release().ptr();
  }
  // NOLINTNEXTLINE(performance-unnecessary-value-param): pybind11 fixes the signature
  py::register_local_exception_translator([](std::exception_ptr thrown) { translate(thrown); });
}

void set_python_error() noexcept {
  try {
    translate(std::current_exception());
  } catch (py::error_already_set& error) {
    error.restore();
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_RuntimeError, error.what());
  }
}

}  // namespace fanhub::bindings
