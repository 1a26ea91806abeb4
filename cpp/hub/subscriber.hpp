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

#include "hub/format.hpp"
#include "hub/sink.hpp"
#include "position/continuity.hpp"
#include "position/selector.hpp"

namespace fanhub {

/// Records that a socket already gets through another of its subscribers.
struct Exclusion {
  Selector topics;
  /// For each stream, the id after which it gets them.
  std::vector<EntryId> from;
  /// It has had their retained records.
  bool snapshot = false;

  auto operator<=>(const Exclusion&) const = default;
};

/// What decides the bytes that a subscriber gets.
struct FeedKey {
  Selector topics;
  Format format;
  /// Keep only the newest record per topic and value of this field; if it is empty, per topic.
  std::optional<std::string> latest;
  /// Records of the topics that are left out.
  std::vector<Exclusion> exclusions{};
  /// Set by the registry if the bytes depend on where one subscriber stands in other streams.
  const Sink* owner = nullptr;

  auto operator<=>(const FeedKey&) const = default;
};

struct SubscriptionSpec {
  FeedKey feed_key;
  /// If not empty, unique in the hub.
  std::string name;
  /// Empty for "from now".
  Start since;
  /// What `since` was read from, if it is to be read again when the subscription begins.
  std::string since_text;
  bool snapshot = false;
  /// It comes back to a hub that keeps no history, so it starts with a gap.
  bool interrupted = false;
  /// A client on a socket, to whom `max_replay` applies.
  bool remote = false;
};

struct Subscriber;

/// The subscribers with one feed key. Each batch is put together once for all of them.
struct Feed {
  const FeedKey* feed_key = nullptr;
  std::vector<Subscriber*> members;

  // Only while a batch is being routed:
  /// Which of the staged records belong here.
  std::vector<std::uint32_t> picks;
  /// What its records' positions start with; null if they get none.
  const std::string* prefix = nullptr;
  /// The members who are catching up through this batch.
  std::vector<Subscriber*> catching_up;
};

/// A subscriber's own place in a stream in which it is not live.
struct CatchUp {
  Subscriber* subscriber = nullptr;
  std::size_t stream = 0;
  Cursor cursor;
  /// Where it will stand after the batch that it is being given.
  std::optional<Cursor> after_page;
  /// The cursor is ahead of the live reader and Redis has confirmed it, so it need only wait.
  bool confirmed = false;
  /// Entries scanned, less those that the live reader had passed when the catch-up began.
  std::int64_t scanned = 0;

  // Its places in a CatchUpQueue.
  std::optional<std::multimap<EntryId, CatchUp*>::iterator> by_place;
  std::optional<std::list<CatchUp*>::iterator> by_turn;
};

struct Subscriber {
  std::shared_ptr<Sink> sink;
  std::string name;
  bool remote = false;
  /// Its sink has deferred records.
  bool deferring = false;
  /// While it is held for its snapshot: the retained records' serial when it subscribed.
  std::optional<std::int64_t> awaits_snapshot;
  Feed* feed = nullptr;
  /// Its index in the feed's members.
  std::size_t index_in_feed = 0;
  /// By stream. It is live in the others.
  std::map<std::size_t, CatchUp> catch_ups;
};

}  // namespace fanhub
