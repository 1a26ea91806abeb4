#pragma once

#include <optional>
#include <string_view>

#include "hub/hub.hpp"
#include "net/client_socket.hpp"
#include "net/peers.hpp"

namespace fanhub {

/// Throws if `/sse` cannot give positions for these topics.
void check_event_stream(const Selector& topics, const Hub& hub);

/// `/sse`, for a request that HttpConnection has read and allowed. Subscribes, sends `head`, and
/// then server-sent events until either side ends it.
void start_event_stream(ClientSocket socket, std::string_view head, SubscriptionSpec spec,
                        std::optional<Seconds> lifetime, Hub& hub, Peers& peers);

}  // namespace fanhub
