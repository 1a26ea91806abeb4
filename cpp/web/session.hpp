#pragma once

#include "base/asio.hpp"
#include "hub/hub.hpp"
#include "web/peers.hpp"
#include "web/upgrade.hpp"

namespace fanhub::web {

/// Subscribes, answers the handshake, and sends records until either side ends it.
void start_session(Socket socket, Upgrade upgrade, Hub& hub, Peers& peers);

}  // namespace fanhub::web
