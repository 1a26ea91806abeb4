#pragma once

#include <functional>
#include <optional>
#include <string>

#include "sync/future.hpp"

namespace fanhub {

/// What clients and operators may be told of the hub.
struct Health {
  /// Why the hub is unhealthy, if it is.
  std::function<std::optional<std::string>()> problem;
  /// The hub's statistics. They take time in proportion to its subscribers.
  std::function<Stats()> stats;
  /// Those and its workers' statistics, as Prometheus text.
  std::function<std::string()> metrics{};
  /// The WebSockets and event streams that it feeds, through any server.
  std::function<std::size_t()> connections{};
  std::function<void()> count_refusal{};
};

}  // namespace fanhub
