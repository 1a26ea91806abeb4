#pragma once

#include <optional>
#include <string>

#include "hub/settings.hpp"

namespace fanhub::web {

/// How a client wants its topics, as it wrote that in a query or a request.
struct Options {
  std::string since;
  bool snapshot = false;
  std::optional<std::string> latest;

  /// A subscription with no topics and no format yet. Throws if the hub cannot serve it.
  [[nodiscard]] Subscription resolve(const HubSettings& hub) const;
  bool operator==(const Options&) const = default;
};

}  // namespace fanhub::web
