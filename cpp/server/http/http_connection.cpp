#include "server/http/http_connection.hpp"

#include <array>
#include <boost/asio/ip/tcp.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/empty_body.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/write.hpp>
#include <boost/beast/websocket/rfc6455.hpp>
#include <sstream>

#include "base/error.hpp"
#include "base/text.hpp"
#include "net/discard.hpp"
#include "position/since.hpp"
#include "protocol/messages.hpp"
#include "protocol/request_target.hpp"
#include "record/quote.hpp"
#include "server/http/event_stream.hpp"
#include "server/ws/websocket_connection.hpp"

namespace fanhub {
namespace {

namespace http = boost::beast::http;
using Head = http::request<http::empty_body>;
using Route = RequestTarget::Route;

constexpr std::uint32_t max_head_bytes = 32 << 10;
constexpr std::size_t max_answer_bytes = std::size_t{256} << 20;
// A long answer is written in turns of so many bytes, so that records keep flowing meanwhile.
constexpr std::size_t bytes_a_turn = std::size_t{256} << 10;
constexpr const char* event_stream = "text/event-stream";

/// Several lines of a header that holds a list mean the same as one, joined by commas.
void join_lists(Head& head) {
  for (const http::field name :
       {http::field::accept, http::field::connection, http::field::upgrade,
        http::field::sec_websocket_extensions, http::field::sec_websocket_protocol}) {
    if (head.count(name) < 2) continue;
    std::string list;
    for (auto [line, end] = head.equal_range(name); line != end; ++line) {
      list.append(list.empty() ? "" : ", ").append(line->value());
    }
    head.set(name, list);
  }
}

/// A target may be a whole URL. Its host then counts in place of the Host header (RFC 9112).
void shorten_target(Head& head) {
  const std::string target = head.target();
  for (const std::string_view scheme : {"http://", "https://", "ws://", "wss://"}) {
    if (!same_letters(std::string_view(target).substr(0, scheme.size()), scheme)) continue;
    const std::size_t end = std::min(target.find_first_of("/?", scheme.size()), target.size());
    const std::string host = target.substr(scheme.size(), end - scheme.size());
    if (host.empty() || host.contains('@')) {
      throw Error(Fault::invalid_value, "the request's URL has no host, or has a user");
    }
    head.set(http::field::host, host);
    head.target((target[end] == '/' ? "" : "/") + target.substr(end));
  }
}

std::optional<std::string> refusal(const Head& head, const ServerConfig& config,
                                   const OriginPolicy& origin_policy) {
  const std::string_view host = head[http::field::host];
  for (const auto& header : head) {
    if (header.name() == http::field::origin) {
      if (auto why = origin_policy.check_origin(header.value(), host)) return why;
    } else if (!config.is_public) {
      if (auto why = origin_policy.check_header(header.name_string())) return why;
    }
  }
  // Only a browser can be tricked into a request, and every browser sends a Host.
  return config.on_loopback && !host.empty() ? origin_policy.check_host(host) : std::nullopt;
}

AuthRequest auth_request_of(const Head& head, Socket& socket, const RelayedRequest* relayed) {
  AuthRequest auth_request;
  auth_request.target = head.target();
  for (const auto& header : head)
    auth_request.headers.emplace_back(header.name_string(), header.value());
  asio::ip::tcp::endpoint peer;
  auto size = static_cast<socklen_t>(peer.capacity());
  if (relayed != nullptr) {
    auth_request.relayed = relayed->number();
  } else if (::getpeername(socket.native_handle(), peer.data(), &size) == 0) {
    auth_request.client = peer.address().to_string();
  }
  return auth_request;
}

class HttpConnection final : public Peer, public std::enable_shared_from_this<HttpConnection> {
 public:
  HttpConnection(ClientSocket socket, Server& server, std::shared_ptr<RelayedRequest> relayed)
      : socket_(std::move(socket)), server_(server), relayed_(std::move(relayed)) {
    parser_.header_limit(max_head_bytes);
    server.peers().add(*this, Peers::Kind::request);
  }

  void read() {
    http::async_read_header(
        socket_, buffer_, parser_,
        [self = shared_from_this()](const ErrorCode& error, std::size_t) { self->on_head(error); });
  }

  void tick(Clock::time_point now) override {
    // The application limits a query's time itself.
    if (query_ != 0 || now - started_ < server_.peers().timeouts().handshake) return;
    if (!withdraw()) {
      abort();
      return;
    }
    started_ = now;
    server_.log().write(Level::error, "authorize", [] {
      return std::string("refused a request, since authorize did not answer in time");
    });
    reject(http::status::service_unavailable, "authorize did not answer in time");
  }

