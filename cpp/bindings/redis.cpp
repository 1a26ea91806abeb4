#include <pybind11/stl.h>

#include "bindings/bindings.hpp"
#include "redis/address.hpp"

namespace fanhub::bindings {
namespace {

using Text = std::optional<std::string>;

redis::Address make_address(std::string host, std::uint16_t port, std::string path, Text username,
                            Text password, int database, double timeout) {
  return {.host = std::move(host),
          .port = port,
          .path = std::move(path),
          .username = std::move(username),
          .password = std::move(password),
          .database = database,
          .timeout = std::chrono::duration<double>(timeout)};
}

}  // namespace

void register_redis(py::module_ module) {
  py::class_<redis::Address>(module, "Address")
      .def(py::init(&make_address), py::kw_only(), py::arg("host"), py::arg("port"),
           py::arg("path"), py::arg("username"), py::arg("password"), py::arg("database"),
           py::arg("timeout"))
      .def_property_readonly("name", &redis::Address::name);
}

}  // namespace fanhub::bindings
