#include "runtime/runtime.hpp"

#include <pybind11/stl.h>

#include "bindings/bindings.hpp"

namespace fanhub::bindings {

void register_runtime(py::module_& module) {
  py::class_<Runtime, std::shared_ptr<Runtime>>(module, "Runtime")
      .def(py::init<Settings, std::shared_ptr<Log>>())
      .def("open", &Runtime::open)
      .def("start", &Runtime::start)
      .def("seal", &Runtime::seal)
      .def("close", &Runtime::close)
      .def("subscribe", &Runtime::subscribe)
      .def("unsubscribe", py::overload_cast<const std::shared_ptr<Mailbox>&>(&Runtime::unsubscribe))
      .def("unsubscribe_name", py::overload_cast<std::string>(&Runtime::unsubscribe))
      .def("position", &Runtime::position)
      .def("check_origin", &Runtime::check_origin)
      .def("sync", &Runtime::sync)
      .def("stats", &Runtime::stats)
      .def("listen",
           [](Runtime& self, std::int64_t id, std::string ip, std::uint16_t port, bool is_public,
              decltype(Listening::files) files) {
             return self.listen(id, {.ip = std::move(ip),
                                     .port = port,
                                     .is_public = is_public,
                                     .files = std::move(files)});
           })
      .def("close_server", &Runtime::close_server)
      .def_property_readonly("stopped", &Runtime::stopped)
      .def_property_readonly("inbox", &Runtime::inbox);
}

}  // namespace fanhub::bindings
