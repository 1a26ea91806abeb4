#pragma once

#include <boost/asio/basic_socket_acceptor.hpp>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "base/descriptor.hpp"
#include "base/log.hpp"
#include "hub/hub.hpp"
#include "web/guard.hpp"
#include "web/health.hpp"
#include "web/peers.hpp"
#include "web/site.hpp"
#include "web/upgrade.hpp"

namespace fanhub::web {

/// Connections that close together: those of a listening socket, or adopted ones.
class Server : public std::enable_shared_from_this<Server> {
 public:
  Server(const Executor& executor, Hub& hub, const Guard& guard, const Health& health,
         Timeouts timeouts, Log& log);

  /// The socket must be listening already.
  void listen(Descriptor socket, Site site);
  /// Takes over a socket whose handshake someone else has read.
  void adopt(Descriptor socket, Upgrade upgrade);
  /// The server keeps itself alive until it has called `on_closed`.
  void close(std::function<void()> on_closed);

  // For its requests:
  [[nodiscard]] Hub& hub() { return hub_; }
  [[nodiscard]] const Guard& guard() const { return guard_; }
  [[nodiscard]] const Health& health() const { return health_; }
  [[nodiscard]] Log& log() { return log_; }
  [[nodiscard]] const Site& site() const { return site_; }
  [[nodiscard]] Peers& peers() { return peers_; }
  /// Null if everyone may read everything.
  [[nodiscard]] Gate* gate() { return gate_ ? &*gate_ : nullptr; }
  void count_refusal() { ++refused_; }
  [[nodiscard]] std::string metrics();

 private:
  void await_clients();
  void accept_clients();
  /// These two take the descriptor over.
  void serve(int descriptor);
  Socket wrap(int descriptor);
  Board& post_figures();
  void keep_posting();

  Hub& hub_;
  const Guard& guard_;
  const Health& health_;
  Log& log_;
  asio::basic_socket_acceptor<Protocol, Executor> acceptor_;
  Site site_;
  Peers peers_;
  std::optional<Gate> gate_;
  Timer pause_;
  Timer posting_;
  std::int64_t refused_ = 0;
};

}  // namespace fanhub::web
