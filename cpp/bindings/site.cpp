#include "bindings/options.hpp"
#include "runtime/runtime.hpp"

namespace fanhub::bindings {
namespace {

py::object take_petition(web::Petitions& petitions) {
  const auto petition = petitions.take();
  if (!petition) return py::none();
  py::list headers;
  for (const auto& [name, value] : petition->headers) {
    headers.append(py::make_tuple(lossy_text(name), lossy_text(value)));
  }
  return py::make_tuple(petition->id, lossy_text(petition->target), headers, petition->client);
}

Runtime::Answer listen(Runtime& runtime, std::int64_t server, int descriptor,
                       const py::kwargs& options) {
  web::Site site;
  const auto read = reader_of(options);
  read(site.is_public, "is_public");
  read(site.on_loopback, "on_loopback");
  read(site.petitions, "petitions");
  read(site.certificate, "certificate");
  read(site.compress, "compress");
  read(site.max_connections, "max_connections");
  read(site.limits, "limits");
  read(site.board, "board");
  read(site.worker, "worker");
  using Files = std::vector<std::tuple<std::string, std::string, std::string>>;
  for (auto& [path, type, body] : options["files"].cast<Files>()) {
    site.files[path] = {.content_type = std::move(type), .body = std::move(body)};
  }
  return runtime.listen(server, Descriptor(descriptor), std::move(site));
}

void admit(Runtime& runtime, std::int64_t server, std::int64_t petition,
           const Subscription* allowed, std::optional<double> lifetime) {
  std::optional<web::Grant> grant;
  if (allowed != nullptr) {
    grant.emplace().topics = allowed->interest.topics;
    if (lifetime) grant->lifetime = Seconds(*lifetime);
  }
  runtime.admit(server, petition, std::move(grant));
}

}  // namespace

void register_site(py::module_& module) {
  py::class_<web::Limits>(module, "Limits").def(py::init<std::size_t, double>());
  py::class_<web::Terms>(module, "Terms")
      .def(py::init([](const Subscription& allowed, const web::Limits& limits) {
        return web::Terms{.allowed = allowed.interest.topics, .limits = limits};
      }));
  py::class_<web::Certificate>(module, "Certificate")
      .def(py::init<std::string, std::string, std::string>());
  py::class_<web::Board>(module, "Board").def(py::init<std::size_t>());
  py::class_<web::Petitions, Signal, std::shared_ptr<web::Petitions>>(module, "Petitions")
      .def(py::init(&make_fork_safe<web::Petitions>))
      .def("take", &take_petition);
  module.def("listen", &listen);
  module.def("admit", &admit);
}

}  // namespace fanhub::bindings
