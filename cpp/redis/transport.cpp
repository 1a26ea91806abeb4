#include "redis/transport.hpp"

#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/local/stream_protocol.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/ssl/error.hpp>
#include <boost/asio/ssl/stream.hpp>
#include <deque>
#include <utility>

#include "base/error.hpp"
#include "redis/discovery_cache.hpp"

namespace fanhub::redis {

struct Transport::Parts {
  explicit Parts(const Executor& executor) : resolver(executor), socket(executor) {}

  asio::ip::basic_resolver<asio::ip::tcp, Executor> resolver;
  std::deque<SocketProtocol::endpoint> endpoints;
  Socket socket;
  std::optional<asio::ssl::stream<Socket&>> tls;
};

Transport::Transport(const Executor& executor, const Address& address, const Node& node)
    : address_(address), node_(node), parts_(std::make_unique<Parts>(executor)) {}

Transport::~Transport() = default;

void Transport::open(OnOpen on_open) {
  ErrorCode is_name;
  const auto ip = asio::ip::make_address(node_.host, is_name);
  if (!node_.path.empty()) {
    parts_->endpoints.emplace_back(asio::local::stream_protocol::endpoint(node_.path));
  } else if (!is_name) {
    parts_->endpoints.emplace_back(asio::ip::tcp::endpoint(ip, node_.port));
  }
  if (!parts_->endpoints.empty()) {
    asio::post(parts_->socket.get_executor(),
               [this, on_open = std::move(on_open)] { connect(on_open, {}); });
    return;
  }
  parts_->resolver.async_resolve(
      node_.host, std::to_string(node_.port), asio::ip::resolver_base::numeric_service,
      [this, on_open = std::move(on_open)](const ErrorCode& error, const auto& results) {
        for (const auto& result : results) parts_->endpoints.emplace_back(result.endpoint());
        connect(on_open, error.message());
      });
}

void Transport::connect(OnOpen on_open, const std::string& last_problem) {
  if (closed_ || parts_->endpoints.empty()) {
    on_open(last_problem);
    return;
  }
  Socket& socket = parts_->socket;
  const SocketProtocol::endpoint endpoint = parts_->endpoints.front();
  parts_->endpoints.pop_front();
  hang_up(socket);
  if (const ErrorCode error = open_private(socket, endpoint.protocol())) {
    connect(std::move(on_open), error.message());
    return;
  }
  socket.async_connect(endpoint, [this, on_open = std::move(on_open)](const ErrorCode& error) {
    if (error || closed_) {
      connect(on_open, error.message());
      return;
    }
    reached_ = true;
    ErrorCode not_tcp;
    std::ignore = parts_->socket.set_option(asio::ip::tcp::no_delay(true), not_tcp);
    shake_hands(on_open);
  });
}

void Transport::shake_hands(OnOpen on_open) {
  if (!address_.tls) {
    on_open(std::nullopt);
    return;
  }
  TlsContext context;
  try {
    context = address_.discovery_cache->tls_context(*address_.tls);
  } catch (const Error& error) {
    on_open(error.what());
    return;
  }
  auto& tls = parts_->tls.emplace(parts_->socket, make_tls_session(context, address_, node_));
  tls.async_handshake(asio::ssl::stream_base::client,
                      [this, &tls, on_open = std::move(on_open)](const ErrorCode& error) {
                        auto problem = certificate_problem(tls.native_handle(), address_, node_);
                        if (!problem && error) problem = "TLS failed: " + describe(error);
                        on_open(problem);
                      });
}

void Transport::read_some(std::span<char> buffer, OnBytes on_read) {
  const asio::mutable_buffer room(buffer.data(), buffer.size());
  if (auto& tls = parts_->tls) {
    tls->async_read_some(room, std::move(on_read));
  } else {
    parts_->socket.async_read_some(room, std::move(on_read));
  }
}

void Transport::write_some(std::string_view bytes, OnBytes on_written) {
  if (auto& tls = parts_->tls) {
    tls->async_write_some(asio::buffer(bytes), std::move(on_written));
  } else {
    parts_->socket.async_write_some(asio::buffer(bytes), std::move(on_written));
  }
}

void Transport::close() {
  closed_ = true;
  parts_->resolver.cancel();
  hang_up(parts_->socket);
}

std::string Transport::describe(const ErrorCode& error) {
  const bool ended = error == asio::error::eof || error == asio::ssl::error::stream_truncated;
  return ended ? "it closed the connection" : error.message();
}

}  // namespace fanhub::redis
