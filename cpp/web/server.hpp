#pragma once

#include <boost/asio/basic_socket_acceptor.hpp>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "base/descriptor.hpp"
#include "base/log.hpp"
#include "web/exchange.hpp"
#include "web/peers.hpp"
#include "web/upgrade.hpp"

namespace fanhub::web {

/// Connections that close together: those of a listening socket, or adopted ones.
class Server : public std::enable_shared_from_this<Server> {
 public:
  Server(const Executor& executor, Site site, Timeouts timeouts, Log& log);

  /// `ip` is an address, not a name. Returns the bound port. Throws if it cannot or may not bind.
  std::uint16_t listen(const std::string& ip, std::uint16_t port);
  /// Takes over a socket whose handshake someone else has read.
  void adopt(Descriptor socket, Upgrade upgrade);
  /// The server keeps itself alive until it has called `on_closed`.
  void close(std::function<void()> on_closed);

 private:
  void await_clients();
  void accept_clients();

  asio::basic_socket_acceptor<Protocol, Executor> acceptor_;
  Protocol protocol_{AF_INET, 0};
  Site site_;
  Peers peers_;
  Timer pause_;
  Log& log_;
};

}  // namespace fanhub::web