  void shut_down() override { abort(); }

  void abort() override {
    withdraw();
    abandon_query();
    hang_up(socket_.plain());
  }

 private:
  void on_head(const ErrorCode& error) {
    if (!socket_.is_open()) return;
    if (error == http::error::header_limit && asks_for_events() &&
        server_.hub().streams().all().size() > few_streams) {
      refuse(http::status::bad_request,
             "the request's head is over 32 KiB; for a position in so many streams, use /ws");
    } else if (error == http::error::header_limit) {
      refuse(http::status::request_header_fields_too_large, "the request's head is over 32 KiB");
    } else if (error) {
      refuse(http::status::bad_request, "the request is not valid HTTP: " + error.message());
    } else {
      unless_invalid([this] { route(parser_.get()); });
    }
  }

  [[nodiscard]] bool asks_for_events() const {
    // Beast may or may not have taken the first line by the time that it gives up.
    const std::string_view unparsed(static_cast<const char*>(buffer_.data().data()),
                                    buffer_.size());
    return parser_.get().target().starts_with("/sse?") || unparsed.starts_with("GET /sse?");
  }

  template <class Step>
  void unless_invalid(Step step) {
    contain([&] {
      try {
        step();
      } catch (const Error& bad) {
        refuse(http::status::bad_request, bad.what());
      }
    });
  }

  void route(Head& head) {
    join_lists(head);
    shorten_target(head);
    if (const auto why = refusal(head, server_.config(), server_.origin_policy())) {
      reject(http::status::forbidden, *why);
      return;
    }
    if (const std::string_view origin = head[http::field::origin]; !origin.empty()) {
      response_.set(http::field::access_control_allow_origin, origin);
      response_.set(http::field::access_control_allow_credentials, "true");
    }
    if (head.method() == http::verb::options) {
      response_.set(http::field::access_control_allow_headers, "Authorization, Last-Event-ID");
      respond(http::status::ok, "text/plain", "");
      return;
    }
    if (head.method() != http::verb::get && head.method() != http::verb::head) {
      response_.set(http::field::allow, "GET, HEAD, OPTIONS");
      refuse(http::status::method_not_allowed, "only GET and HEAD are served");
      return;
    }
    target_ = parse_target(head.target());
    if (target_.route == Route::health) {
      report_health();
    } else if (target_.route == Route::other) {
      send_file(head.target().substr(0, head.target().find('?')));
    } else {
      authorize(head);
    }
  }

  void report_health() {
    const auto problem = server_.health().problem();
    const Field status{.name = "status", .value = problem ? "unavailable" : "ok"};
    respond(problem ? http::status::service_unavailable : http::status::ok, "application/json",
            problem ? json_of({status, {.name = "cause", .value = *problem}}) : json_of({status}));
  }

  void send_file(std::string_view path) {
    const auto file = server_.config().files.find(path);
    if (file == server_.config().files.end()) {
      refuse(http::status::not_found,
             "no such route; records are at /ws/data/{topic}, /ws and /sse, and tables at "
             "/current, /history and /series");
      return;
    }
    response_.set("Content-Security-Policy", "default-src 'self'; img-src 'self' data:");
    respond(http::status::ok, file->second.content_type, file->second.body);
  }

  /// Throws if the request could not be served whoever made it.
  void check(const Head& head) {
    if (const std::size_t most = server_.config().limits.max_topics; target_.keys.size() > most) {
      throw Error(Fault::invalid_value, "more than " + std::to_string(most) + " topics");
    }
    if (target_.route <= Route::ws && !boost::beast::websocket::is_upgrade(head)) {
      throw Error(Fault::invalid_value, "this route is for WebSockets");
    }
    if (target_.route != Route::sse && buffer_.size() > 0) {
      throw Error(Fault::invalid_value, "the client sent data before the handshake was answered");
    }
    const HubSettings& settings = server_.hub().settings();
    const SubscriptionSpec* const events = events_of_app();
    spec_ = events != nullptr ? *events : target_.options.resolve(settings);
    if (const std::string_view last = head["Last-Event-ID"];
        target_.route == Route::sse && !last.empty()) {
      spec_.since = parse_since(last, settings.streams);
      spec_.since_text = last;
      spec_.snapshot = false;
    }
  }

