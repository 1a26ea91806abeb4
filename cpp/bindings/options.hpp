#pragma once

#include <pybind11/stl.h>

#include "bindings/bindings.hpp"

namespace fanhub::bindings {

/// Returns `read(value, name)`, which sets the value from the keyword argument of that name.
inline auto reader_of(const py::kwargs& options) {
  return [&options]<class Value>(Value& value, const char* name) {
    value = options[name].cast<Value>();
  };
}

}  // namespace fanhub::bindings
