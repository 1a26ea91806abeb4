#pragma once

#include "hub/hub.hpp"
#include "net/client_socket.hpp"
#include "net/peers.hpp"
#include "protocol/health.hpp"
#include "server/ws/upgrade.hpp"

namespace fanhub {

/// Subscribes, answers the handshake, and sends records until either side ends it.
void start_websocket(ClientSocket socket, Upgrade upgrade, Hub& hub, const Health& health,
                     Peers& peers);

}  // namespace fanhub
