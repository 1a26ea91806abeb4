#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "base/asio.hpp"
#include "hub/hub.hpp"
#include "web/guard.hpp"
#include "web/peers.hpp"

namespace fanhub::web {

struct File {
  std::string content_type;
  std::string body;
};

/// What a server's routes stand on.
struct Site {
  Hub& hub;
  const Guard& guard;
  /// Why the hub is unhealthy, if it is.
  std::function<std::optional<std::string>()> problem;
  /// By path.
  std::map<std::string, File, std::less<>> files;
  bool is_public = false;
  bool on_loopback = true;
};

/// Reads one HTTP request, and answers it or turns the connection into a WebSocket.
void start_exchange(Socket socket, const Site& site, Peers& peers);

}  // namespace fanhub::web
