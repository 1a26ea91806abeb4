#include <pybind11/stl.h>

#include "bindings/bindings.hpp"
#include "redis/address.hpp"
#include "redis/credential_requests.hpp"

namespace fanhub::bindings {
namespace {

using namespace pybind11::literals;
using redis::Address;
using redis::CredentialRequest;
using redis::CredentialRequests;
using redis::Credentials;
using redis::Node;
using redis::Sentinel;
using redis::Tls;

Address make_address(std::vector<Node> nodes, Credentials credentials, int database, double timeout,
                     std::optional<Tls> tls, std::optional<Sentinel> sentinel) {
  return {.nodes = std::move(nodes),
          .credentials = std::move(credentials),
          .database = database,
          .timeout = std::chrono::duration<double>(timeout),
          .tls = std::move(tls),
          .sentinel = std::move(sentinel)};
}

}  // namespace

// NOLINTNEXTLINE(performance-unnecessary-value-param): every submodule is passed so
void register_redis(py::module_ module) {
  py::class_<Node>(module, "Node")
      .def(py::init<std::string, std::uint16_t, std::string>(), "host"_a, "port"_a, "path"_a);
  py::class_<Credentials>(module, "Credentials")
      .def(py::init<std::optional<std::string>, std::optional<std::string>>(), "username"_a,
           "password"_a);
  py::class_<CredentialRequest, std::shared_ptr<CredentialRequest>>(module, "CredentialRequest")
      .def("answer", [](CredentialRequest& self, const Credentials& given) { self.answer(given); })
      .def("refuse", [](CredentialRequest& self, const std::string& why) { self.answer(why); });
  py::class_<CredentialRequests, Signal, std::shared_ptr<CredentialRequests>>(module,
                                                                              "CredentialRequests")
      .def(py::init(&make_fork_safe<CredentialRequests>))
      .def("take", &CredentialRequests::take)
      .def("close", &CredentialRequests::close);
  py::class_<Tls>(module, "Tls")
      .def(py::init<bool, bool, std::string, std::string, std::string, std::string, std::string,
                    std::string, std::string>(),
           py::kw_only(), "check_chain"_a, "check_name"_a, "server_name"_a, "ca_file"_a,
           "ca_folder"_a, "ca_text"_a, "certificate_file"_a, "key_file"_a, "key_password"_a);
  py::class_<Sentinel>(module, "Sentinel")
      .def(py::init<std::string, Credentials>(), "service"_a, "credentials"_a);
  py::class_<Address>(module, "Address")
      .def(py::init(&make_address), py::kw_only(), "nodes"_a, "credentials"_a, "database"_a,
           "timeout"_a, "tls"_a, "sentinel"_a)
      .def("asking",
           [](Address self, std::shared_ptr<CredentialRequests> requests) {
             self.credential_requests = std::move(requests);
             return self;
           })
      .def_readonly("database", &Address::database)
      .def_property_readonly("name", &Address::name);
}

}  // namespace fanhub::bindings
