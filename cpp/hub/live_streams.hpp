#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "hub/settings.hpp"
#include "hub/subscriber.hpp"
#include "position/continuity.hpp"
#include "position/selector.hpp"

namespace fanhub {

/// The live reader's place in one stream.
struct LiveState {
  StreamTag stream = no_stream;
  std::string key;
  Cursor cursor{};
  /// While a live page is being distributed, where the cursor stood before it.
  std::optional<Cursor> before_page{};
  /// Where reading began.
  EntryId start{};
  /// Entries read since then.
  std::int64_t entries = 0;
  /// The cursor's count, or while holes hide that, the least that it can be.
  std::int64_t least_count = 0;
  /// The last page was at the stream's end.
  bool at_end = true;
  /// It has appeared since the start, and no page has been at its end yet.
  bool is_new = false;
  /// When the hub came to know of it, in ms since 1970.
  std::uint64_t found_ms = 0;
};

/// A stream of a prefix that has expired or been deleted.
struct EndedStream {
  std::string key;
  /// Where the live reader stood.
  Mark last;
  /// As far as can be known, no entry followed that.
  bool whole = false;
  /// When the hub came to know of it and of its end. 0 if it never had it.
  std::uint64_t found_ms = 0;
  std::uint64_t ended_ms = 0;

  /// Whether one who has no mark in the stream, and starts so, has missed entries of it.
  [[nodiscard]] bool was_missed_by(const Start& since) const;
  /// Whether one who stood at the mark has had all of the stream.
  [[nodiscard]] bool was_read_by(const Mark& mark) const { return whole && !mark.precedes(last); }
};

/// The streams that a hub reads now, and the last `max_streams` that have ended.
/// Only `key_of` may be called from other threads.
class LiveStreams {
 public:
  explicit LiveStreams(const HubSettings& settings);

  /// Returns the stream's state, which is new unless it was here.
  LiveState& add(const std::string& key);
  void end(EndedStream ended);

  [[nodiscard]] LiveState& at(StreamTag stream) { return live_.at(stream); }
  [[nodiscard]] const LiveState& at(StreamTag stream) const { return live_.at(stream); }
  [[nodiscard]] const LiveState* find(StreamTag stream) const;
  /// The key's last stream that has ended. Another may have taken its place.
  [[nodiscard]] const EndedStream* find_ended(StreamTag stream) const;
  [[nodiscard]] const std::map<StreamTag, LiveState>& all() const { return live_; }
  [[nodiscard]] const std::map<StreamTag, EndedStream>& all_ended() const { return ended_; }
  /// One with no marks yet.
  [[nodiscard]] Position new_position() const;
  [[nodiscard]] std::optional<std::string> key_of(StreamTag stream) const;

  /// Whether the stream may have records of these topics.
  [[nodiscard]] bool carries(std::string_view key, const Selector& topics) const {
    return !settings_.keys_are_topics() || topics.matches(key);
  }
  /// The streams that the positions of these topics' subscribers have marks for, in order.
  [[nodiscard]] std::vector<StreamTag> named_for(const Selector& topics) const;
  [[nodiscard]] std::size_t count_named_for(const Feed& feed) const {
    return settings_.narrows_positions() ? feed.streams.size() : live_.size();
  }

 private:
  const HubSettings& settings_;
  // Taken to add or remove a stream, and by other threads to read.
  mutable std::mutex mutex_;
  std::map<StreamTag, LiveState> live_;
  std::map<StreamTag, EndedStream> ended_;
  /// The keys of `ended_`, by when each first ended.
  std::deque<StreamTag> endings_;
};

}  // namespace fanhub
