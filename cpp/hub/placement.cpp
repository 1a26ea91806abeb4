#include "hub/placement.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include "record/timestamp.hpp"

namespace fanhub {
namespace {

/// Whether Redis's clock has surely passed the id, allowing for some difference from ours.
bool is_past(EntryId id) {
  constexpr Timestamp difference_ms = 5000;
  return std::cmp_less(id.ms, (now() / millisecond) - difference_ms);
}

}  // namespace

void Placement::place(Subscriber& subscriber, const Start& since) {
  const Selector& topics = subscriber.feed->feed_key->topics;
  if (settings_.streams.prefix) start_later(subscriber, since);
  for (const StreamTag stream : streams_.named_for(topics)) {
    const LiveState& live = streams_.at(stream);
    if (!streams_.carries(live.key, topics)) continue;
    const auto mark = since.from_now() ? std::nullopt : since.in(live.key);
    start_in(subscriber, live, mark.value_or(live.cursor.mark));
  }
  if (subscriber.held()) registry_.hold(subscriber);
  registry_.drop_for_catch_ups();
}

void Placement::start_in(Subscriber& subscriber, const LiveState& live, Mark mark) {
  // One who has had all of the key's last stream has missed nothing by its end.
  const EndedStream* const ended = streams_.find_ended(live.stream);
  if (ended != nullptr && ended->whole && mark == ended->last && from_a_clock(mark.id))
    mark = Mark::origin();
  // Most of many streams are quiet, and a catch-up would wait in each for its next entry.
  const bool quiet_since = streams_.all().size() > few_streams && live.at_end &&
                           mark.basis == Mark::Basis::time && from_a_clock(live.cursor.mark.id) &&
                           !mark.precedes(live.cursor.mark) && is_past(mark.id);
  if (mark == live.cursor.mark || quiet_since) {
    registry_.warn_of_holes(subscriber, live.stream, {});
    return;
  }
  Cursor cursor{.mark = mark};
  if (mark.basis == Mark::Basis::oldest && !mark.counted()) {
    // "All there is" forgives what is gone by now, and nothing that goes later.
    cursor.mark.count = live.least_count;
    cursor.deletions_reported_through =
        std::min(live.cursor.deletions_reported_through, live.cursor.mark.id);
  }
  if (!cursor.mark.counted()) {
    // What is removed from now on can be noticed.
    cursor.first = live.cursor.first;
    cursor.removed = live.cursor.removed;
  }
  registry_.catch_up_from(subscriber, live.stream, cursor);
}

void Placement::start_later(Subscriber& subscriber, const Start& since) {
  const Selector& topics = subscriber.feed->feed_key->topics;
  // A socket's position may have marks for its other requests' topics.
  const bool knows_own = settings_.keys_are_topics() && topics.is_exact();
  std::set<StreamTag> own;
  if (knows_own && !since.marks.empty())
    std::ranges::transform(topics.exact(), std::inserter(own, own.end()), tag_of);

  LaterStart later{};
  if (since.rest && since.rest->basis == Mark::Basis::time) later.rest = *since.rest;
  for (const auto& [stream, mark] : since.marks) {
    if (streams_.find(stream) != nullptr || (knows_own && !own.contains(stream))) continue;
    const EndedStream* const ended = streams_.find_ended(stream);
    if (ended == nullptr || ended->last.precedes(mark)) {
      later.marks.emplace_hint(later.marks.end(), stream, mark);
    } else if (streams_.carries(ended->key, topics) && !ended->was_read_by(mark)) {
      registry_.tell_of_end(subscriber, stream, mark);
    }
  }
  if (!since.from_now()) tell_of_missed(subscriber, since);
  if (later.marks.empty() && later.rest == Mark::origin()) return;
  if (!later.marks.empty()) later.search = ask_for_search();
  subscriber.start = std::make_unique<LaterStart>(std::move(later));
}

void Placement::tell_of_missed(Subscriber& subscriber, const Start& since) {
  const Selector& topics = subscriber.feed->feed_key->topics;
  const auto check = [&](StreamTag stream, const EndedStream* ended) {
    if (ended != nullptr && !since.marks.contains(stream) && ended->was_missed_by(since) &&
        streams_.carries(ended->key, topics)) {
      registry_.tell_of_end(subscriber, stream, Mark::origin());
    }
  };
  if (settings_.keys_are_topics() && topics.is_exact()) {
    for (const std::string& key : topics.exact())
      check(tag_of(key), streams_.find_ended(tag_of(key)));
  } else {
    for (const auto& [stream, ended] : streams_.all_ended()) check(stream, &ended);
  }
}

void Placement::add_stream(const std::string& key) {
  LiveState& live = streams_.add(key);
  live.cursor.mark = Mark::origin();
  live.at_end = false;
  live.is_new = true;
  registry_.add_to_feeds(live);
  for (Subscriber* const each : registry_.all()) {
    Subscriber& subscriber = *each;
    if (!subscriber.start && !subscriber.held()) continue;
    const bool was_held = subscriber.held();
    Mark mark = Mark::origin();
    if (LaterStart* const start = subscriber.start.get()) {
      const auto given = start->marks.find(live.stream);
      mark = given == start->marks.end() ? start->rest : given->second;
      start->marks.erase(live.stream);
    }
    if (streams_.carries(key, subscriber.feed->feed_key->topics)) {
      start_in(subscriber, live, mark);
      if (subscriber.held()) registry_.hold_still(subscriber, live.stream);
    }
    if (was_held && !subscriber.held()) registry_.release(subscriber);
  }
}

void Placement::end_stream(const EndedStream& ended) {
  const StreamTag stream = tag_of(ended.key);
  if (streams_.find(stream) != nullptr) {
    for (Subscriber* const each : registry_.all()) {
      Subscriber& subscriber = *each;
      const auto own = subscriber.catch_ups.find(stream);
      const bool is_live = own == subscriber.catch_ups.end();
      const Mark mark = is_live ? ended.last : own->second.cursor.mark;
      if (!ended.was_read_by(mark) &&
          streams_.carries(ended.key, subscriber.feed->feed_key->topics)) {
        registry_.tell_of_end(subscriber, stream, mark);
      }
      if (is_live) continue;
      registry_.remove_catch_up(subscriber, stream);
      subscriber.sink->rejoined();
    }
    registry_.remove_from_feeds(ended.key);
  }
  streams_.end(ended);
}

std::uint64_t Placement::ask_for_search() {
  wanted_search_ = searches_ + 1;
  registry_.demand();
  return wanted_search_;
}

void Placement::end_search() {
  searched_ = searches_;
  for (Subscriber* const each : registry_.all()) {
    Subscriber& subscriber = *each;
    LaterStart* const start = subscriber.start.get();
    if (start == nullptr || start->marks.empty() || start->search > searches_) continue;
    for (const auto& [stream, mark] : std::exchange(start->marks, {}))
      registry_.tell(subscriber, {.cause = Gap::Cause::unsure, .stream = stream, .since = mark});
    registry_.release(subscriber);
  }
}

}  // namespace fanhub
