#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <variant>

#include "hub/settings.hpp"
#include "hub/subscription_spec.hpp"

namespace fanhub {

/// A subscription's options as they were written: in Python, in a request of `/ws`, or in the query
/// of `/ws/data` or `/sse`. An option is named, checked and given its meaning here alone.
struct SubscriptionOptions {
  /// Nothing stands for a value of a type that no option takes.
  using Value = std::variant<std::monostate, bool, std::string, double>;

  /// Returns false if there is no such option. Throws if the value is not one that it takes.
  bool set(std::string_view name, const Value& value);
  /// The same for a query, in which "", "1" and "true" switch an option on, and "0" and "false"
  /// off.
  bool set_from_query(std::string_view name, const std::string& text);

  /// A subscription with no topics and no format yet. Throws if the hub cannot serve it.
  [[nodiscard]] SubscriptionSpec resolve(const HubSettings& hub) const;

  bool operator==(const SubscriptionOptions&) const = default;

  std::string since;
  bool snapshot = false;
  /// Events of `/ws` and `/sse` carry their record's time.
  bool time = false;
  Clock::duration throttle{};
  /// As in FeedKey.
  std::optional<std::string> latest;
  Filter where;
};

}  // namespace fanhub
