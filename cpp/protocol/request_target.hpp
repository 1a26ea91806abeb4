#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "protocol/client_request.hpp"

namespace fanhub {

/// What the target of an HTTP request asks for.
struct RequestTarget {
  enum class Route : std::uint8_t { data, ws, sse, metrics, health, other };

  Route route = Route::other;
  /// For `/ws/data/{topic}` and `/sse`.
  std::vector<TopicKey> keys;
  SubscriptionOptions options;
};

/// Throws if a parameter is not valid.
RequestTarget parse_target(std::string_view text);

}  // namespace fanhub
