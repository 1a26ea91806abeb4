#pragma once

#include <compare>
#include <memory>
#include <optional>
#include <string>

#include "hub/exclusions.hpp"
#include "hub/format.hpp"
#include "os/clock.hpp"
#include "position/position.hpp"
#include "position/selector.hpp"
#include "record/filter.hpp"

namespace fanhub {

/// What decides which records a subscriber gets, and in what form. Subscribers with equal keys
/// share a feed.
struct FeedKey {
  Selector topics;
  Format format;
  /// Keep only the newest record per topic and value of this field; if it is empty, per topic.
  std::optional<std::string> latest;
  /// Null if there are none.
  std::shared_ptr<const Exclusions> exclusions{};
  Filter where{};

  auto operator<=>(const FeedKey&) const = default;
};

/// A subscription as it was asked for, from Python or on any route.
struct SubscriptionSpec {
  FeedKey feed_key;
  /// If not empty, unique in the hub.
  std::string name;
  Start since;
  /// What `since` was read from. A handler that is declared early has it read again at the start.
  std::string since_text;
  bool snapshot = false;
  /// As in `Backlog::throttle`.
  Clock::duration throttle{};
  /// A client on a socket, to whom `max_replay` applies.
  bool remote = false;
};

}  // namespace fanhub
