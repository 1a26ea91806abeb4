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
#include "hub/router.hpp"
#include "hub/settings.hpp"
#include "sync/log.hpp"

namespace fanhub {

/// The live reader's place in one stream.
struct LiveState {
  Cursor cursor;
  /// While a live page is being distributed, where the cursor stood before it.
  std::optional<Cursor> before_page{};
  /// Where reading began.
  EntryId start;
  /// Entries read since then.
  std::int64_t entries = 0;
  /// The cursor's count, or while holes hide that, the least that it can be.
  std::int64_t least_count = 0;
};

/// The subscribers, and where each stands in each stream: live, or on a catch-up of its own.
/// Holds them to the hub's byte budget.
class SubscriberRegistry {
 public:
  /// `on_demand` is called when a subscriber starts to wait for a page or a step of its snapshot.
  SubscriberRegistry(const HubSettings& settings, Log& log, std::function<void()> on_demand);

  Subscriber& add(std::shared_ptr<Sink> sink, SubscriptionSpec spec);
  void remove(Subscriber& subscriber, EndReason why);
  void change_feed(Subscriber& subscriber, FeedKey feed_key);
  [[nodiscard]] Subscriber* find(const Sink* sink);
  [[nodiscard]] std::vector<Subscriber*> all();
  [[nodiscard]] Position position(const Subscriber* subscriber) const;

  /// A subscriber with no room for them gets a gap.
  void offer_dispatched(Subscriber& subscriber, std::span<const Slice> slices);
  void tell(Subscriber& subscriber, const Gap& gap);

  // Catching up.

  /// Puts the subscriber at `cursor`, to be fed from there when it has room.
  void catch_up_from(Subscriber& subscriber, std::size_t stream, const Cursor& cursor);
  /// Ends live delivery, as when a sink is full. What follows `mark` is read from Redis once it has
  /// room.
  void fall_behind(Subscriber& subscriber, std::size_t stream, const Mark& mark);
  /// Has it catch up from where it stands now, without the page that is being distributed.
  void hold_still(Subscriber& subscriber, std::size_t stream);
  void rejoin(Subscriber& subscriber, std::size_t stream);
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

  [[nodiscard]] LiveState& live_state(std::size_t stream) { return live_states_[stream]; }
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
  void warn_of_holes(Subscriber& subscriber, std::size_t stream,
                     EntryId deletions_reported_through);
  void open_backlog(Backlog& backlog, const FeedKey& feed_key) const;
  void shed(Subscriber& subscriber);
  void queue_for_snapshot(Subscriber& subscriber);

  const HubSettings& settings_;
  Log& log_;
  std::function<void()> on_demand_;
  std::shared_ptr<BufferedBytes> budget_ = std::make_shared<BufferedBytes>(0);
  std::vector<LiveState> live_states_;
  std::unordered_map<const Sink*, Subscriber> subscribers_;
  Router router_;
  CatchUpQueue queue_;
  std::deque<const Sink*> snapshot_turns_;
  std::int64_t gaps_ = 0;
};

}  // namespace fanhub
