#include "server/ws/websocket_connection.hpp"

#include <poll.h>

#include <array>
#include <boost/beast/http/empty_body.hpp>
#include <boost/beast/websocket/stream.hpp>

#include "base/text.hpp"
#include "protocol/protocol_session.hpp"
#include "server/streaming_connection.hpp"
#include "server/ws/frames.hpp"
#include "server/ws/outbox_stream.hpp"
#include "sync/turns.hpp"

namespace fanhub {
namespace {

namespace http = boost::beast::http;
namespace websocket = boost::beast::websocket;

// A longer request takes so long to parse that it waits for its turn.
constexpr std::size_t max_prompt_request_bytes = 512;

// A socket that speaks more often than this keeps its FrameReader.
constexpr std::uint8_t most_resumes_a_tick = 4;

constexpr std::string_view window = "server_max_window_bits=";

/// The server's window in the offer that Beast takes, which is the first, if it names one.
std::optional<std::string> offered_window(std::string_view offers) {
  for (const auto& [name, parameters] : http::ext_list(offers)) {
    if (!same_letters(name, "permessage-deflate")) continue;
    for (const auto& [parameter, value] : parameters) {
      if (same_letters(parameter, window.substr(0, window.size() - 1))) return std::string(value);
    }
    break;
  }
  return std::nullopt;
}

/// RFC 7692 wants a window that the client names to be named back, and no larger. Beast omits 15,
/// and answers 8 with 9. Any window is true of us, since only the largest gets compressed frames.
void confirm_window(std::string_view offers, websocket::response_type& response) {
  std::string agreed = response[http::field::sec_websocket_extensions];
  const auto bits = offered_window(offers);
  if (agreed.empty() || !bits) return;
  if (const std::size_t at = agreed.find(window); at != std::string::npos) {
    agreed.erase(at - 2, agreed.find(';', at) - (at - 2));
  }
  response.set(http::field::sec_websocket_extensions, agreed + "; " + std::string(window) + *bits);
}

/// Records are compressed once, with the full window. A client that has asked for a smaller one is
/// sent them as they are, which the extension allows.
bool takes_shared_compression(const websocket::response_type& response) {
  const std::string_view agreed = response[http::field::sec_websocket_extensions];
  const std::size_t at = agreed.find(window);
  return !agreed.empty() &&
         (at == std::string_view::npos || agreed.substr(at + window.size()).starts_with("15"));
}

bool has_urgent_data(Socket& socket) {
  pollfd question{.fd = socket.native_handle(), .events = POLLPRI, .revents = 0};
  return ::poll(&question, 1, 0) > 0 && (question.revents & POLLPRI) != 0;
}

http::request<http::empty_body> handshake_request(std::string_view key, std::string_view version) {
  http::request<http::empty_body> request(http::verb::get, "/", 11);
  request.set(http::field::host, "fanhub");
  request.set(http::field::connection, "upgrade");
  request.set(http::field::upgrade, "websocket");
  if (!key.empty()) request.set(http::field::sec_websocket_key, key);
  request.set(http::field::sec_websocket_version, version);
  return request;
}

/// Beast's state for one socket, which takes about 3 KiB.
struct FrameReader {
  FrameReader(Outbox& outbox, std::function<bool()> try_idle)
      : stream(outbox, std::move(try_idle)) {}

