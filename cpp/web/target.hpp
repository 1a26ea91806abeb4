#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "web/request.hpp"

namespace fanhub::web {

/// What the target of an HTTP request asks for.
struct Target {
  enum class Route : std::uint8_t { data, protocol, events, metrics, health, other };

  Route route = Route::other;
  /// For `/ws/data/{topic}` and `/sse`.
  std::vector<Key> keys;
  Options options;
};

/// Throws if a parameter is not valid.
Target parse_target(std::string_view text);

}  // namespace fanhub::web
