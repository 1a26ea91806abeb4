#pragma once

#include <optional>
#include <string_view>

#include "hub/hub.hpp"
#include "web/peers.hpp"
#include "web/wire.hpp"

namespace fanhub::web {

/// Subscribes, sends `head`, and then server-sent events until either side ends it.
void start_event_stream(Wire wire, std::string_view head, Subscription subscription,
                        std::optional<Seconds> lifetime, Hub& hub, Peers& peers);

}  // namespace fanhub::web
