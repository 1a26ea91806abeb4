#pragma once

#include <memory>

#include "bindings/bindings.hpp"
#include "runtime/settings.hpp"
#include "table/arrow.hpp"

namespace fanhub::bindings {

// Arrow's PyCapsule interface fixes these.
constexpr const char* schema_name = "arrow_schema";
constexpr const char* array_name = "arrow_array";

void register_arrays(py::module_& module);
void register_collectors(py::module_& module);
void register_recording(py::module_& module);
void register_survey(py::module_& module);
void register_archive(py::module_& module);

/// Takes over the cells of anything with `__arrow_c_array__`.
table::OwnedCells import_cells(py::handle array);

/// Does work that touches nothing of Python's, while other threads run.
template <class Work>
auto without_gil(Work work) {
  const py::gil_scoped_release released;
  return work();
}

}  // namespace fanhub::bindings
