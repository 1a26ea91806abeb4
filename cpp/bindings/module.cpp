#include "bindings/bindings.hpp"

PYBIND11_MODULE(_core, module) {
  using namespace fanhub::bindings;
  module.doc() = "fanhub's native core. Private: use the fanhub package.";
  module.attr("__version__") = FANHUB_VERSION;
  register_errors();
  register_signals(module);
  register_event(module);
  register_mailbox(module);
  register_redis(module.def_submodule("redis"));
  register_layout(module);
  register_settings(module);
  register_publisher(module);
  register_queue(module);
  register_queue_base(module);
  register_runtime(module);
  register_worker(module);
  register_server(module);
  register_handover(module);
  register_tables(module.def_submodule("tables"));
  register_bus(module.def_submodule("bus"));
}