  websocket::stream<OutboxStream> stream;
  std::array<char, 512> input{};
  /// What has been read of a message that is passed on.
  std::string message;
};

/// One WebSocket. Beast answers the handshake and reads; everything is written through the outbox.
/// Between messages the socket is *idle*, and has no FrameReader.
/// The hub calls it in the middle of a batch, so only its own handlers may unsubscribe it.
class WebSocketConnection final : public StreamingConnection,
                                  public AppControls,
                                  public ProtocolSession::Host {
 public:
  WebSocketConnection(ClientSocket socket, const Upgrade& upgrade, Hub& hub, Peers& peers)
      : StreamingConnection(std::move(socket), hub, peers, true),
        max_message_bytes_(upgrade.max_message_bytes),
        app_channel_(upgrade.app_channel),
        tell_gaps_(upgrade.tell_gaps && app_channel_) {
    if (app_channel_) app_channel_->controls = this;
  }

  // Operations that were still pending when the I/O thread ended are dropped, not completed.
  ~WebSocketConnection() override { end_app_channel(); }

  void accept(Upgrade& upgrade, Hub& hub, const Health& health) {
    if (std::holds_alternative<ClientPolicy>(upgrade.purpose))
      max_message_bytes_ = Limits::message_bytes_for(hub.settings().streams);
    websocket::stream<OutboxStream>& stream = make_reader();
    auto request = handshake_request(upgrade.key, upgrade.version);
    if (!upgrade.extensions.empty()) {
      request.set(http::field::sec_websocket_extensions, upgrade.extensions);
      websocket::permessage_deflate deflate;
      deflate.server_enable = deflate.server_no_context_takeover = true;
      stream.set_option(deflate);
    }
    // Beast calls this once, before async_accept returns and before the answer is written.
    stream.set_option(websocket::stream_base::decorator([&](websocket::response_type& response) {
      response.set(http::field::server, "fanhub");
      for (const auto& [name, value] : upgrade.headers) response.insert(name, value);
      if (response.result() == http::status::switching_protocols) {
        confirm_window(upgrade.extensions, response);
        inflates_ = response.count(http::field::sec_websocket_extensions) > 0;
        begin(upgrade, hub, health, takes_shared_compression(response));
      }
    }));
    shake_hands(request);
    limit_life(upgrade.lifetime);
  }

  // Peer

  void shut_down() override {
    set_close_frame(CloseFrame::shutdown());
    outbox().stop_pacing();
  }

  void hurry() override {
    send_close();
    outbox().remove_unsent_limit();
  }

  void abort() override {
    outbox().abort();
    // The read fails, and that finishes the session.
    if (accepted_) read_on();
  }

  void fail(const std::exception& error) override {
    StreamingConnection::fail(error);
    // The operation that would have finished the session may be the one that threw.
    asio::post(executor(), [this, alive = shared_from_this()] { finish(); });
  }

  // ProtocolSession::Host

  void send_replies(std::span<const std::string> messages) override {
    if (ending()) return;
    Bytes frames;
    for (const std::string& message : messages) write_frame(frames, Opcode::text, message);
    outbox().send_message(frames.view());
  }

  bool backed_up() override { return ending() || outbox().has_messages(); }

  // AppControls

  void send(const Message& message, const Promise& promise) override {
    if (ending()) return;
    sends_.push_back(promise);
    Bytes frame;
    write_frame(frame, message.binary ? Opcode::binary : Opcode::text, message.bytes);
    outbox().send_message(frame.view());
  }

  /// The close frame goes ahead of any records that still wait.
  void close(const CloseFrame& close_frame) override {
    set_close_frame(close_frame);
    subscriptions().clear();
    send_close();
    asio::post(executor(), [this, alive = shared_from_this()] { leave(); });
  }

  void leave() override { stop(); }

  void read_on() override {
    if (std::exchange(reading_, true)) return;
    if (!reader_) {
      await_input();
      return;
    }
    reader_->stream.async_read_some(
        asio::buffer(reader_->input),
        [this, alive = shared_from_this()](const ErrorCode& end, std::size_t size) {
          if (end) {
            finish();
          } else {
            contain([&] { on_read({reader_->input.data(), size}); });
          }
        });
  }

  void pass_gap() override {
    if (std::exchange(gap_told_, false)) subscriptions().all().front()->backlog().take_gap();
    outbox().flush();
  }

 private:
  [[nodiscard]] bool ending() { return outbox().closed() || close_frame_; }
  [[nodiscard]] Executor executor() { return outbox().socket().get_executor(); }

  websocket::stream<OutboxStream>& make_reader() {
    reader_ = std::make_unique<FrameReader>(outbox(), [this] { return try_idle(); });
    reader_->stream.read_message_max(max_message_bytes_);
    reader_->stream.control_callback([this](websocket::frame_type type, std::string_view) {
      heard_at_ = Clock::now();
      if (type == websocket::frame_type::pong) outbox().on_pong();
      if (type == websocket::frame_type::close) on_peer_close();
    });
    return reader_->stream;
  }

  void shake_hands(const http::request<http::empty_body>& request) {
    reader_->stream.async_accept(request,
                                 [this, alive = shared_from_this()](const ErrorCode& refused) {
                                   if (refused) {
                                     finish();
                                     return;
                                   }
                                   reading_ = false;
                                   const bool first = !std::exchange(accepted_, true);
                                   read_on();
                                   if (first) outbox().open();
                                 });
  }

  bool try_idle() {
    // A client that compresses may refer to its earlier messages.
    if (inflates_ || ending() || resumes_ == most_resumes_a_tick) return false;
    // Beast is still running.
    asio::post(executor(), [reader = std::move(reader_), alive = shared_from_this()] {});
    await_input();
    return true;
  }

  void await_input() {
    outbox().socket().async_read_some(
        asio::buffer(first_bytes_),
        [this, alive = shared_from_this()](const ErrorCode& end, std::size_t size) {
          if (end) {
            finish();
          } else {
            contain([&] { resume({first_bytes_.data(), size}); });
          }
        });
  }

  /// Beast reads only after a handshake, so it is taken through one whose answer goes nowhere.
  void resume(std::string_view received) {
    static const auto request = handshake_request("AAAAAAAAAAAAAAAAAAAAAA==", "13");
    ++resumes_;
    make_reader().next_layer().resume_with(received);
    shake_hands(request);
  }

  void begin(Upgrade& upgrade, Hub& hub, const Health& health, bool compressed) {
    if (auto* const spec = std::get_if<SubscriptionSpec>(&upgrade.purpose)) {
      spec->feed_key.format = bare_frames(compressed);
      subscriptions().start(subscriptions().add(std::move(*spec)));
      return;
    }
    protocol_ = std::make_shared<ProtocolSession>(
        ProtocolSession::Parts{*this, hub, subscriptions(), health, executor()},
        std::get<ClientPolicy>(std::move(upgrade.purpose)), event_frames(compressed));
  }

  void expire() override { close({.code = CloseFrame::expired, .reason = "expired"}); }

  Clock::time_point heard_at(Clock::time_point now) override {
    resumes_ = 0;
    // While the application holds up reading, the peer cannot be heard.
    if (!reading_) heard_at_ = now;
    return heard_at_;
  }

  void keep_up(Clock::time_point now, bool ping) override {
    if (ping) outbox().ping();
    if (protocol_) protocol_->tick(now, timeouts().position);
  }

  void on_end(EndReason why) override {
    if (why == EndReason::hub_closed) {
      shut_down();
    } else {
      close({.code = CloseFrame::normal, .reason = "unsubscribed"});
    }
  }

  void on_messages_sent() override {
    for (const Promise& promise : std::exchange(sends_, {})) promise->succeed();
  }

  void on_partly_flushed() override {
    if (accepted_ && protocol_) protocol_->on_progress();
  }

  void on_flushed() override {
    if (!accepted_) return;
    if (close_frame_) {
      send_close();
    } else if (protocol_) {
      protocol_->on_progress();
    } else if (const Gap* const gap = subscriptions().all().front()->backlog().next_gap()) {
      on_gap(*gap);
    }
  }

  void on_gap(const Gap& gap) {
    if (!tell_gaps_) {
      close({.code = CloseFrame::try_again_later, .reason = "gap: " + std::string(gap.reason())});
    } else if (!std::exchange(gap_told_, true)) {
      app_channel_->push(gap);
    }
  }

  void on_read(std::string_view bytes) {
    heard_at_ = Clock::now();
    reading_ = false;
    const bool listens = (protocol_ || app_channel_) && !close_frame_;
    if (listens) reader_->message += bytes;
    if (!listens || !reader_->stream.is_message_done()) {
      read_on();
    } else if (protocol_ && reader_->message.size() > max_prompt_request_bytes) {
      in_turn(executor(),
              [this, alive = shared_from_this()] { contain([this] { pass_message(); }); });
    } else {
      pass_message();
    }
  }

  void pass_message() {
    Message message{.bytes = std::exchange(reader_->message, {}),
                    .binary = reader_->stream.got_binary()};
    if (protocol_ && !ending()) protocol_->receive(message);
    if (protocol_ || app_channel_->push(std::move(message))) {
      read_on();
    } else {
      watch_for_errors();
    }
  }

  /// While the application holds up reading, this wait keeps the session alive in the read's place.
  void watch_for_errors() {
    if (std::exchange(watching_, true)) return;
    Socket& socket = outbox().socket().plain();
    socket.async_wait(Socket::wait_error,
                      [this, &socket, alive = shared_from_this()](const ErrorCode&) {
                        watching_ = false;
                        // TCP's urgent data ends the wait too, and must not get a peer past the
                        // pause.
                        if (has_urgent_data(socket)) outbox().abort();
                        // What the peer sent before it left is still to be read.
                        read_on();
                      });
  }

  void on_peer_close() {
    const websocket::close_reason& given = reader_->stream.reason();
    close_sent_ = true;  // By Beast.
    set_close_frame({.code = given ? given.code : std::uint16_t{CloseFrame::no_status},
                     .reason = std::string(given.reason.data(), given.reason.size())});
    leave();
  }

  /// The first reason to end is the one that both the peer and the application are given.
  void set_close_frame(const CloseFrame& close_frame) {
    if (close_frame_) return;
    close_frame_ = std::make_unique<CloseFrame>(close_frame);
    outbox().seal();
    if (app_channel_) app_channel_->push(close_frame);
  }

  void send_close() {
    if (!accepted_ || outbox().closed() || std::exchange(close_sent_, true)) return;
    subscriptions().clear();
    constexpr std::size_t most_reason_bytes = 123;
    std::string payload{static_cast<char>(close_frame_->code >> 8U),
                        static_cast<char>(close_frame_->code)};
    Bytes frame;
    write_frame(frame, Opcode::close, payload.append(close_frame_->reason, 0, most_reason_bytes));
    outbox().send_control(frame.view());
    // The peer's answer ends the read.
    read_on();
  }

  void finish() {
    outbox().abort();
    leave();
    end_app_channel();
  }

  void end_app_channel() {
    sends_.clear();
    if (!app_channel_ || app_channel_->controls == nullptr) return;
    app_channel_->controls = nullptr;
    app_channel_->push(CloseFrame{.code = CloseFrame::abnormal, .reason = {}});
  }

  std::unique_ptr<FrameReader> reader_;
  /// What ends an idle spell. A pong fits.
  std::array<char, 8> first_bytes_{};
  std::size_t max_message_bytes_;
  Clock::time_point heard_at_ = Clock::now();
  std::unique_ptr<CloseFrame> close_frame_;
  std::shared_ptr<ProtocolSession> protocol_;

  std::shared_ptr<AppChannel> app_channel_;
  std::vector<Promise> sends_;
  bool tell_gaps_;
  bool gap_told_ = false;

  std::uint8_t resumes_ = 0;
  bool inflates_ = false;
  bool accepted_ = false;
  bool reading_ = false;
  bool watching_ = false;
  bool close_sent_ = false;
};

}  // namespace

void start_websocket(ClientSocket socket, Upgrade upgrade, Hub& hub, const Health& health,
                     Peers& peers) {
  const auto session =
      std::make_shared<WebSocketConnection>(std::move(socket), upgrade, hub, peers);
  session->contain([&] { session->accept(upgrade, hub, health); });
}

}  // namespace fanhub
