#include "bindings/options.hpp"
#include "runtime/handle.hpp"

namespace fanhub::bindings {
namespace {

using ServerHandle = Handle<Server>;

py::object take_auth_request(AuthRequests& auth_requests) {
  const auto auth_request = auth_requests.take();
  if (!auth_request) return py::none();
  py::list headers;
  for (const auto& [name, value] : auth_request->headers) {
    headers.append(py::make_tuple(lossy_text(name), lossy_text(value)));
  }
  return py::make_tuple(auth_request->id, lossy_text(auth_request->target), headers,
                        auth_request->client, auth_request->relayed);
}

void configure(const ServerHandle& handle, const py::kwargs& options) {
  ServerConfig config;
  const auto read = reader_of(options);
  read(config.is_public, "is_public");
  read(config.on_loopback, "on_loopback");
  read(config.auth_requests, "auth_requests");
  read(config.query_requests, "query_requests");
  read(config.certificate, "certificate");
  read(config.compress, "compress");
  read(config.max_connections, "max_connections");
  read(config.limits, "limits");
  read(config.shared_metrics, "shared_metrics");
  read(config.worker, "worker");
  using Files = std::vector<std::tuple<std::string, std::string, std::string>>;
  for (auto& [path, type, body] : options["files"].cast<Files>()) {
    config.files[path] = {.content_type = std::move(type), .body = std::move(body)};
  }
  handle.ask([config = std::move(config)](Server& server) mutable {
    server.configure(std::move(config));
  });
}

FuturePtr listen(const ServerHandle& handle, int descriptor) {
  return handle.ask([socket = Descriptor(descriptor)](Server& server) mutable {
    server.listen(std::move(socket));
  });
}

void relay(const ServerHandle& handle, int descriptor, std::shared_ptr<RelayedRequest> request) {
  handle.ask([socket = Descriptor(descriptor), request = std::move(request)](
                 Server& server) mutable { server.relay(std::move(socket), request); });
}

std::shared_ptr<RelayedRequest> make_relayed(std::int64_t number,
                                             std::optional<SubscriptionSpec> events,
                                             std::optional<double> lifetime) {
  return std::make_shared<RelayedRequest>(
      number, std::move(events), lifetime.transform([](double left) { return Seconds(left); }));
}

/// What the socket is for, its subprotocol, and the seconds that it may live.
py::object take_upgrade(RelayedRequest& request) {
  Upgrade upgrade = request.take_upgrade();
  const py::object subprotocol =
      upgrade.headers.empty() ? py::none() : lossy_text(upgrade.headers.front().second);
  return py::make_tuple(std::move(upgrade.purpose), subprotocol,
                        upgrade.lifetime.transform([](Seconds left) { return left.count(); }));
}

void admit(const ServerHandle& handle, std::int64_t auth_request, const SubscriptionSpec* allowed,
           std::optional<double> lifetime) {
  std::optional<Grant> grant;
  if (allowed != nullptr) {
    grant.emplace().topics = allowed->feed_key.topics;
    if (lifetime) grant->lifetime = Seconds(*lifetime);
  }
  handle.ask([auth_request, grant = std::move(grant)](Server& server) {
    server.pending_auth()->answer(auth_request, grant);
  });
}

py::object take_query_request(QueryRequests& requests) {
  auto request = requests.take();
  if (!request) return py::none();
  py::list parameters;
  for (const auto& [name, value] : request->parameters)
    parameters.append(py::make_tuple(lossy_text(name), lossy_text(value)));
  return py::make_tuple(request->id, request->path, std::move(request->spec), request->is_confined,
                        parameters, lossy_text(request->accept), request->abandoned);
}

void answer_query(const ServerHandle& handle, std::int64_t id, unsigned status, Headers headers,
                  std::string body) {
  QueryAnswer answer{.status = status, .headers = std::move(headers), .body = std::move(body)};
  handle.ask([id, held = std::make_shared<QueryAnswer>(std::move(answer))](Server& server) {
    server.pending_queries().answer(id, std::move(*held));
  });
}

ServerHandle open_server(Runtime& runtime) {
  ServerHandle handle(runtime);
  handle.open([](Engine& engine, const Promise& /*unused*/) { return engine.open_server(); });
  return handle;
}

}  // namespace

void register_server(py::module_& module) {
  py::class_<Limits>(module, "Limits").def(py::init<std::size_t, double>());
  py::class_<ClientPolicy>(module, "ClientPolicy")
      .def(py::init([](const SubscriptionSpec& allowed, const Limits& limits) {
        return ClientPolicy{.allowed = allowed.feed_key.topics, .limits = limits};
      }));
  py::class_<Certificate>(module, "Certificate")
      .def(py::init<std::string, std::string, std::string>());
  py::class_<SharedMetrics>(module, "SharedMetrics").def(py::init<std::size_t>());
  py::class_<AuthRequests, Signal, std::shared_ptr<AuthRequests>>(module, "AuthRequests")
      .def(py::init(&make_fork_safe<AuthRequests>))
      .def("take", &take_auth_request);
  py::class_<QueryRequests, Signal, std::shared_ptr<QueryRequests>>(module, "QueryRequests")
      .def(py::init(&make_fork_safe<QueryRequests>))
      .def("take", &take_query_request);
  py::class_<RelayedRequest, std::shared_ptr<RelayedRequest>>(module, "RelayedRequest")
      .def(py::init(&make_relayed))
      .def("take_upgrade", &take_upgrade)
      .def("end_reservation", &RelayedRequest::end_reservation);
  module.def("limit_unsent", &limit_unsent);
  py::class_<ServerHandle>(module, "Server")
      .def(py::init(&open_server))
      .def("configure", &configure)
      .def("relay", &relay)
      .def("listen", &listen)
      .def("admit", &admit)
      .def("answer", &answer_query)
      .def("close",
           [](const ServerHandle& self) { return self.begin(std::mem_fn(&Engine::close_server)); });
}

}  // namespace fanhub::bindings
