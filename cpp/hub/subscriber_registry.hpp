#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <span>
#include <unordered_map>
#include <vector>

#include "hub/catch_up_queue.hpp"
#include "hub/live_streams.hpp"
#include "hub/router.hpp"
#include "hub/settings.hpp"
#include "sync/log.hpp"

namespace fanhub {

/// The subscribers, and where each stands in each stream: live, or on a catch-up of its own.
/// Holds them to the hub's byte budget.
class SubscriberRegistry {
 public:
  /// `on_demand` is called when a subscriber starts to wait for a page or a step of its snapshot.
  SubscriberRegistry(const HubSettings& settings, Log& log, std::function<void()> on_demand);

  /// It is live in every stream, until Placement has seen to its `since`.
  Subscriber& add(std::shared_ptr<Sink> sink, SubscriptionSpec spec);
  void remove(Subscriber& subscriber, EndReason why);
  void change_feed(Subscriber& subscriber, FeedKey feed_key);
  [[nodiscard]] Subscriber* find(const Sink* sink);
  [[nodiscard]] std::vector<Subscriber*> all();
  /// Null stands for the live reader.
  [[nodiscard]] Position position(const Subscriber* subscriber) const;
  /// Only the marks in which the subscriber's position differs from the live reader's.
  [[nodiscard]] Position own_marks(const Subscriber& subscriber) const;
  /// Those for whom the stream may have records.
  [[nodiscard]] std::vector<Subscriber*> readers_of(std::string_view key);

  /// A subscriber with no room for them gets a gap.
  void offer_dispatched(Subscriber& subscriber, std::span<const Slice> slices);
  void tell(Subscriber& subscriber, const Gap& gap);

  /// Keep `Feed::streams` up to date.
  void add_to_feeds(const LiveState& live);
  void remove_from_feeds(const std::string& key);
  /// The subscriber has missed the rest of a stream that has ended.
  void tell_of_end(Subscriber& subscriber, StreamTag stream, const Mark& since);

  // Catching up.

  /// Puts the subscriber at `cursor`, to be fed from there when it has room.
  void catch_up_from(Subscriber& subscriber, StreamTag stream, const Cursor& cursor);
  /// Ends live delivery, as when a sink is full. What follows `mark` is read from Redis once it has
  /// room.
  void fall_behind(Subscriber& subscriber, StreamTag stream, const Mark& mark);
  /// Has it catch up from where it stands now, without the page that is being distributed.
  void hold_still(Subscriber& subscriber, StreamTag stream);
  void rejoin(Subscriber& subscriber, StreamTag stream);
  void remove_catch_up(Subscriber& subscriber, StreamTag stream);
  /// For one that becomes live in the stream.
  void warn_of_holes(Subscriber& subscriber, StreamTag stream, EntryId deletions_reported_through);
  /// For one that has become `held`, and for one that has ceased to be.
  void hold(Subscriber& subscriber);
  void release(Subscriber& subscriber);
  /// Queues the catch-up for a page if its sink has room. If not, the sink will ask to resume.
  void enqueue(CatchUp& catch_up);
  void resume(Subscriber& subscriber);
  /// Work that was passed over may be done now.
  void demand() { on_demand_(); }

  // Snapshots.

  /// Keeps a subscriber where it is in every stream, and puts it in line for a step.
  void hold_for_snapshot(Subscriber& subscriber);
  /// Puts it in line if its sink wants more. If not, the sink will ask to resume.
  void await_snapshot_turn(Subscriber& subscriber);
  [[nodiscard]] bool has_snapshot_turn() const { return !snapshot_turns_.empty(); }
  /// Null if the next in line has left, or wants no more for now.
  Subscriber* take_snapshot_turn();
  void finish_snapshot(Subscriber& subscriber);

  /// If the budget is spent, takes records back from those who have held them longest.
  void reclaim();
  /// The part of that which concerns catch-ups.
  void drop_for_catch_ups();
  void hurry_throttled();

  [[nodiscard]] LiveStreams& streams() { return streams_; }
  [[nodiscard]] const LiveStreams& streams() const { return streams_; }
  [[nodiscard]] LiveState& live_state(StreamTag stream) { return streams_.at(stream); }
  [[nodiscard]] const Router& router() const { return router_; }
  [[nodiscard]] CatchUpQueue& queue() { return queue_; }
  [[nodiscard]] const std::shared_ptr<BufferedBytes>& budget() const { return budget_; }

  struct Counts {
    std::int64_t subscribers = 0;
    std::int64_t sockets = 0;
    std::int64_t catching_up = 0;
    std::int64_t gaps = 0;
  };
  [[nodiscard]] Counts counts() const;
  [[nodiscard]] bool empty() const { return subscribers_.empty(); }

 private:
  /// Finds the streams of a feed that the subscriber has just made.
  void name_streams(const Subscriber& subscriber);

  void open_backlog(Backlog& backlog, const FeedKey& feed_key) const;
  void shed(Subscriber& subscriber);
  void queue_for_snapshot(Subscriber& subscriber);

  const HubSettings& settings_;
  Log& log_;
  std::function<void()> on_demand_;
  std::shared_ptr<BufferedBytes> budget_ = std::make_shared<BufferedBytes>(0);
  LiveStreams streams_{settings_};
  std::unordered_map<const Sink*, Subscriber> subscribers_;
  /// How much of the budget may be spent before throttled backlogs are next released.
  std::size_t hurry_at_ = settings_.max_buffered / 2;
  Router router_;
  CatchUpQueue queue_;
  std::deque<const Sink*> snapshot_turns_;
  std::int64_t gaps_ = 0;
  /// How many catch-ups sockets have.
  std::size_t remote_catch_ups_ = 0;
};

}  // namespace fanhub
