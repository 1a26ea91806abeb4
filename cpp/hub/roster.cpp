#include "hub/roster.hpp"

#include <algorithm>
#include <utility>

namespace fanhub {

Roster::Roster(const HubSettings& settings, Log& log, std::function<void()> on_demand)
    : settings_(settings),
      log_(log),
      on_demand_(std::move(on_demand)),
      tracks_(settings.streams.size()),
      queue_(settings.streams.size()) {}

Subscriber& Roster::add(std::shared_ptr<Sink> sink, Subscription subscription) {
  Subscriber* const earlier = router_.named(subscription.name);
  // One record for each of very many keys takes more room than a queue should.
  const std::size_t limit = subscription.interest.latest
                                ? std::max(settings_.max_buffer, settings_.max_buffered / 4)
                                : settings_.max_buffer;
  sink->edit([&](Backlog& backlog) { backlog.open(budget_, limit); });
  Subscriber& subscriber = subscribers_[sink.get()];
  subscriber.sink = std::move(sink);
  subscriber.name = std::move(subscription.name);
  subscriber.remote = subscription.remote;
  router_.add(subscriber, owned(subscriber, std::move(subscription.interest)));
  // Only now, so that `dispatch` finds a subscriber of that name at every moment.
  if (earlier != nullptr) remove(*earlier, Ending::unsubscribed);

  subscription.since.resize(tracks_.size());
  for (std::size_t stream = 0; stream < tracks_.size(); ++stream) {
    const Cursor& live = tracks_[stream].cursor;
    Cursor cursor{.mark = subscription.since[stream].value_or(live.mark)};
    if (cursor.mark == live.mark) {
      warn_of_holes(subscriber, stream, {});
      continue;
    }
    if (cursor.mark.basis == Mark::Basis::oldest && !cursor.mark.counted()) {
      // "All there is" forgives what is gone by now, and nothing that goes later.
      cursor.mark.count = tracks_[stream].least_count;
      cursor.excused = std::min(live.excused, live.mark.id);
    }
    if (!cursor.mark.counted()) {
      // What is removed from now on can be noticed.
      cursor.first = live.first;
      cursor.removed = live.removed;
    }
    place(subscriber, stream, cursor);
  }
  return subscriber;
}

void Roster::remove(Subscriber& subscriber, Ending why) {
  const Position scanned = position(&subscriber);
  const std::shared_ptr<Sink> sink = subscriber.sink;
  for (auto& [stream, trail] : subscriber.trails) queue_.remove(trail);
  router_.remove(subscriber);
  subscribers_.erase(sink.get());
  sink->end(why, scanned);
}

void Roster::retune(Subscriber& subscriber, Interest interest) {
  router_.move(subscriber, owned(subscriber, std::move(interest)));
}

Interest Roster::owned(const Subscriber& subscriber, Interest interest) const {
  if (interest.format.positioned() && tracks_.size() > 1) interest.owner = subscriber.sink.get();
  return interest;
}

Subscriber* Roster::find(const Sink* sink) {
  const auto found = subscribers_.find(sink);
  return found == subscribers_.end() ? nullptr : &found->second;
}

std::vector<Subscriber*> Roster::all() {
  std::vector<Subscriber*> all;
  all.reserve(subscribers_.size());
  for (auto& [sink, subscriber] : subscribers_) all.push_back(&subscriber);
  return all;
}

Position Roster::position(const Subscriber* subscriber) const {
  Position position;
  for (const Track& track : tracks_) position.push_back(track.cursor.mark);
  if (subscriber == nullptr) return position;
  for (const auto& [stream, trail] : subscriber->trails) position[stream] = trail.cursor.mark;
  return position;
}

void Roster::give(Subscriber& subscriber, std::span<const Slice> slices) {
  if (!slices.empty() && !subscriber.sink->offer(slices)) {
    subscriber.sink->edit([&](Backlog& backlog) { backlog.put(slices); });
  }
}

void Roster::tell(Subscriber& subscriber, const Gap& gap) {
  subscriber.sink->edit([&](Backlog& backlog) { gaps_ += backlog.put(gap) ? 1 : 0; });
}

void Roster::place(Subscriber& subscriber, std::size_t stream, const Cursor& cursor) {
  const auto [at, is_new] = subscriber.trails.try_emplace(stream);
  Trail& trail = at->second;
  if (is_new) {
    trail.subscriber = &subscriber;
    trail.stream = stream;
    trail.scanned = tracks_[stream].entries;
  }
  queue_.remove(trail);
  trail.cursor = cursor;
  trail.taking.reset();
  trail.confirmed = false;
  enqueue(trail);
}

void Roster::rejoin(Subscriber& subscriber, std::size_t stream) {
  Trail& trail = subscriber.trails.at(stream);
  const EntryId excused = trail.taking.value_or(trail.cursor).excused;
  queue_.remove(trail);
  subscriber.trails.erase(stream);
  warn_of_holes(subscriber, stream, excused);
  subscriber.sink->rejoined();
}

// The live reader reports deletions ahead of it once, to those who are live at the time.
void Roster::warn_of_holes(Subscriber& subscriber, std::size_t stream, EntryId excused) {
  const Cursor& live = tracks_[stream].cursor;
  if (live.excused <= std::max(live.mark.id, excused)) return;
  tell(subscriber,
       {.cause = Gap::Cause::deleted, .stream = stream, .since = live.mark, .until = live.excused});
}

void Roster::enqueue(Trail& trail) {
  if (trail.subscriber->awaits_snapshot) return;
  bool wanted = false;
  trail.subscriber->sink->edit([&](Backlog& backlog) { wanted = backlog.wants_more(); });
  if (!wanted) return;
  const bool asks = !trail.confirmed || trail.cursor.mark.id < tracks_[trail.stream].cursor.mark.id;
  queue_.add(trail, asks);
  if (asks) on_demand_();
}

void Roster::resume(Subscriber& subscriber) {
  if (subscriber.awaits_snapshot) return;
  // This may run inside a call to the sink, so it asks the sink nothing.
  for (auto& [stream, trail] : subscriber.trails) {
    if (!trail.taking) queue_.add(trail, true);
  }
  on_demand_();
}

void Roster::hold(Subscriber& subscriber, std::int64_t serial) {
  subscriber.awaits_snapshot = serial;
  for (std::size_t stream = 0; stream < tracks_.size(); ++stream) {
    place(subscriber, stream, tracks_[stream].cursor);
  }
}

void Roster::release(Subscriber& subscriber) {
  subscriber.awaits_snapshot.reset();
  for (std::size_t stream = 0; stream < tracks_.size(); ++stream) {
    const auto trail = subscriber.trails.find(stream);
    if (trail == subscriber.trails.end()) continue;
    if (trail->second.cursor.mark == tracks_[stream].cursor.mark) {
      rejoin(subscriber, stream);
    } else {
      enqueue(trail->second);
    }
  }
}

void Roster::reclaim() {
  const std::size_t limit = settings_.max_buffered;
  if (*budget_ <= limit) return;

  const auto oldest_run = [](Subscriber& subscriber) {
    std::optional<std::uint64_t> serial;
    subscriber.sink->edit([&](Backlog& backlog) { serial = backlog.oldest_run(); });
    return serial;
  };
  std::vector<std::pair<std::uint64_t, Subscriber*>> holders;
  for (auto& [sink, subscriber] : subscribers_) {
    if (const auto serial = oldest_run(subscriber)) holders.emplace_back(*serial, &subscriber);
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
    if (!oldest_run(*subscriber)) continue;
    log_.write(Level::warning, "dropped", [] {
      return std::string(
          "dropped a socket that stalled inside a large record: max_buffered is spent");
    });
    subscriber->sink->drop();
  }
}

void Roster::shed(Subscriber& subscriber) {
  Backlog::Shed shed;
  subscriber.sink->edit([&](Backlog& backlog) { shed = backlog.shed(); });
  gaps_ += shed.gaps;
  for (const auto& [stream, mark] : shed.rewinds) place(subscriber, stream, {.mark = mark});
  if (subscriber.feed->interest->owner == nullptr) return;
  // The positions in the batch that it was about to take lie beyond what it has just given up.
  for (auto& [stream, trail] : subscriber.trails) {
    if (trail.taking) place(subscriber, stream, Cursor(trail.cursor));
  }
}

Roster::Census Roster::census() const {
  Census census{.subscribers = std::ssize(subscribers_), .gaps = gaps_};
  for (const auto& [sink, subscriber] : subscribers_) {
    const bool behind = std::ranges::any_of(subscriber.trails, [this](const auto& entry) {
      return entry.second.cursor.mark.id < tracks_[entry.first].cursor.mark.id;
    });
    census.sockets += subscriber.remote ? 1 : 0;
    census.catching_up += behind ? 1 : 0;
  }
  return census;
}

}  // namespace fanhub
