#pragma once

#include "hub/hub.hpp"
#include "web/health.hpp"
#include "web/peers.hpp"
#include "web/upgrade.hpp"
#include "web/wire.hpp"

namespace fanhub::web {

/// Subscribes, answers the handshake, and sends records until either side ends it.
void start_session(Wire wire, Upgrade upgrade, Hub& hub, const Health& health, Peers& peers);

}  // namespace fanhub::web
