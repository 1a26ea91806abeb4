#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "hub/subscriber.hpp"
#include "protocol/app_channel.hpp"
#include "protocol/client_policy.hpp"

namespace fanhub {

using Headers = std::vector<std::pair<std::string, std::string>>;

/// A WebSocket handshake that has been read and allowed, and is still to be answered.
struct Upgrade {
  /// Sec-WebSocket-Key and Sec-WebSocket-Version.
  std::string key;
  std::string version;
  /// The client's Sec-WebSocket-Extensions, if it may have compression.
  std::string extensions;
  /// Bare records, or the `/ws` protocol.
  std::variant<SubscriptionSpec, ClientPolicy> purpose;
  /// Added to the answer.
  Headers headers;
  /// How long until the socket is closed with 1008.
  std::optional<Seconds> lifetime;

  // For a socket that an application hands over:
  /// Gets the socket's end, and the messages of a client of bare records.
  std::shared_ptr<AppChannel> app_channel;
  /// Gaps go to the app channel, instead of closing the socket.
  bool tell_gaps = false;
  std::size_t max_message_bytes = Limits::max_message_bytes;
};

}  // namespace fanhub
