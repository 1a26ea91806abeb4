#pragma once

#include <chrono>
#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "hub/subscriber.hpp"
#include "web/conversation.hpp"

namespace fanhub::web {

/// A WebSocket handshake that has been read and allowed, and is still to be answered.
struct Upgrade {
  /// Sec-WebSocket-Key and Sec-WebSocket-Version.
  std::string key;
  std::string version;
  Subscription subscription;

  // For a socket that an application hands over:
  /// Added to the answer.
  std::vector<std::pair<std::string, std::string>> headers;
  /// How long until the socket is closed with 1008.
  std::optional<std::chrono::duration<double>> lifetime;
  /// Gets the client's messages and the socket's end. Without one, messages are ignored.
  std::shared_ptr<Conversation> conversation;
  /// Gaps go to the conversation, instead of closing the socket.
  bool tell_gaps = false;
  std::size_t max_message_bytes = std::size_t{64} << 10;
};

}  // namespace fanhub::web
