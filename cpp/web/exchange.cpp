#include "web/exchange.hpp"

#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/empty_body.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/http/write.hpp>
#include <boost/beast/websocket/rfc6455.hpp>

#include "base/error.hpp"
#include "base/text.hpp"
#include "record/json_writer.hpp"
#include "web/discard.hpp"
#include "web/session.hpp"
#include "web/target.hpp"

namespace fanhub::web {
namespace {

namespace http = boost::beast::http;
using Request = http::request<http::empty_body>;

constexpr std::uint32_t max_head_bytes = 32 << 10;

std::optional<std::string> refusal(const Request& request, const Site& site) {
  const std::string_view host = request[http::field::host];
  for (const auto& header : request) {
    if (header.name() == http::field::origin) {
      if (auto why = site.guard.check_origin(header.value(), host)) return why;
    } else if (!site.is_public) {
      if (auto why = site.guard.check_header(header.name_string())) return why;
    }
  }
  // Only a browser can be tricked into a request, and every browser sends a Host.
  return site.on_loopback && !host.empty() ? site.guard.check_host(host) : std::nullopt;
}

std::string health_json(const std::optional<std::string>& problem) {
  std::vector<Field> fields{{.name = "status", .value = problem ? "unavailable" : "ok"}};
  if (problem) fields.push_back({.name = "cause", .value = *problem});
  Bytes json;
  write_json(json, fields);
  return std::string(json.view());
}

class Exchange final : public Peer, public std::enable_shared_from_this<Exchange> {
 public:
  Exchange(Socket socket, const Site& site, Peers& peers)
      : socket_(std::move(socket)), site_(site), peers_(peers) {
    parser_.header_limit(max_head_bytes);
    peers.add(*this);
  }

  void read() {
    http::async_read_header(
        socket_, buffer_, parser_,
        [self = shared_from_this()](const ErrorCode& error, std::size_t) { self->on_head(error); });
  }

  void tick(Clock::time_point now) override {
    if (now - started_ >= peers_.timeouts().handshake) abort();
  }
  void shut_down() override { abort(); }
  void abort() override { hang_up(socket_); }

 private:
  void on_head(const ErrorCode& error) {
    if (!socket_.is_open()) return;
    if (error == http::error::header_limit) {
      refuse(http::status::request_header_fields_too_large, "the request's head is over 32 KiB");
    } else if (error) {
      refuse(http::status::bad_request, "the request is not valid HTTP: " + error.message());
    } else {
      try {
        route(parser_.get());
      } catch (const Error& bad) {
        refuse(http::status::bad_request, bad.what());
      }
    }
  }

  void route(const Request& request) {
    const std::string_view target = request.target();
    const std::string_view path = target.substr(0, target.find('?'));
    if (const auto why = refusal(request, site_)) {
      refuse(http::status::forbidden, *why);
    } else if (request.method() != http::verb::get && request.method() != http::verb::head) {
      response_.set(http::field::allow, "GET, HEAD");
      refuse(http::status::method_not_allowed, "only GET and HEAD are served");
    } else if (auto subscription = parse_data_target(target, site_.hub.settings())) {
      switch_protocols(request, std::move(*subscription));
    } else if (path == "/healthz") {
      const auto problem = site_.problem();
      respond(problem ? http::status::service_unavailable : http::status::ok, "application/json",
              health_json(problem));
    } else if (const auto file = site_.files.find(path); file != site_.files.end()) {
      respond(http::status::ok, file->second.content_type, file->second.body);
    } else {
      refuse(http::status::not_found, "no such route; records are at /ws/data/{topic}");
    }
  }

  void switch_protocols(const Request& request, Subscription subscription) {
    if (!boost::beast::websocket::is_upgrade(request)) {
      throw Error(Fault::invalid_value, "this route is for WebSockets");
    }
    if (buffer_.size() > 0) {
      throw Error(Fault::invalid_value, "the client sent data before the handshake was answered");
    }
    Upgrade upgrade;
    upgrade.key = request[http::field::sec_websocket_key];
    upgrade.version = request[http::field::sec_websocket_version];
    upgrade.subscription = std::move(subscription);
    start_session(std::move(socket_), std::move(upgrade), site_.hub, peers_);
  }

  void refuse(http::status status, const std::string& why) {
    respond(status, "text/plain; charset=utf-8", why + '\n');
  }

  void respond(http::status status, const std::string& content_type, std::string body) {
    response_.result(status);
    response_.keep_alive(false);
    response_.set(http::field::server, "fanhub");
    response_.set(http::field::content_type, content_type);
    response_.set(http::field::cache_control, "no-store");
    response_.set("X-Content-Type-Options", "nosniff");
    response_.content_length(body.size());
    if (parser_.get().method() != http::verb::head) response_.body() = std::move(body);
    http::async_write(socket_, response_,
                      [self = shared_from_this()](const ErrorCode&, std::size_t) {
                        // Closing with input unread would reset the connection, and the answer with
                        // it.
                        ::shutdown(self->socket_.native_handle(), SHUT_WR);
                        discard_input(self->socket_, [self](const ErrorCode&) { self->abort(); });
                      });
  }

  Socket socket_;
  const Site& site_;
  Peers& peers_;
  Clock::time_point started_ = Clock::now();
  boost::beast::flat_buffer buffer_;
  http::request_parser<http::empty_body> parser_;
  http::response<http::string_body> response_;
};

}  // namespace

void start_exchange(Socket socket, const Site& site, Peers& peers) {
  std::make_shared<Exchange>(std::move(socket), site, peers)->read();
}

}  // namespace fanhub::web
