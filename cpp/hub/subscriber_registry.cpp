#include "hub/subscriber_registry.hpp"

#include <algorithm>
#include <utility>

namespace fanhub {
namespace {

void keep_snapshot_promise(const Subscriber& subscriber) {
  if (subscriber.snapshot && subscriber.snapshot->given) subscriber.snapshot->given->succeed();
}

bool wants_snapshot_step(const Subscriber& subscriber) {
  bool wanted = true;
  if (subscriber.snapshot->waits_for_drain) {
    subscriber.sink->edit([&](Backlog& backlog) { wanted = backlog.is_drained_or_notify(); });
  }
  return wanted;
}

}  // namespace

SubscriberRegistry::SubscriberRegistry(const HubSettings& settings, Log& log,
                                       std::function<void()> on_demand)
    : settings_(settings),
      log_(log),
      on_demand_(std::move(on_demand)),
      live_states_(settings.streams.size()),
      queue_(settings.streams.size()) {}

Subscriber& SubscriberRegistry::add(std::shared_ptr<Sink> sink, SubscriptionSpec spec) {
  Subscriber* const earlier = router_.named(spec.name);
  sink->edit([&](Backlog& backlog) { open_backlog(backlog, spec.feed_key); });

  Subscriber& subscriber = subscribers_[sink.get()];
  subscriber.sink = std::move(sink);
  subscriber.name = std::move(spec.name);
  subscriber.remote = spec.remote;
  router_.add(subscriber, std::move(spec.feed_key));
  // Only now, so that `dispatch` finds a subscriber of that name at every moment.
  if (earlier != nullptr) remove(*earlier, EndReason::unsubscribed);

  spec.since.resize(live_states_.size());
  for (std::size_t stream = 0; stream < live_states_.size(); ++stream) {
    const Cursor& live = live_states_[stream].cursor;
    Cursor cursor{.mark = spec.since[stream].value_or(live.mark)};
    if (cursor.mark == live.mark) {
      warn_of_holes(subscriber, stream, {});
      continue;
    }
    if (cursor.mark.basis == Mark::Basis::oldest && !cursor.mark.counted()) {
      // "All there is" forgives what is gone by now, and nothing that goes later.
      cursor.mark.count = live_states_[stream].least_count;
      cursor.deletions_reported_through = std::min(live.deletions_reported_through, live.mark.id);
    }
    if (!cursor.mark.counted()) {
      // What is removed from now on can be noticed.
      cursor.first = live.first;
      cursor.removed = live.removed;
    }
    catch_up_from(subscriber, stream, cursor);
  }
  return subscriber;
}

void SubscriberRegistry::open_backlog(Backlog& backlog, const FeedKey& feed_key) const {
  // `latest` holds a record for each of what may be very many keys, so its backlog may be larger.
  backlog.open(budget_,
               std::max(settings_.max_buffer, feed_key.latest ? settings_.max_buffered / 4 : 0));
}

void SubscriberRegistry::remove(Subscriber& subscriber, EndReason why) {
  const Position scanned = position(&subscriber);
  const std::shared_ptr<Sink> sink = subscriber.sink;
  for (auto& [stream, catch_up] : subscriber.catch_ups) queue_.remove(catch_up);
  if (why == EndReason::unsubscribed) keep_snapshot_promise(subscriber);
  router_.remove(subscriber);
  subscribers_.erase(sink.get());
  sink->end(why, scanned);
}

void SubscriberRegistry::change_feed(Subscriber& subscriber, FeedKey feed_key) {
  router_.move(subscriber, std::move(feed_key));
}

Subscriber* SubscriberRegistry::find(const Sink* sink) {
  const auto found = subscribers_.find(sink);
  return found == subscribers_.end() ? nullptr : &found->second;
}

std::vector<Subscriber*> SubscriberRegistry::all() {
  std::vector<Subscriber*> all;
  all.reserve(subscribers_.size());
  for (auto& [sink, subscriber] : subscribers_) all.push_back(&subscriber);
  return all;
}

Position SubscriberRegistry::position(const Subscriber* subscriber) const {
  Position position;
  for (const LiveState& live_state : live_states_) position.push_back(live_state.cursor.mark);
  if (subscriber == nullptr) return position;
  for (const auto& [stream, catch_up] : subscriber->catch_ups)
    position[stream] = catch_up.cursor.mark;
  return position;
}

void SubscriberRegistry::offer_dispatched(Subscriber& subscriber, std::span<const Slice> slices) {
  if (!subscriber.awaits_snapshot()) {
    if (!subscriber.sink->offer(slices)) tell(subscriber, Gap{});
  } else if (Backlog& waiting = subscriber.snapshot->dispatched; waiting.has_room()) {
    waiting.put(slices);
  } else {
    gaps_ += waiting.put(Gap{}) ? 1 : 0;
  }
}

void SubscriberRegistry::tell(Subscriber& subscriber, const Gap& gap) {
  subscriber.sink->edit([&](Backlog& backlog) { gaps_ += backlog.put(gap) ? 1 : 0; });
}

void SubscriberRegistry::catch_up_from(Subscriber& subscriber, std::size_t stream,
                                       const Cursor& cursor) {
  const auto [at, is_new] = subscriber.catch_ups.try_emplace(stream);
  CatchUp& catch_up = at->second;
  if (is_new) {
    catch_up.subscriber = &subscriber;
    catch_up.stream = stream;
    catch_up.scanned = live_states_[stream].entries;
  }
  queue_.remove(catch_up);
  catch_up.cursor = cursor;
  catch_up.step.reset();
  catch_up.confirmed = false;
  enqueue(catch_up);
}

void SubscriberRegistry::fall_behind(Subscriber& subscriber, std::size_t stream, const Mark& mark) {
  catch_up_from(
      subscriber, stream,
      {.mark = mark,
       .deletions_reported_through = live_states_[stream].cursor.deletions_reported_through});
}

void SubscriberRegistry::hold_still(Subscriber& subscriber, std::size_t stream) {
  const auto own = subscriber.catch_ups.find(stream);
  const LiveState& live = live_states_[stream];
  catch_up_from(subscriber, stream,
                own == subscriber.catch_ups.end() ? live.before_page.value_or(live.cursor)
                                                  : own->second.cursor);
}

void SubscriberRegistry::rejoin(Subscriber& subscriber, std::size_t stream) {
  CatchUp& catch_up = subscriber.catch_ups.at(stream);
  const EntryId deletions_reported_through =
      (catch_up.step ? catch_up.step->next : catch_up.cursor).deletions_reported_through;
  queue_.remove(catch_up);
  subscriber.catch_ups.erase(stream);
  warn_of_holes(subscriber, stream, deletions_reported_through);
  subscriber.sink->rejoined();
}

// The live reader reports deletions ahead of it once, to those who are live at the time.
void SubscriberRegistry::warn_of_holes(Subscriber& subscriber, std::size_t stream,
                                       EntryId deletions_reported_through) {
  const Cursor& live = live_states_[stream].cursor;
  if (live.deletions_reported_through <= std::max(live.mark.id, deletions_reported_through)) return;
  tell(subscriber, {.cause = Gap::Cause::deleted,
                    .stream = stream,
                    .since = live.mark,
                    .until = live.deletions_reported_through});
}

void SubscriberRegistry::enqueue(CatchUp& catch_up) {
  if (catch_up.subscriber->awaits_snapshot()) return;
  bool wanted = false;
  catch_up.subscriber->sink->edit([&](Backlog& backlog) { wanted = backlog.has_room_or_notify(); });
  if (!wanted) return;
  const bool asks =
      !catch_up.confirmed || catch_up.cursor.mark.id < live_states_[catch_up.stream].cursor.mark.id;
  queue_.add(catch_up, asks);
  if (asks) on_demand_();
}

void SubscriberRegistry::resume(Subscriber& subscriber) {
  // This may run inside a call to the sink, so it asks the sink nothing.
  if (subscriber.awaits_snapshot()) {
    queue_for_snapshot(subscriber);
    return;
  }
  for (auto& [stream, catch_up] : subscriber.catch_ups) {
    if (!catch_up.step) queue_.add(catch_up, true);
  }
  on_demand_();
}

void SubscriberRegistry::hold_for_snapshot(Subscriber& subscriber) {
  subscriber.snapshot->unfinished = true;
  open_backlog(subscriber.snapshot->dispatched, *subscriber.feed->feed_key);
  for (std::size_t stream = 0; stream < live_states_.size(); ++stream)
    hold_still(subscriber, stream);
  await_snapshot_turn(subscriber);
}

void SubscriberRegistry::await_snapshot_turn(Subscriber& subscriber) {
  if (wants_snapshot_step(subscriber)) queue_for_snapshot(subscriber);
}

void SubscriberRegistry::queue_for_snapshot(Subscriber& subscriber) {
  if (std::exchange(subscriber.snapshot->queued, true)) return;
  snapshot_turns_.push_back(subscriber.sink.get());
  on_demand_();
}

Subscriber* SubscriberRegistry::take_snapshot_turn() {
  Subscriber* const subscriber = find(snapshot_turns_.front());
  snapshot_turns_.pop_front();
  if (subscriber == nullptr || !subscriber->snapshot) return nullptr;
  subscriber->snapshot->queued = false;
  return subscriber->awaits_snapshot() && wants_snapshot_step(*subscriber) ? subscriber : nullptr;
}

void SubscriberRegistry::finish_snapshot(Subscriber& subscriber) {
  subscriber.snapshot->finish();
  for (Backlog& waiting = subscriber.snapshot->dispatched; !waiting.empty();) {
    if (const auto slice = waiting.take(std::numeric_limits<std::size_t>::max())) {
      subscriber.sink->give({&*slice, 1});
    } else if (const auto gap = waiting.take_gap()) {
      subscriber.sink->edit([&](Backlog& backlog) { backlog.put(*gap); });
    }
  }
  keep_snapshot_promise(subscriber);
  for (std::size_t stream = 0; stream < live_states_.size(); ++stream) {
    const auto catch_up = subscriber.catch_ups.find(stream);
    if (catch_up == subscriber.catch_ups.end()) continue;
    if (catch_up->second.cursor.mark == live_states_[stream].cursor.mark) {
      rejoin(subscriber, stream);
    } else {
      enqueue(catch_up->second);
    }
  }
}

void SubscriberRegistry::reclaim() {
  const std::size_t limit = settings_.max_buffered;
  if (*budget_ <= limit) return;

  const auto oldest_slice = [](Subscriber& subscriber) {
    std::optional<std::uint64_t> serial;
    subscriber.sink->edit([&](Backlog& backlog) { serial = backlog.oldest_slice(); });
    return serial || !subscriber.snapshot ? serial : subscriber.snapshot->dispatched.oldest_slice();
  };
  std::vector<std::pair<std::uint64_t, Subscriber*>> holders;
  for (auto& [sink, subscriber] : subscribers_) {
    if (const auto serial = oldest_slice(subscriber)) holders.emplace_back(*serial, &subscriber);
  }
  std::ranges::sort(holders, {}, &decltype(holders)::value_type::first);
  // Freeing more than the excess keeps this search rare.
  for (const auto& [serial, subscriber] : holders) {
    if (*budget_ <= limit / 4 * 3) return;
    shed(*subscriber);
  }
  // What is left is held by sockets that stalled inside large records. They can only be dropped.
  for (const auto& [serial, subscriber] : holders) {
    if (*budget_ <= limit / 4 * 3) return;
    if (!oldest_slice(*subscriber)) continue;
    log_.write(Level::warning, "dropped", [] {
      return std::string(
          "dropped a socket that stalled inside a large record: max_buffered is spent");
    });
    subscriber->sink->drop();
  }
}

void SubscriberRegistry::shed(Subscriber& subscriber) {
  Backlog::Shed shed;
  subscriber.sink->edit([&](Backlog& backlog) {
    // A socket with nothing to write would never show life again.
    if (backlog.oldest_slice()) shed = backlog.shed();
  });
  gaps_ += shed.gaps;
  for (const auto& [stream, mark] : shed.rewinds) catch_up_from(subscriber, stream, {.mark = mark});
  if (!subscriber.snapshot) return;
  gaps_ += subscriber.snapshot->dispatched.shed().gaps;
  subscriber.snapshot->dispatched.progressed();
  if (!shed.snapshot_serial) return;
  subscriber.snapshot->cursor.next = *shed.snapshot_serial;
  subscriber.snapshot->waits_for_drain = true;
  keep_snapshot_promise(subscriber);
  hold_for_snapshot(subscriber);
}

SubscriberRegistry::Counts SubscriberRegistry::counts() const {
  Counts counts{.subscribers = std::ssize(subscribers_), .gaps = gaps_};
  for (const auto& [sink, subscriber] : subscribers_) {
    const bool behind = std::ranges::any_of(subscriber.catch_ups, [this](const auto& entry) {
      return entry.second.cursor.mark.id < live_states_[entry.first].cursor.mark.id;
    });
    counts.sockets += subscriber.remote ? 1 : 0;
    counts.catching_up += behind ? 1 : 0;
  }
  return counts;
}

}  // namespace fanhub
