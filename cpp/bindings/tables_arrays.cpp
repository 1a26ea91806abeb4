#include <pybind11/stl.h>

#include "bindings/tables.hpp"
#include "table/arrow.hpp"
#include "table/table_text.hpp"

namespace fanhub::bindings {
namespace {

using namespace table;

template <class Exported>
py::capsule capsule_of(const Exported& exported, const char* name) {
  return {std::make_unique<Exported>(exported).release(), name, [](void* pointer) {
            const std::unique_ptr<Exported> held(static_cast<Exported*>(pointer));
            // A consumer that has taken it over has left this null.
            if (held->release != nullptr) held->release(held.get());
          }};
}

py::tuple export_capsules(const std::shared_ptr<Array>& array, py::handle /*requested_schema*/) {
  return py::make_tuple(capsule_of(export_type(array->type), schema_name),
                        capsule_of(export_array(array), array_name));
}

template <auto write>
py::bytes text_of(const Table& table, const std::vector<std::string>& names,
                  std::size_t most_bytes) {
  return {without_gil([&] { return write(table, names, most_bytes); }).view()};
}

template <class Content>
Content& content_of(py::handle capsule, const char* name) {
  void* const pointer = PyCapsule_GetPointer(capsule.ptr(), name);
  if (pointer == nullptr) throw py::error_already_set();
  return *static_cast<Content*>(pointer);
}

}  // namespace

OwnedCells import_cells(py::handle array) {
  const py::tuple capsules = array.attr("__arrow_c_array__")();
  return {content_of<ArrowSchema>(capsules[0], schema_name),
          content_of<ArrowArray>(capsules[1], array_name)};
}

void register_arrays(py::module_& module) {
  py::class_<Array, std::shared_ptr<Array>>(module, "Array")
      .def_property_readonly("name", [](const Array& self) { return py::bytes(self.name); })
      .def_readonly("wide", &Array::wide)
      .def_property_readonly("steps",
                             [](const Array& self) {
                               py::list steps;
                               for (const std::string& step : self.provenance.steps)
                                 steps.append(py::bytes(step));
                               return steps;
                             })
      .def_property_readonly("beside", [](const Array& self) { return self.provenance.beside; })
      .def_property_readonly("has_json", [](const Array& self) { return self.provenance.has_json; })
      .def_property_readonly("has_integers",
                             [](const Array& self) { return self.provenance.has_integers; })
      .def("__arrow_c_array__", &export_capsules, py::arg("requested_schema") = py::none());
  py::class_<Table>(module, "Table")
      .def("json", &text_of<json_of_rows>)
      .def("csv", &text_of<csv_of_rows>)
      .def_readonly("rows", &Table::rows)
      .def_readonly("position", &Table::position)
      .def_readonly("own", &Table::own)
      .def_readonly("from_payloads", &Table::from_payloads)
      .def_readonly("fields", &Table::fields)
      .def_property_readonly("warnings", [](const Table& self) {
        py::list warnings;
        for (const std::string& text : self.warnings) warnings.append(lossy_text(text));
        return warnings;
      });
}

}  // namespace fanhub::bindings
