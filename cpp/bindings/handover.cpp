#include <pybind11/stl.h>

#include "bindings/values.hpp"
#include "runtime/runtime.hpp"

namespace fanhub::bindings {
namespace {

using web::Controls;

/// Python's end of a socket that it has handed to the core.
class Link {
 public:
  explicit Link(std::shared_ptr<Runtime> runtime) : runtime_(std::move(runtime)) {}

  [[nodiscard]] std::shared_ptr<web::Conversation> news() const { return conversation_; }

  /// A str or bytes for a message, a Gap, (code, reason) at the end, or None.
  py::object take() {
    bool wants_room = false;
    const auto news = conversation_->take(wants_room);
    if (wants_room) control(&Controls::read_on);
    if (!news) return py::none();
    if (const auto* const message = std::get_if<web::Message>(&*news)) {
      return message->binary ? py::bytes(message->bytes) : lossy_text(message->bytes);
    }
    if (const auto* const gap = std::get_if<Gap>(&*news)) return py::cast(*gap);
    const auto& goodbye = std::get<web::Goodbye>(*news);
    return py::make_tuple(goodbye.code, lossy_text(goodbye.reason));
  }

  Runtime::Answer send(std::string bytes, bool binary) {
    return runtime_->control(
        conversation_, [message = web::Message{.bytes = std::move(bytes), .binary = binary}](
                           Controls& socket, const Promise& sent) { socket.send(message, sent); });
  }

  void close(std::uint16_t code, std::string reason) {
    control([goodbye = web::Goodbye{.code = code, .reason = std::move(reason)}](Controls& socket) {
      socket.close(goodbye);
    });
  }

  void control(std::function<void(Controls&)> action) {
    runtime_->control(conversation_, [action = std::move(action)](
                                         Controls& socket, const Promise&) { action(socket); });
  }

 private:
  std::shared_ptr<Runtime> runtime_;
  std::shared_ptr<web::Conversation> conversation_ = make_fork_safe<web::Conversation>();
};

Runtime::Answer adopt(Runtime& runtime, std::int64_t server, int descriptor,
                      decltype(web::Upgrade::purpose) purpose, const py::kwargs& options) {
  web::Upgrade upgrade;
  upgrade.purpose = std::move(purpose);
  upgrade.key = options["key"].cast<std::string>();
  upgrade.version = options["version"].cast<std::string>();
  upgrade.headers = options["headers"].cast<decltype(upgrade.headers)>();
  upgrade.tell_gaps = options["tell_gaps"].cast<bool>();
  if (const auto seconds = options["lifetime"].cast<std::optional<double>>()) {
    upgrade.lifetime = Seconds(*seconds);
  }
  if (const auto* const link = options["link"].cast<const Link*>()) {
    upgrade.conversation = link->news();
    upgrade.max_message_bytes = options["max_message_bytes"].cast<std::size_t>();
  }
  return runtime.adopt(server, Descriptor(descriptor), std::move(upgrade));
}

}  // namespace

void register_handover(py::module_& module) {
  const py::class_<web::Conversation, Signal, std::shared_ptr<web::Conversation>> news(module,
                                                                                       "News");
  py::class_<Link>(module, "Link")
      .def(py::init<std::shared_ptr<Runtime>>())
      .def_property_readonly("news", &Link::news)
      .def("take", &Link::take)
      .def("send", &Link::send)
      .def("close", &Link::close)
      .def("leave", [](Link& link) { link.control(&Controls::leave); })
      .def("pass_gap", [](Link& link) { link.control(&Controls::pass_gap); });
  module.def("adopt", &adopt);
}

}  // namespace fanhub::bindings
