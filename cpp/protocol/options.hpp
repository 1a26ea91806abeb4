#pragma once

#include <optional>
#include <string>

#include "hub/settings.hpp"

namespace fanhub {

/// How a client wants its topics, as it wrote that in a query or a request.
struct SubscriptionOptions {
  std::string since;
  bool snapshot = false;
  std::optional<std::string> latest;

  /// A subscription with no topics and no format yet. Throws if the hub cannot serve it.
  [[nodiscard]] SubscriptionSpec resolve(const HubSettings& hub) const;
  bool operator==(const SubscriptionOptions&) const = default;
};

}  // namespace fanhub
