#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "protocol/client_request.hpp"

namespace fanhub {

/// What the target of an HTTP request asks for.
struct RequestTarget {
  enum class Route : std::uint8_t { data, ws, sse, query, metrics, health, other };

  Route route = Route::other;
  /// For `/ws/data/{topic}`, `/sse` and queries.
  std::vector<TopicKey> keys;
  SubscriptionOptions options;
  /// A query's other parameters, decoded.
  std::vector<std::pair<std::string, std::string>> parameters;
};

/// Throws if a parameter is not valid.
RequestTarget parse_target(std::string_view text);

}  // namespace fanhub
