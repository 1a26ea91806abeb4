#include "web/session.hpp"

#include <array>
#include <boost/beast/http/empty_body.hpp>
#include <boost/beast/websocket/stream.hpp>

#include "web/outbox_stream.hpp"

namespace fanhub::web {
namespace {

namespace http = boost::beast::http;
namespace websocket = boost::beast::websocket;

constexpr std::size_t max_message_bytes = std::size_t{64} << 10;

class Session final : public Peer,
                      public Sink,
                      public Outbox::Owner,
                      public std::enable_shared_from_this<Session> {
 public:
  Session(Socket socket, bool paced, Hub& hub, Peers& peers)
      : hub_(hub),
        timeouts_(peers.timeouts()),
        outbox_(std::move(socket), *this, paced),
        stream_(outbox_) {
    peers.add(*this);
  }

  void accept(const Upgrade& upgrade) {
    http::request<http::empty_body> request(http::verb::get, "/", 11);
    request.set(http::field::host, "fanhub");
    request.set(http::field::connection, "upgrade");
    request.set(http::field::upgrade, "websocket");
    if (!upgrade.key.empty()) request.set(http::field::sec_websocket_key, upgrade.key);
    request.set(http::field::sec_websocket_version, upgrade.version);
    stream_.set_option(websocket::stream_base::decorator(
        [](websocket::response_type& response) { response.set(http::field::server, "fanhub"); }));
    stream_.read_message_max(max_message_bytes);
    stream_.control_callback([this](websocket::frame_type type, std::string_view /*payload*/) {
      heard_at_ = Clock::now();
      if (type == websocket::frame_type::pong) outbox_.on_pong();
    });
    stream_.async_accept(request, [self = shared_from_this()](const ErrorCode& refused) {
      if (refused) {
        self->finish();
        return;
      }
      self->accepted_ = true;
      self->read();
      self->outbox_.open();
    });
  }

  bool offer(std::span<const Slice> slices) override {
    return outbox_.closed() || ending_ || outbox_.offer(slices);
  }

  void edit(const std::function<void(Backlog&)>& change) override {
    change(outbox_.backlog());
    if (!outbox_.blocked_since() && !outbox_.backlog().empty()) outbox_.flush();
  }

  void drop() override { abort(); }

  void end(Ending why, const Position& /*scanned*/) override {
    if (why == Ending::hub_closed) {
      shut_down();
    } else {
      // The hub can no longer take back what waits here, so it cannot stay.
      outbox_.backlog().clear();
      close({websocket::close_code::normal, "unsubscribed"});
    }
  }

  void tick(Clock::time_point now) override {
    // The kernel reports room only when there is plenty, and a slow reader makes little.
    if (outbox_.blocked_since()) outbox_.flush();
    const auto alive_at = closing_since_.value_or(std::max(heard_at_, outbox_.unblocked_at()));
    if (now - std::min(alive_at, outbox_.blocked_since().value_or(now)) >= timeouts_.peer) {
      abort();
    } else if (outbox_.closed()) {
      if (!closing_since_) closing_since_ = now;
      hub_.unsubscribe(*this);
    } else if (now - pinged_at_ >= timeouts_.ping) {
      pinged_at_ = now;
      outbox_.ping();
    }
  }

  void shut_down() override {
    if (ending_) return;
    ending_ = std::make_unique<websocket::close_reason>(websocket::close_code::going_away,
                                                        "the server is shutting down");
    outbox_.stop_pacing();
  }

  void hurry() override {
    send_close();
    outbox_.lift_bound();
  }

  void abort() override { outbox_.abort(); }

 private:
  std::shared_ptr<void> keep_alive() override { return shared_from_this(); }
  void on_room() override { hub_.resume(*this); }

  void on_flushed() override {
    if (ending_) {
      send_close();
    } else if (const auto gap = outbox_.backlog().take_gap()) {
      close({websocket::close_code::try_again_later, "gap: " + std::string(gap->reason())});
    }
  }

  void read() {
    stream_.async_read_some(asio::buffer(input_), [self = shared_from_this()](
                                                      const ErrorCode& end, std::size_t /*size*/) {
      if (end) {
        self->finish();
      } else {
        self->heard_at_ = Clock::now();
        self->read();
      }
    });
  }

  /// The close frame goes ahead of any records that still wait.
  void close(const websocket::close_reason& reason) {
    if (!ending_) ending_ = std::make_unique<websocket::close_reason>(reason);
    send_close();
  }

  void send_close() {
    if (!accepted_ || outbox_.closed() || std::exchange(close_sent_, true)) return;
    outbox_.backlog().clear();
    stream_.async_close(*ending_,
                        [self = shared_from_this()](const ErrorCode&) { self->finish(); });
  }

  void finish() {
    abort();
    hub_.unsubscribe(*this);
  }

  Hub& hub_;
  const Timeouts& timeouts_;
  Outbox outbox_;
  websocket::stream<OutboxStream, false> stream_;
  std::array<char, 128> input_{};
  Clock::time_point heard_at_ = Clock::now();
  Clock::time_point pinged_at_ = heard_at_;
  std::optional<Clock::time_point> closing_since_;
  std::unique_ptr<websocket::close_reason> ending_;
  bool accepted_ = false;
  bool close_sent_ = false;
};

}  // namespace

void start_session(Upgrade upgrade, Hub& hub, Peers& peers) {
  const bool paced = upgrade.subscription.interest.latest.has_value();
  const auto session = std::make_shared<Session>(std::move(upgrade.socket), paced, hub, peers);
  hub.subscribe(session, std::move(upgrade.subscription));
  session->accept(upgrade);
}

}  // namespace fanhub::web
