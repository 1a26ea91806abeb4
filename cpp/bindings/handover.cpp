#include <pybind11/stl.h>

#include "bindings/values.hpp"
#include "runtime/handle.hpp"

namespace fanhub::bindings {
namespace {

/// Python's end of a socket that it has handed to the core.
class AdoptedSocket {
 public:
  explicit AdoptedSocket(std::shared_ptr<Runtime> runtime) : runtime_(std::move(runtime)) {}

  [[nodiscard]] std::shared_ptr<AppChannel> channel() const { return app_channel_; }

  /// A str or bytes for a message, a Gap, (code, reason) at the end, or None.
  py::object take() {
    bool wants_room = false;
    const auto item = app_channel_->take(wants_room);
    if (wants_room) control(&AppControls::read_on);
    if (!item) return py::none();
    if (const auto* const message = std::get_if<Message>(&*item)) {
      return message->binary ? py::bytes(message->bytes) : lossy_text(message->bytes);
    }
    if (const auto* const gap = std::get_if<Gap>(&*item)) return py::cast(*gap);
    const auto& close_frame = std::get<CloseFrame>(*item);
    return py::make_tuple(close_frame.code, lossy_text(close_frame.reason));
  }

  FuturePtr send(std::string bytes, bool binary) {
    return act([message = Message{.bytes = std::move(bytes), .binary = binary}](
                   AppControls& socket, const Promise& sent) { socket.send(message, sent); });
  }

  void close(std::uint16_t code, std::string reason) {
    control([close_frame = CloseFrame{.code = code, .reason = std::move(reason)}](
                AppControls& socket) { socket.close(close_frame); });
  }

  void control(std::function<void(AppControls&)> action) {
    act([action = std::move(action)](AppControls& socket, const Promise&) { action(socket); });
  }

 private:
  /// If the socket has gone, the answer is an error.
  FuturePtr act(std::function<void(AppControls&, const Promise&)> action) {
    return runtime_->begin([channel = app_channel_, action = std::move(action)](
                               Engine& /*engine*/, const Promise& promise) {
      if (AppControls* const socket = channel->controls)
        socket->contain([&] { action(*socket, promise); });
    });
  }

  std::shared_ptr<Runtime> runtime_;
  std::shared_ptr<AppChannel> app_channel_ = make_fork_safe<AppChannel>();
};

FuturePtr adopt(const Handle<Server>& handle, int descriptor, decltype(Upgrade::purpose) purpose,
                const py::kwargs& options) {
  Upgrade upgrade;
  upgrade.purpose = std::move(purpose);
  upgrade.key = options["key"].cast<std::string>();
  upgrade.version = options["version"].cast<std::string>();
  upgrade.headers = options["headers"].cast<decltype(upgrade.headers)>();
  upgrade.tell_gaps = options["tell_gaps"].cast<bool>();
  if (const auto seconds = options["lifetime"].cast<std::optional<double>>()) {
    upgrade.lifetime = Seconds(*seconds);
  }
  if (const auto* const adopted_socket = options["adopted_socket"].cast<const AdoptedSocket*>()) {
    upgrade.app_channel = adopted_socket->channel();
    upgrade.max_message_bytes = options["max_message_bytes"].cast<std::size_t>();
  }
  return handle.ask(
      [socket = Descriptor(descriptor), upgrade = std::move(upgrade)](Server& server) mutable {
        server.adopt(std::move(socket), std::move(upgrade));
      });
}

void register_proxied_session(py::module_& module) {
  using Session = Handle<ProxiedSession>;
  const auto open = [](const Session& self, const ClientPolicy& policy) {
    return self.open([policy](Engine& engine, const Promise& promise) {
      auto session = engine.open_session(policy);
      promise->succeed();
      return session;
    });
  };
  const auto receive = [](const Session& self, std::string bytes) {
    return self.ask([message = Message{.bytes = std::move(bytes)}](ProxiedSession& session) {
      session.receive(message);
    });
  };
  const auto pull = [](Engine& /*engine*/, const auto& session, const Promise& promise) {
    session->pull(promise);
  };
  const auto close = [](Engine& engine, const auto& session, const Promise& /*unused*/) {
    engine.close_session(session);
  };
  py::class_<Session>(module, "ProxiedSession")
      .def(py::init<Runtime&>())
      .def("open", open)
      .def("receive", receive)
      .def("pull", [pull](const Session& self) { return self.begin(pull); })
      .def("close", [close](const Session& self) { self.begin(close); });
}

}  // namespace

void register_handover(py::module_& module) {
  const py::class_<AppChannel, Signal, std::shared_ptr<AppChannel>> channel(module, "AppChannel");
  py::class_<AdoptedSocket>(module, "AdoptedSocket")
      .def(py::init<std::shared_ptr<Runtime>>())
      .def_property_readonly("channel", &AdoptedSocket::channel)
      .def("take", &AdoptedSocket::take)
      .def("send", &AdoptedSocket::send)
      .def("close", &AdoptedSocket::close)
      .def("leave",
           [](AdoptedSocket& adopted_socket) { adopted_socket.control(&AppControls::leave); })
      .def("pass_gap",
           [](AdoptedSocket& adopted_socket) { adopted_socket.control(&AppControls::pass_gap); });
  module.def("adopt", &adopt);
  register_proxied_session(module);
}

}  // namespace fanhub::bindings