  /// Null unless an app has decided itself what this client gets.
  [[nodiscard]] const SubscriptionSpec* events_of_app() const {
    return relayed_ && relayed_->events() ? &*relayed_->events() : nullptr;
  }

  void authorize(const Head& head) {
    if (const SubscriptionSpec* const events = events_of_app()) {
      admit(Grant{.topics = events->feed_key.topics, .lifetime = relayed_->lifetime()});
      return;
    }
    PendingAuth* const pending_auth = server_.pending_auth();
    if (pending_auth == nullptr) {
      admit(Grant());
      return;
    }
    auth_request_ =
        pending_auth->ask(auth_request_of(head, socket_.plain(), relayed_.get()),
                          [self = shared_from_this()](const std::optional<Grant>& grant) {
                            self->auth_request_ = 0;
                            self->unless_invalid([&] { self->admit(grant); });
                          });
  }

  /// Returns whether the request was waiting for `authorize`.
  bool withdraw() {
    if (auth_request_ == 0) return false;
    // PendingAuth's may be the last reference, and this must outlive the call.
    asio::post(socket_.get_executor(), [alive = shared_from_this()] {});
    server_.pending_auth()->withdraw(std::exchange(auth_request_, 0));
    return true;
  }

  void admit(const std::optional<Grant>& grant) {
    if (!grant) {
      reject(http::status::forbidden, "this client is not authorized");
      return;
    }
    check(parser_.get());
    for (const TopicKey& key : target_.keys) {
      if (key.overlaps(grant->topics)) continue;
      reject(http::status::forbidden, "this client may not read " + quote(key.text));
      return;
    }
    spec_.feed_key.topics = select(target_.keys) & grant->topics;
    if (target_.route == Route::metrics) {
      respond(http::status::ok, "text/plain; version=0.0.4; charset=utf-8", server_.metrics());
    } else if (target_.route == Route::query) {
      ask_query(parser_.get(), *grant);
    } else if (server_.is_full()) {
      server_.log().write(Level::warning, "full", [] {
        return std::string("refused a request: the server has max_connections");
      });
      reject(http::status::service_unavailable, "the server has max_connections");
    } else if (target_.route == Route::sse) {
      send_events(*grant);
    } else {
      switch_protocols(parser_.get(), *grant);
    }
  }

  void ask_query(const Head& head, const Grant& grant) {
    abandoned_ = std::make_shared<Future>();
    QueryRequest request{.path = head.target().substr(0, head.target().find('?')),
                         .spec = std::move(spec_),
                         .is_confined = !grant.topics.is_everything(),
                         .parameters = std::move(target_.parameters),
                         .accept = head[http::field::accept],
                         .abandoned = abandoned_};
    const auto self = shared_from_this();
    query_ = server_.pending_queries().ask(std::move(request), [self](QueryAnswer answer) {
      self->query_ = 0;
      self->contain([&] { self->send_answer(std::move(answer)); });
    });
    // A client has nothing more to send, so this wakes only when it has gone.
    socket_.plain().async_wait(Socket::wait_read, [self](const ErrorCode&) {
      if (self->query_ != 0) self->abort();
    });
  }

  void abandon_query() {
    if (query_ == 0) return;
    // The reference that is withdrawn may be the last, and this must outlive the call.
    asio::post(socket_.get_executor(), [alive = shared_from_this()] {});
    server_.pending_queries().withdraw(std::exchange(query_, 0));
    abandoned_->succeed();
  }

  void send_answer(QueryAnswer answer) {
    if (*server_.answer_bytes() > max_answer_bytes) {
      reject(http::status::service_unavailable, "too many answers wait for their clients");
      return;
    }
    for (const auto& [name, value] : answer.headers) response_.set(name, value);
    charge_.set(answer.body.size());
    respond(http::int_to_status(answer.status), response_[http::field::content_type],
            std::move(answer.body));
  }

  void send_events(const Grant& grant) {
    check_event_stream(spec_.feed_key.topics, server_.hub());
    spec_.feed_key.format = server_sent_events.of(target_.options);
    if (parser_.get().method() == http::verb::head) {
      respond(http::status::ok, event_stream, "");
      return;
    }
    response_.set("X-Accel-Buffering", "no");
    start_event_stream(std::move(socket_), head_of(http::status::ok, event_stream),
                       std::move(spec_), grant.lifetime, server_.hub(), server_.peers());
  }

