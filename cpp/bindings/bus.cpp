#include "bindings/bindings.hpp"

namespace fanhub::bindings {

void register_bus(py::module_ module) { module.doc() = "bus"; }

}  // namespace fanhub::bindings
