#pragma once

#include <cstdint>
#include <string>

#include "hub/subscriber_registry.hpp"

namespace fanhub {

/// Gives subscribers their first place in each stream: when they subscribe, and with a prefix, when
/// a stream appears. It also takes their places in a stream that ends.
class Placement {
 public:
  Placement(const HubSettings& settings, SubscriberRegistry& registry)
      : settings_(settings), registry_(registry), streams_(registry.streams()) {}

  /// For one that has just been added to the registry.
  void place(Subscriber& subscriber, const Start& since);

  /// The live reader is to read it from its first entry.
  void add_stream(const std::string& key);
  /// Whoever has not had all of it gets a gap.
  void end_stream(const EndedStream& ended);

  /// A *search* finds all streams that there are when it begins. Subscribers wait for one if their
  /// positions name streams that the hub does not know.
  [[nodiscard]] bool wants_search() const { return wanted_search_ > searches_; }
  /// Returns the number that `searched` will have reached after the next one.
  std::uint64_t ask_for_search();
  [[nodiscard]] std::uint64_t searched() const { return searched_; }
  void begin_search() { ++searches_; }
  void end_search();

 private:
  void start_in(Subscriber& subscriber, const LiveState& live, Mark mark);
  /// Sees to the marks of streams that are not there.
  void start_later(Subscriber& subscriber, const Start& since);
  /// Of the streams that have come and gone since.
  void tell_of_missed(Subscriber& subscriber, const Start& since);

  const HubSettings& settings_;
  SubscriberRegistry& registry_;
  LiveStreams& streams_;
  /// The number of the last search that has begun, and of the last that a subscriber waits for.
  std::uint64_t searches_ = 0;
  std::uint64_t wanted_search_ = 0;
  /// That of the last that has ended.
  std::uint64_t searched_ = 0;
};

}  // namespace fanhub
