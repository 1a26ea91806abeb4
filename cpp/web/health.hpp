#pragma once

#include <functional>
#include <optional>
#include <string>

#include "base/outcome.hpp"

namespace fanhub::web {

/// What clients and operators may be told of the hub.
struct Health {
  /// Why the hub is unhealthy, if it is.
  std::function<std::optional<std::string>()> problem;
  /// The hub's statistics. They take time in proportion to its subscribers.
  std::function<Figures()> stats;
};

}  // namespace fanhub::web
