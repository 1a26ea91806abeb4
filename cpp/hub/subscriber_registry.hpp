#pragma once

#include <cstddef>
#include <cstdint>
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
  /// `on_demand` is called when a catch-up starts to wait for a page.
  SubscriberRegistry(const HubSettings& settings, Log& log, std::function<void()> on_demand);

  Subscriber& add(std::shared_ptr<Sink> sink, SubscriptionSpec spec);
  void remove(Subscriber& subscriber, EndReason why);
  void change_feed(Subscriber& subscriber, FeedKey feed_key);
  [[nodiscard]] Subscriber* find(const Sink* sink);
  [[nodiscard]] std::vector<Subscriber*> all();
  [[nodiscard]] Position position(const Subscriber* subscriber) const;

  /// Gives a subscriber slices that cannot be refused, or a gap.
  static void give(Subscriber& subscriber, std::span<const Slice> slices);
  void tell(Subscriber& subscriber, const Gap& gap);
  /// Puts the subscriber at `cursor`, to be fed from there when it has room.
  void place(Subscriber& subscriber, std::size_t stream, const Cursor& cursor);
  void rejoin(Subscriber& subscriber, std::size_t stream);
  /// Queues the catch-up for a page if its sink has room. If not, the sink will ask to resume.
  void enqueue(CatchUp& catch_up);
  void resume(Subscriber& subscriber);
  /// Keeps a subscriber where it is until `release`, so that its snapshot can come first.
  void hold(Subscriber& subscriber, std::int64_t serial);
  void release(Subscriber& subscriber);
  /// A catch-up that was passed over may be fed now.
  void demand() { on_demand_(); }
  /// If the budget is spent, takes records back from those who have held them longest.
  void reclaim();

  [[nodiscard]] LiveState& live_state(std::size_t stream) { return live_states_[stream]; }
  [[nodiscard]] const Router& router() const { return router_; }
  [[nodiscard]] CatchUpQueue& queue() { return queue_; }
  [[nodiscard]] const std::shared_ptr<Budget>& budget() const { return budget_; }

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
  void shed(Subscriber& subscriber);
  /// The feed key with its `owner` set, if it needs one.
  [[nodiscard]] FeedKey owned(const Subscriber& subscriber, FeedKey feed_key) const;

  const HubSettings& settings_;
  Log& log_;
  std::function<void()> on_demand_;
  std::shared_ptr<Budget> budget_ = std::make_shared<Budget>(0);
  std::vector<LiveState> live_states_;
  std::unordered_map<const Sink*, Subscriber> subscribers_;
  Router router_;
  CatchUpQueue queue_;
  std::int64_t gaps_ = 0;
};

}  // namespace fanhub
