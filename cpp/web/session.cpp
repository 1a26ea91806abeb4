#include "web/session.hpp"

#include <array>
#include <boost/beast/http/empty_body.hpp>
#include <boost/beast/websocket/stream.hpp>

#include "web/frames.hpp"
#include "web/outbox_stream.hpp"

namespace fanhub::web {
namespace {

namespace http = boost::beast::http;
namespace websocket = boost::beast::websocket;
using Code = websocket::close_code;

/// One WebSocket. Beast answers the handshake and reads; everything is written through the outbox.
/// The hub calls it in the middle of a batch, so only its own handlers may unsubscribe it.
class Session final : public Peer,
                      public Sink,
                      public Outbox::Owner,
                      public Controls,
                      public std::enable_shared_from_this<Session> {
 public:
  Session(Socket socket, const Upgrade& upgrade, Hub& hub, Peers& peers)
      : hub_(hub),
        timeouts_(peers.timeouts()),
        outbox_(std::move(socket), *this, upgrade.subscription.interest.latest.has_value()),
        stream_(outbox_),
        conversation_(upgrade.conversation),
        tell_gaps_(upgrade.tell_gaps && conversation_) {
    peers.add(*this);
    if (conversation_) conversation_->controls = this;
    stream_.read_message_max(upgrade.max_message_bytes);
    stream_.control_callback([this](websocket::frame_type type, std::string_view /*payload*/) {
      heard_at_ = Clock::now();
      if (type == websocket::frame_type::pong) outbox_.on_pong();
      if (type == websocket::frame_type::close) on_peer_close();
    });
  }

  // Operations that were still pending when the I/O thread ended are dropped, not completed.
  ~Session() override { end_conversation(); }

  void accept(const Upgrade& upgrade) {
    http::request<http::empty_body> request(http::verb::get, "/", 11);
    request.set(http::field::host, "fanhub");
    request.set(http::field::connection, "upgrade");
    request.set(http::field::upgrade, "websocket");
    if (!upgrade.key.empty()) request.set(http::field::sec_websocket_key, upgrade.key);
    request.set(http::field::sec_websocket_version, upgrade.version);
    // Beast builds the answer before async_accept returns, and never calls this again.
    stream_.set_option(
        websocket::stream_base::decorator([&upgrade](websocket::response_type& response) {
          response.set(http::field::server, "fanhub");
          for (const auto& [name, value] : upgrade.headers) response.insert(name, value);
        }));
    stream_.async_accept(request, [self = shared_from_this()](const ErrorCode& refused) {
      if (refused) {
        self->finish();
        return;
      }
      self->accepted_ = true;
      self->read_on();
      self->outbox_.open();
    });
    if (upgrade.lifetime) expire_after(*upgrade.lifetime);
  }

  // Sink

  bool offer(std::span<const Slice> slices) override {
    return outbox_.closed() || goodbye_ || outbox_.offer(slices);
  }

  void edit(const std::function<void(Backlog&)>& change) override {
    change(outbox_.backlog());
    if (!outbox_.blocked_since() && !outbox_.backlog().empty()) outbox_.flush();
  }

  void drop() override { abort(); }

  void end(Ending why, const Position& /*scanned*/) override {
    if (why == Ending::hub_closed) {
      shut_down();
    } else if (!left_) {
      close({.code = Code::normal, .reason = "unsubscribed"});
    }
  }

  // Peer

  void tick(Clock::time_point now) override {
    // The kernel reports room only when there is plenty, and a slow reader makes little.
    if (outbox_.blocked_since()) outbox_.flush();
    // While the application holds up reading, the peer cannot be heard.
    if (!reading_) heard_at_ = now;
    const auto alive_at = closing_since_.value_or(std::max(heard_at_, outbox_.unblocked_at()));
    if (now - std::min(alive_at, outbox_.blocked_since().value_or(now)) >= timeouts_.peer) {
      abort();
    } else if (outbox_.closed()) {
      if (!closing_since_) closing_since_ = now;
      leave();
    } else if (now - pinged_at_ >= timeouts_.ping) {
      pinged_at_ = now;
      outbox_.ping();
    }
  }

  void shut_down() override {
    set_goodbye({.code = Code::going_away, .reason = "the server is shutting down"});
    outbox_.stop_pacing();
  }

  void hurry() override {
    send_close();
    outbox_.lift_bound();
  }

  void abort() override {
    outbox_.abort();
    // The read fails, and that finishes the session.
    if (accepted_) read_on();
  }

  // Controls

  void send(const Message& message, const Promise& promise) override {
    if (outbox_.closed() || goodbye_) return;
    sends_.push_back(promise);
    Bytes frame;
    write_frame(frame, message.binary ? Opcode::binary : Opcode::text, message.bytes);
    outbox_.send_message(frame.view());
  }

  /// The close frame goes ahead of any records that still wait.
  void close(const Goodbye& goodbye) override {
    set_goodbye(goodbye);
    outbox_.backlog().clear();
    send_close();
    asio::post(stream_.get_executor(), [self = shared_from_this()] { self->leave(); });
  }

  void leave() override {
    left_ = true;
    expiry_.reset();
    // The hub can no longer take back what waits here, so it cannot stay.
    outbox_.backlog().clear();
    hub_.unsubscribe(*this);
  }

  void read_on() override {
    if (std::exchange(reading_, true)) return;
    stream_.async_read_some(asio::buffer(input_),
                            [self = shared_from_this()](const ErrorCode& end, std::size_t size) {
                              if (end) {
                                self->finish();
                              } else {
                                self->on_read({self->input_.data(), size});
                              }
                            });
  }

  void pass_gap() override {
    if (std::exchange(gap_told_, false)) outbox_.backlog().take_gap();
    outbox_.flush();
  }

 private:
  std::shared_ptr<void> keep_alive() override { return shared_from_this(); }
  void on_room() override { hub_.resume(*this); }

  void on_messages_sent() override {
    for (const Promise& promise : std::exchange(sends_, {})) promise->succeed();
  }

  void on_flushed() override {
    const Gap* const gap = outbox_.backlog().next_gap();
    if (goodbye_) {
      send_close();
    } else if (gap != nullptr && !tell_gaps_) {
      close({.code = Code::try_again_later, .reason = "gap: " + std::string(gap->reason())});
    } else if (gap != nullptr && !std::exchange(gap_told_, true)) {
      conversation_->tell(*gap);
    }
  }

  void on_read(std::string_view bytes) {
    heard_at_ = Clock::now();
    reading_ = false;
    if (conversation_ && !goodbye_) {
      message_ += bytes;
      if (stream_.is_message_done() &&
          !conversation_->tell(
              Message{.bytes = std::exchange(message_, {}), .binary = stream_.got_binary()})) {
        return;
      }
    }
    read_on();
  }

  void on_peer_close() {
    const websocket::close_reason& given = stream_.reason();
    close_sent_ = true;  // By Beast.
    set_goodbye({.code = given ? given.code : std::uint16_t{Code::no_status},
                 .reason = std::string(given.reason.data(), given.reason.size())});
    leave();
  }

  void expire_after(std::chrono::duration<double> lifetime) {
    expiry_ = std::make_unique<Timer>(stream_.get_executor());
    after(*expiry_, lifetime, [weak = weak_from_this()] {
      if (const auto self = weak.lock())
        self->close({.code = Code::policy_error, .reason = "expired"});
    });
  }

  /// The first reason to end is the one that both the peer and the application are given.
  void set_goodbye(const Goodbye& goodbye) {
    if (goodbye_) return;
    goodbye_ = std::make_unique<Goodbye>(goodbye);
    if (conversation_) conversation_->tell(goodbye);
  }

  void send_close() {
    if (!accepted_ || outbox_.closed() || std::exchange(close_sent_, true)) return;
    outbox_.backlog().clear();
    websocket::close_reason reason(goodbye_->code);
    reason.reason = goodbye_->reason.substr(0, reason.reason.max_size());
    stream_.async_close(reason, [self = shared_from_this()](const ErrorCode&) { self->finish(); });
  }

  void finish() {
    outbox_.abort();
    leave();
    end_conversation();
  }

  void end_conversation() {
    sends_.clear();
    if (!conversation_ || conversation_->controls == nullptr) return;
    conversation_->controls = nullptr;
    conversation_->tell(Goodbye{.code = Code::abnormal, .reason = {}});
  }

  Hub& hub_;
  const Timeouts& timeouts_;
  Outbox outbox_;
  websocket::stream<OutboxStream, false> stream_;
  std::array<char, 128> input_{};
  Clock::time_point heard_at_ = Clock::now();
  Clock::time_point pinged_at_ = heard_at_;
  std::optional<Clock::time_point> closing_since_;
  std::unique_ptr<Goodbye> goodbye_;
  std::unique_ptr<Timer> expiry_;

  std::shared_ptr<Conversation> conversation_;
  std::string message_;
  std::vector<Promise> sends_;
  bool tell_gaps_;
  bool gap_told_ = false;

  bool accepted_ = false;
  bool reading_ = false;
  bool close_sent_ = false;
  bool left_ = false;
};

}  // namespace

void start_session(Socket socket, Upgrade upgrade, Hub& hub, Peers& peers) {
  upgrade.subscription.remote = true;
  upgrade.subscription.interest.format = write_data_frame;
  const auto session = std::make_shared<Session>(std::move(socket), upgrade, hub, peers);
  hub.subscribe(session, std::move(upgrade.subscription));
  session->accept(upgrade);
}

}  // namespace fanhub::web
