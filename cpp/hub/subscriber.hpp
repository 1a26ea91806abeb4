#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "hub/continuity.hpp"
#include "hub/selector.hpp"
#include "hub/sink.hpp"

namespace fanhub {

/// What decides the bytes that a subscriber gets.
struct Interest {
  Selector topics;
  Format format = nullptr;
  /// Keep only the newest record per topic and value of this field; if it is empty, per topic.
  std::optional<std::string> latest;

  bool operator<(const Interest& other) const {
    if (format != other.format) return std::less()(format, other.format);
    return std::tie(topics, latest) < std::tie(other.topics, other.latest);
  }
};

struct Subscription {
  Interest interest;
  /// If not empty, unique in the hub.
  std::string name;
  /// Empty for "from now".
  Start since;
  bool snapshot = false;
  /// A client on a socket, to whom `max_replay` applies.
  bool remote = false;
};

struct Subscriber;

/// The subscribers with one interest. Each batch is put together once for all of them.
struct Feed {
  const Interest* interest = nullptr;
  std::vector<Subscriber*> members;

  // Only while a batch is being routed:
  /// Which of the staged records belong here.
  std::vector<std::uint32_t> picks;
  /// The members who are catching up through this batch.
  std::vector<Subscriber*> takers;
};

/// A subscriber's own place in a stream in which it is not live.
struct Trail {
  Subscriber* subscriber = nullptr;
  std::size_t stream = 0;
  Cursor cursor;
  /// Where it will stand after the batch that it is being given.
  std::optional<Cursor> taking;
  /// The cursor is ahead of the live reader and Redis has confirmed it, so it need only wait.
  bool confirmed = false;
  /// Entries scanned, less those that the live reader had passed when the trail began.
  std::int64_t scanned = 0;

  // Its places in a TrailQueue.
  std::optional<std::multimap<EntryId, Trail*>::iterator> by_place;
  std::optional<std::list<Trail*>::iterator> by_turn;
};

struct Subscriber {
  std::shared_ptr<Sink> sink;
  std::string name;
  bool remote = false;
  Feed* feed = nullptr;
  /// Its index in the feed's members.
  std::size_t seat = 0;
  /// By stream. It is live in the others.
  std::map<std::size_t, Trail> trails;
};

}  // namespace fanhub
