#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "hub/retained.hpp"
#include "hub/sink.hpp"
#include "hub/subscription_spec.hpp"
#include "position/continuity.hpp"
#include "sync/future.hpp"

namespace fanhub {

struct Subscriber;

/// The subscribers with one feed key. The records of a page are picked once for all of them.
struct Feed {
  const FeedKey* feed_key = nullptr;
  std::vector<Subscriber*> members;
  /// In a hub that narrows positions, the streams of its topics, in order.
  std::vector<StreamTag> streams;

  // These two are set only while a page is being distributed.
  /// The BatchEncoder's audiences that this feed is in.
  std::vector<std::uint32_t> audiences;
  /// The members that are catching up and take the page.
  std::vector<Subscriber*> catching_up;
};

/// A subscriber's own place in a stream in which it is not live.
struct CatchUp {
  /// What taking a page does to it.
  struct Step {
    Cursor next;
    /// To be told before the page's records.
    std::optional<Gap> gap;
    std::int64_t entries = 0;
  };

  Subscriber* subscriber = nullptr;
  StreamTag stream = no_stream;
  Cursor cursor;
  /// Set while it takes the page that is being distributed.
  std::optional<Step> step;
  /// The cursor is ahead of the live reader and Redis has confirmed it, so it need only wait.
  bool confirmed = false;
  /// Entries scanned, less those that the live reader had passed when the catch-up began.
  std::int64_t scanned = 0;

  // Its places in a CatchUpQueue.
  std::optional<std::multimap<EntryId, CatchUp*>::iterator> by_place;
  std::optional<std::list<CatchUp*>::iterator> by_turn;
};

/// A subscriber's way through its snapshot. It outlasts the last step, in case records of the
/// snapshot are taken back.
struct SnapshotProgress {
  void finish() {
    unfinished = false;
    cursor.pin.reset();
  }

  Retained::Cursor cursor;
  /// Each step waits until the last has been consumed.
  bool waits_for_drain = false;
  /// There is more to give. Meanwhile the subscriber is held where it subscribed, in every stream.
  bool unfinished = true;
  /// It is in line for a step.
  bool queued = false;
  /// Answered when all has been given, or when no more will be until some is consumed.
  Promise given;
  /// Records that are dispatched meanwhile. They cannot wait in Redis, and must not come first.
  Backlog dispatched;
};

/// What is left of a subscription's `since` in a hub with a prefix.
struct LaterStart {
  /// For streams that the hub does not know. Another process may have found them sooner.
  Position marks;
  /// The number of the search by whose end those must have been found.
  std::uint64_t search = 0;
  /// For all other streams.
  Mark rest = Mark::origin();
};

/// The hub's record of one subscription: where its records go, and where it stands.
struct Subscriber {
  [[nodiscard]] bool awaits_snapshot() const { return snapshot && snapshot->unfinished; }
  /// It stands still in every stream, on catch-ups that are not in the queue.
  [[nodiscard]] bool held() const { return awaits_snapshot() || (start && !start->marks.empty()); }

  std::shared_ptr<Sink> sink;
  std::string name;
  /// As in SubscriptionSpec.
  bool remote = false;
  bool throttled = false;
  /// `Sink::defer` has taken records that have not been passed on yet.
  bool deferring = false;
  /// Null unless it asked for one.
  std::unique_ptr<SnapshotProgress> snapshot;
  /// Where it starts in streams that are yet to be found. Null if that is at their first entries.
  std::unique_ptr<LaterStart> start;
  Feed* feed = nullptr;
  std::size_t index_in_feed = 0;
  /// By stream. It is live in the others.
  std::map<StreamTag, CatchUp> catch_ups;
};

}  // namespace fanhub
