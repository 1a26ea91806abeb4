#pragma once

#include <cstddef>
#include <optional>

#include "position/selector.hpp"
#include "record/stream_keys.hpp"
#include "sync/notifier.hpp"

namespace fanhub {

/// What a client may read, and for how long.
struct Grant {
  Selector topics{{}, {""}};
  std::optional<Seconds> lifetime{};
};

/// What one socket may ask for.
struct Limits {
  static constexpr std::size_t max_message_bytes = std::size_t{64} << 10;
  /// A message to a hub with many streams also has room for any position that the hub gives.
  static std::size_t message_bytes_for(const StreamKeys& streams) {
    return streams.may_be_many() ? max_message_bytes + (std::size_t{1} << 20) : max_message_bytes;
  }
  static constexpr std::size_t max_topic_bytes = 1024;
  /// Each may have to be compared with every other topic of the socket and of its grant.
  static constexpr std::size_t max_patterns = 100;

  /// Topics, prefixes and patterns together.
  std::size_t max_topics = 0;
  /// Requests a second, after a burst of two for each of `max_topics`.
  double max_request_rate = 0;
};

/// What a socket that speaks the `/ws` protocol is held to.
struct ClientPolicy {
  Selector allowed;
  Limits limits;
};

}  // namespace fanhub
