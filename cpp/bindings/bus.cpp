#include "bus/bus.hpp"

#include <pybind11/stl.h>

#include <tuple>

#include "bindings/bindings.hpp"
#include "bindings/options.hpp"

namespace fanhub::bindings {
namespace {

using bus::Bus;
using bus::PendingReply;

bus::Settings make_bus_settings(const py::kwargs& options) {
  bus::Settings settings;
  const auto read = reader_of(options);
  read(settings.hosts, "hosts");
  read(settings.name, "name");
  read(settings.root, "root");
  read(settings.digest, "digest");
  for (const py::handle grant : options["acl"]) {
    auto [scheme, id, permissions] = grant.cast<std::tuple<std::string, std::string, int>>();
    settings.acl.push_back({std::move(scheme), std::move(id), permissions});
  }
  settings.session_timeout = Seconds(options["session_timeout"].cast<double>());
  read(settings.max_listeners, "max_listeners");
  read(settings.flag_prefix, "flag_prefix");
  read(settings.flag_suffix, "flag_suffix");
  read(settings.trust_flag, "trust_flag");
  return settings;
}

/// As `ending.result()`, but a reply is bytes.
py::object result_of(const PendingReply& pending) {
  const Future::Value& value = pending.ending->result();
  if (const auto* reply = std::get_if<std::string>(&value)) return py::bytes(*reply);
  return py::cast(value);
}

}  // namespace

// NOLINTNEXTLINE(performance-unnecessary-value-param): every submodule is passed so
void register_bus(py::module_ module) {
  py::class_<bus::Settings>(module, "Settings")
      .def(py::init(&make_bus_settings))
      .def_readonly("name", &bus::Settings::name)
      .def_readonly("root", &bus::Settings::root);
  py::class_<PendingReply>(module, "PendingReply")
      .def_readonly("armed", &PendingReply::armed)
      .def_readonly("ending", &PendingReply::ending)
      .def("result", &result_of);
  py::class_<Bus>(module, "Bus")
      .def(py::init<bus::Settings, std::optional<redis::Address>, std::shared_ptr<Log>>())
      .def("open", &Bus::open)
      .def("listen", [](Bus& self, std::string id,
                        double timeout) { return self.listen(std::move(id), Seconds(timeout)); })
      .def("cancel", &Bus::cancel)
      .def("publish", &Bus::publish)
      .def("stats", &Bus::stats)
      .def("close", &Bus::close);
}

}  // namespace fanhub::bindings