  void switch_protocols(const Head& head, const Grant& grant) {
    Upgrade upgrade;
    upgrade.key = head[http::field::sec_websocket_key];
    upgrade.version = head[http::field::sec_websocket_version];
    upgrade.lifetime = grant.lifetime;
    if (server_.config().compress) upgrade.extensions = head[http::field::sec_websocket_extensions];
    const std::string_view offered = head[http::field::sec_websocket_protocol];
    const std::string_view first = offered.substr(0, offered.find_first_of(", \t"));
    if (same_letters(first, "bearer")) {
      upgrade.headers.emplace_back("Sec-WebSocket-Protocol", first);
    }
    if (target_.route == Route::data) {
      upgrade.purpose = std::move(spec_);
    } else {
      upgrade.purpose = ClientPolicy{.allowed = grant.topics, .limits = server_.config().limits};
    }
    if (relayed_) {
      relayed_->admit(std::move(upgrade), server_.reserve());
      respond(http::status::switching_protocols, "text/plain", "");
      return;
    }
    start_websocket(std::move(socket_), std::move(upgrade), server_.hub(), server_.health(),
                    server_.peers());
  }

  void reject(http::status status, const std::string& why) {
    server_.health().count_refusal();
    if (status == http::status::service_unavailable) {
      response_.set(http::field::retry_after, "5");
      // EventSource gives up for good on any status but 200, and obeys only its own `retry`. A
      // blank line would end an event that has no id, and so could reset the client's last one.
      const std::string_view accepted = parser_.get()[http::field::accept];
      if (target_.route == Route::sse && accepted.contains(event_stream)) {
        respond(http::status::ok, event_stream, ": " + why + "\nretry: 5000\n");
        return;
      }
    }
    refuse(status, why);
  }

  void refuse(http::status status, const std::string& why) {
    respond(status, "text/plain; charset=utf-8", why + '\n');
  }

  std::string head_of(http::status status, const std::string& content_type) {
    response_.result(status);
    response_.keep_alive(false);
    response_.set(http::field::server, "fanhub");
    response_.set(http::field::content_type, content_type);
    response_.set(http::field::cache_control, "no-store");
    response_.set("X-Content-Type-Options", "nosniff");
    std::ostringstream text;
    text << response_.base();
    return text.str();
  }

  void respond(http::status status, const std::string& content_type, std::string body) {
    response_.content_length(body.size());
    head_ = head_of(status, content_type);
    if (parser_.get().method() != http::verb::head) body_ = std::move(body);
    write();
  }

  void write() {
    const std::size_t in_head = std::min(sent_, head_.size());
    const std::array rest{std::string_view(head_).substr(in_head),
                          std::string_view(body_).substr(sent_ - in_head, bytes_a_turn)};
    const auto written = socket_.is_open() ? socket_.write(rest) : std::nullopt;
    if (!written) {
      abort();
      return;
    }
    sent_ += *written;
    if (*written > 0) started_ = Clock::now();
    if (sent_ < head_.size() + body_.size() || socket_.backed_up()) {
      socket_.plain().async_wait(Socket::wait_write, [self = shared_from_this()](const ErrorCode&) {
        self->contain([&] { self->write(); });
      });
    } else {
      // Closing with input unread would reset the connection, and the answer with it.
      socket_.finish();
      std::string().swap(body_);
      charge_.set(0);
      discard_input(socket_.plain(),
                    [self = shared_from_this()](const ErrorCode&) { self->abort(); });
    }
  }

  ClientSocket socket_;
  Server& server_;
  /// Null for a client of the server's own.
  std::shared_ptr<RelayedRequest> relayed_;
  Clock::time_point started_ = Clock::now();
  boost::beast::flat_buffer buffer_;
  http::request_parser<http::empty_body> parser_;
  RequestTarget target_;
  SubscriptionSpec spec_;
  /// Its id in PendingAuth, while it waits for `authorize`.
  std::int64_t auth_request_ = 0;
  /// The same in PendingQueries.
  std::int64_t query_ = 0;
  FuturePtr abandoned_;
  http::response<http::empty_body> response_;
  std::string head_;
  std::string body_;
  /// Of those two together.
  std::size_t sent_ = 0;
  Charge charge_{server_.answer_bytes()};
};

}  // namespace

void start_http_connection(ClientSocket socket, Server& server,
                           std::shared_ptr<RelayedRequest> relayed) {
  std::make_shared<HttpConnection>(std::move(socket), server, std::move(relayed))->read();
}

}  // namespace fanhub
