#pragma once

#include <boost/asio/basic_socket_acceptor.hpp>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "hub/hub.hpp"
#include "net/peers.hpp"
#include "os/descriptor.hpp"
#include "protocol/health.hpp"
#include "server/http/relayed_request.hpp"
#include "server/origin_policy.hpp"
#include "server/server_config.hpp"
#include "server/ws/upgrade.hpp"
#include "sync/log.hpp"

namespace fanhub {

/// Connections that close together: those of a listening socket, of an ASGI app, or adopted ones.
class Server : public std::enable_shared_from_this<Server> {
 public:
  static constexpr const char* noun = "server";

  Server(const Executor& executor, Hub& hub, const OriginPolicy& origin_policy,
         const Health& health, Timeouts timeouts, Log& log);

  /// This comes before `listen` and `relay`.
  void configure(ServerConfig config);
  /// The socket must be listening already.
  void listen(Descriptor socket);
  /// Answers the request that an ASGI app writes to the socket.
  void relay(Descriptor socket, std::shared_ptr<RelayedRequest> request);
  /// Takes over a socket whose handshake someone else has read.
  void adopt(Descriptor socket, Upgrade upgrade);
  /// The server keeps itself alive until it has called `on_closed`.
  void close(std::function<void()> on_closed);

  // For its requests:
  [[nodiscard]] Hub& hub() { return hub_; }
  [[nodiscard]] const OriginPolicy& origin_policy() const { return origin_policy_; }
  [[nodiscard]] const Health& health() const { return health_; }
  [[nodiscard]] Log& log() { return log_; }
  [[nodiscard]] const ServerConfig& config() const { return config_; }
  [[nodiscard]] Peers& peers() { return peers_; }
  /// Null if everyone may read everything.
  [[nodiscard]] PendingAuth* pending_auth() { return pending_auth_ ? &*pending_auth_ : nullptr; }
  [[nodiscard]] PendingQueries& pending_queries() { return pending_queries_; }
  /// The bytes of answers that their clients have still to take.
  [[nodiscard]] const std::shared_ptr<BufferedBytes>& answer_bytes() const { return answer_bytes_; }
  /// Whether it has `max_connections`.
  [[nodiscard]] bool is_full() const;
  /// Counts toward that while it is held, for a WebSocket that an app has still to accept.
  [[nodiscard]] std::shared_ptr<void> reserve() const {
    return peers_.ticket(Peers::Kind::reservation);
  }
  [[nodiscard]] std::string metrics();

 private:
  void require_open() const;
  void await_clients();
  void accept_clients();
  /// These two take the descriptor over.
  void serve(int descriptor);
  Socket wrap(int descriptor);
  void keep_posting();

  Hub& hub_;
  const OriginPolicy& origin_policy_;
  const Health& health_;
  Log& log_;
  asio::basic_socket_acceptor<SocketProtocol, Executor> acceptor_;
  ServerConfig config_;
  Peers peers_;
  std::optional<PendingAuth> pending_auth_;
  PendingQueries pending_queries_{nullptr};
  std::shared_ptr<BufferedBytes> answer_bytes_ = std::make_shared<BufferedBytes>();
  Timer pause_;
  Timer posting_;
};

}  // namespace fanhub
