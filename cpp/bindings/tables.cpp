#include "bindings/bindings.hpp"

namespace fanhub::bindings {

void register_tables(py::module_ module) { module.doc() = "tables"; }

}  // namespace fanhub::bindings
