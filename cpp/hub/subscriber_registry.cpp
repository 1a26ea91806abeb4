#include "hub/subscriber_registry.hpp"

#include <algorithm>
#include <utility>

namespace fanhub {
namespace {

// About what a catch-up takes, with its places in the queue.
constexpr std::size_t catch_up_bytes = 512;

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
    : settings_(settings), log_(log), on_demand_(std::move(on_demand)) {}

Subscriber& SubscriberRegistry::add(std::shared_ptr<Sink> sink, SubscriptionSpec spec) {
  Subscriber* const earlier = router_.named(spec.name);
  sink->edit([&](Backlog& backlog) {
    open_backlog(backlog, spec.feed_key);
    backlog.throttle(spec.throttle);
  });

  Subscriber& subscriber = subscribers_[sink.get()];
  subscriber.sink = std::move(sink);
  subscriber.name = std::move(spec.name);
  subscriber.remote = spec.remote;
  subscriber.throttled = spec.throttle != Clock::duration::zero();
  router_.add(subscriber, std::move(spec.feed_key));
  subscriber.sink->joined(*subscriber.feed->feed_key);
  name_streams(subscriber);
  // Only now, so that `dispatch` finds a subscriber of that name at every moment.
  if (earlier != nullptr) remove(*earlier, EndReason::unsubscribed);
  return subscriber;
}

void SubscriberRegistry::name_streams(const Subscriber& subscriber) {
  Feed& feed = *subscriber.feed;
  if (settings_.narrows_positions() && feed.members.size() == 1)
    feed.streams = streams_.named_for(feed.feed_key->topics);
}

void SubscriberRegistry::add_to_feeds(const LiveState& live) {
  if (!settings_.narrows_positions()) return;
  std::vector<Feed*> feeds;
  router_.find_feeds(live.key, feeds);
  for (Feed* const feed : feeds)
    feed->streams.insert(std::ranges::lower_bound(feed->streams, live.stream), live.stream);
}

void SubscriberRegistry::remove_from_feeds(const std::string& key) {
  std::vector<Feed*> feeds;
  router_.find_feeds(key, feeds);
  for (Feed* const feed : feeds) std::erase(feed->streams, tag_of(key));
}

void SubscriberRegistry::tell_of_end(Subscriber& subscriber, StreamTag stream, const Mark& since) {
  tell(subscriber, {.cause = Gap::Cause::reset, .stream = stream, .since = since});
}

void SubscriberRegistry::open_backlog(Backlog& backlog, const FeedKey& feed_key) const {
  // `latest` holds a record for each of what may be very many keys, so its backlog may be larger.
  backlog.open(budget_,
               std::max(settings_.max_buffer, feed_key.latest ? settings_.max_buffered / 4 : 0));
}

void SubscriberRegistry::remove(Subscriber& subscriber, EndReason why) {
  const Position scanned = position(&subscriber);
  const std::shared_ptr<Sink> sink = subscriber.sink;
  while (!subscriber.catch_ups.empty())
    remove_catch_up(subscriber, subscriber.catch_ups.begin()->first);
  if (why == EndReason::unsubscribed) keep_snapshot_promise(subscriber);
  router_.remove(subscriber);
  subscribers_.erase(sink.get());
  sink->end(why, scanned);
}

void SubscriberRegistry::change_feed(Subscriber& subscriber, FeedKey feed_key) {
  router_.move(subscriber, std::move(feed_key));
  subscriber.sink->joined(*subscriber.feed->feed_key);
  name_streams(subscriber);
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
  Position position = streams_.new_position();
  const auto add = [&](const LiveState& live) {
    position.emplace_hint(position.end(), live.stream, live.cursor.mark);
  };
  if (subscriber != nullptr && settings_.narrows_positions()) {
    for (const StreamTag stream : subscriber->feed->streams) add(streams_.at(stream));
  } else {
    position.reserve(streams_.all().size());
    for (const auto& [stream, live] : streams_.all()) add(live);
  }
  if (subscriber == nullptr) return position;
  Position own = own_marks(*subscriber);
  if (own.empty()) return position;
  own.taken_ms = position.taken_ms;
  own.merge(position);
  return own;
}

Position SubscriberRegistry::own_marks(const Subscriber& subscriber) const {
  Position marks;
  for (const auto& [stream, catch_up] : subscriber.catch_ups) {
    if (catch_up.cursor.mark != streams_.at(stream).cursor.mark)
      marks.emplace_hint(marks.end(), stream, catch_up.cursor.mark);
  }
  if (subscriber.start)
    marks.insert(subscriber.start->marks.begin(), subscriber.start->marks.end());
  return marks;
}

std::vector<Subscriber*> SubscriberRegistry::readers_of(std::string_view key) {
  if (!settings_.keys_are_topics()) return all();
  std::vector<Feed*> feeds;
  router_.find_feeds(key, feeds);
  std::vector<Subscriber*> readers;
  for (const Feed* const feed : feeds)
    readers.insert(readers.end(), feed->members.begin(), feed->members.end());
  return readers;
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

void SubscriberRegistry::catch_up_from(Subscriber& subscriber, StreamTag stream,
                                       const Cursor& cursor) {
  const auto [at, is_new] = subscriber.catch_ups.try_emplace(stream);
  CatchUp& catch_up = at->second;
  if (is_new) {
    catch_up.subscriber = &subscriber;
    catch_up.stream = stream;
    catch_up.scanned = streams_.at(stream).entries;
    if (subscriber.remote) ++remote_catch_ups_;
  }
  queue_.remove(catch_up);
  catch_up.cursor = cursor;
  catch_up.step.reset();
  catch_up.confirmed = false;
  enqueue(catch_up);
}

void SubscriberRegistry::fall_behind(Subscriber& subscriber, StreamTag stream, const Mark& mark) {
  catch_up_from(
      subscriber, stream,
      {.mark = mark,
       .deletions_reported_through = streams_.at(stream).cursor.deletions_reported_through});
}

void SubscriberRegistry::hold_still(Subscriber& subscriber, StreamTag stream) {
  const auto own = subscriber.catch_ups.find(stream);
  const LiveState& live = streams_.at(stream);
  catch_up_from(subscriber, stream,
                own == subscriber.catch_ups.end() ? live.before_page.value_or(live.cursor)
                                                  : own->second.cursor);
}

void SubscriberRegistry::rejoin(Subscriber& subscriber, StreamTag stream) {
  CatchUp& catch_up = subscriber.catch_ups.at(stream);
  const EntryId deletions_reported_through =
      (catch_up.step ? catch_up.step->next : catch_up.cursor).deletions_reported_through;
  remove_catch_up(subscriber, stream);
  warn_of_holes(subscriber, stream, deletions_reported_through);
  subscriber.sink->rejoined();
}

void SubscriberRegistry::remove_catch_up(Subscriber& subscriber, StreamTag stream) {
  queue_.remove(subscriber.catch_ups.at(stream));
  subscriber.catch_ups.erase(stream);
  if (subscriber.remote) --remote_catch_ups_;
}

// The live reader reports deletions ahead of it once, to those who are live at the time.
void SubscriberRegistry::warn_of_holes(Subscriber& subscriber, StreamTag stream,
                                       EntryId deletions_reported_through) {
  const Cursor& live = streams_.at(stream).cursor;
  if (live.deletions_reported_through <= std::max(live.mark.id, deletions_reported_through)) return;
  tell(subscriber, {.cause = Gap::Cause::deleted,
                    .stream = stream,
                    .since = live.mark,
                    .until = live.deletions_reported_through});
}

void SubscriberRegistry::enqueue(CatchUp& catch_up) {
  if (catch_up.subscriber->held()) return;
  bool wanted = false;
  catch_up.subscriber->sink->edit([&](Backlog& backlog) { wanted = backlog.has_room_or_notify(); });
  if (!wanted) return;
  const bool asks =
      !catch_up.confirmed || catch_up.cursor.mark.id < streams_.at(catch_up.stream).cursor.mark.id;
  queue_.add(catch_up, asks);
  if (asks) on_demand_();
}

void SubscriberRegistry::resume(Subscriber& subscriber) {
  // This may run inside a call to the sink, so it asks the sink nothing.
  if (subscriber.awaits_snapshot()) {
    queue_for_snapshot(subscriber);
    return;
  }
  if (subscriber.held()) return;
  for (auto& [stream, catch_up] : subscriber.catch_ups) {
    if (!catch_up.step) queue_.add(catch_up, true);
  }
  on_demand_();
}

void SubscriberRegistry::hold_for_snapshot(Subscriber& subscriber) {
  subscriber.snapshot->unfinished = true;
  open_backlog(subscriber.snapshot->dispatched, *subscriber.feed->feed_key);
  hold(subscriber);
  await_snapshot_turn(subscriber);
}

void SubscriberRegistry::hold(Subscriber& subscriber) {
  const Selector& topics = subscriber.feed->feed_key->topics;
  for (const StreamTag stream : streams_.named_for(topics)) {
    if (streams_.carries(streams_.at(stream).key, topics)) hold_still(subscriber, stream);
  }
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
  release(subscriber);
}

void SubscriberRegistry::release(Subscriber& subscriber) {
  for (auto next = subscriber.catch_ups.begin(); next != subscriber.catch_ups.end();) {
    CatchUp& catch_up = (next++)->second;
    if (catch_up.cursor.mark == streams_.at(catch_up.stream).cursor.mark) {
      rejoin(subscriber, catch_up.stream);
    } else {
      enqueue(catch_up);
    }
  }
}

// A socket that is behind in each of many streams holds much, and none of it can be shed.
void SubscriberRegistry::drop_for_catch_ups() {
  const std::size_t most = settings_.max_buffered / catch_up_bytes;
  if (remote_catch_ups_ <= most || streams_.all().size() <= few_streams) return;
  std::vector<Subscriber*> sockets = all();
  std::erase_if(sockets, [](const Subscriber* each) {
    return !each->remote || each->catch_ups.size() <= few_streams;
  });
  std::ranges::sort(sockets, std::greater(), [](auto* each) { return each->catch_ups.size(); });
  std::size_t left = remote_catch_ups_;
  for (auto socket = sockets.begin(); socket != sockets.end() && left > most; ++socket) {
    log_.write(Level::warning, "dropped", [] {
      return std::string("dropped a socket that is behind in many streams: max_buffered is spent");
    });
    left -= (*socket)->catch_ups.size();
    (*socket)->sink->drop();
  }
}

// Those who could take their records must do so before the budget is spent.
void SubscriberRegistry::hurry_throttled() {
  const std::size_t held = *budget_;
  const std::size_t next =
      std::max(settings_.max_buffered / 2, held + (settings_.max_buffered / 8));
  hurry_at_ = std::min(hurry_at_, next);
  if (held < hurry_at_) return;
  hurry_at_ = next;
  for (auto& [sink, subscriber] : subscribers_) {
    if (subscriber.throttled) subscriber.sink->edit(&Backlog::hurry);
  }
}

void SubscriberRegistry::reclaim() {
  drop_for_catch_ups();
  hurry_throttled();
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
  for (const auto& [stream, mark] : shed.rewinds) {
    if (streams_.find(stream) == nullptr) {
      tell_of_end(subscriber, stream, mark);
    } else {
      catch_up_from(subscriber, stream, {.mark = mark});
    }
  }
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
      return entry.second.cursor.mark.id < streams_.at(entry.first).cursor.mark.id;
    });
    counts.sockets += subscriber.remote ? 1 : 0;
    counts.catching_up += behind ? 1 : 0;
  }
  return counts;
}

}  // namespace fanhub
