#pragma once

#include <string>
#include <utility>
#include <vector>

#include "base/asio.hpp"
#include "hub/hub.hpp"
#include "web/peers.hpp"

namespace fanhub::web {

using Headers = std::vector<std::pair<std::string, std::string>>;

/// A WebSocket handshake that has been read and allowed, and is still to be answered.
struct Upgrade {
  Socket socket;
  /// Sec-WebSocket-Key and Sec-WebSocket-Version.
  std::string key;
  std::string version;
  Subscription subscription;
};

/// Subscribes, answers the handshake, and sends records until either side ends it.
void start_session(Upgrade upgrade, Hub& hub, Peers& peers);

}  // namespace fanhub::web
