#include "hub/scanner.hpp"

#include <algorithm>
#include <limits>

#include "record/quote.hpp"

namespace fanhub {
namespace {

std::string describe_lateness(std::string_view stream) {
  return "Redis is a replica that lacks entries of stream " + quote(stream) +
         " which have been read; waiting for it";
}

}  // namespace

Scanner::Scanner(const HubSettings& settings, SubscriberRegistry& registry, Placement& placement,
                 Distributor& distributor, Log& log)
    : settings_(settings),
      registry_(registry),
      placement_(placement),
      distributor_(distributor),
      log_(log) {}

void Scanner::begin(const std::string& key, const StreamInfo& info, std::string_view where) {
  LiveState& live_state = registry_.streams().add(key);
  live_state.cursor = Cursor::at({.id = info.last, .count = info.added}, info);
  live_state.start = info.last;
  live_state.least_count = std::max<std::int64_t>(info.added, 0);
  note_existence(live_state.stream, info, where);
}

bool Scanner::add(const std::string& key) {
  const LiveState* const known = registry_.streams().find(tag_of(key));
  if (known != nullptr && known->key == key) return false;
  if (known != nullptr || registry_.streams().all().size() == max_streams) {
    refusal_ = next_refusal_ = known == nullptr
                                   ? describe_too_many(settings_.streams.prefix.value_or(""))
                                   : "its key has the same checksum as " + quote(known->key);
    log_.write(Level::error, "unread stream",
               [&] { return "stream " + quote(key) + " is not read: " + refusal_.value_or(""); });
    return false;
  }
  states_[tag_of(key)].epoch = ++epochs_;
  placement_.add_stream(key);
  if (listener_ != nullptr) listener_->on_added(key);
  return true;
}

void Scanner::end_search() {
  refusal_ = std::exchange(next_refusal_, std::nullopt);
  placement_.end_search();
}

void Scanner::end(const Page& page) {
  const LiveState& live_state = registry_.live_state(page.stream);
  const EndedStream ended{
      .key = live_state.key, .last = live_state.cursor.mark, .whole = page.watched};
  if (!ended.whole)
    report({.cause = Gap::Cause::reset, .stream = page.stream, .since = ended.last});
  placement_.end_stream(ended);
  states_.erase(page.stream);
  distributor_.forget(page.stream);
  if (listener_ != nullptr) listener_->on_ended(ended);
  if (page.info.exists) add(ended.key);
}

void Scanner::note_existence(StreamTag stream, const StreamInfo& info, std::string_view where) {
  if (std::exchange(states_[stream].exists, info.exists) && !info.exists) {
    log_.write(Level::warning, "absent", [&] {
      return "stream " + quote(registry_.live_state(stream).key) + " does not exist" +
             (where.empty() ? "" : " ") + std::string(where) + "; waiting for it" +
             hint_at_prefix(registry_.live_state(stream).key);
    });
  }
}

void Scanner::note_lateness(StreamTag stream, bool late) {
  if (std::exchange(states_[stream].late, late) || !late) return;
  log_.write(Level::warning, "late",
             [&] { return describe_lateness(registry_.live_state(stream).key); });
}

// A replica that they wait for may have been promoted, and would then never come as far.
void Scanner::recheck_late_catch_ups(const Page& page) {
  constexpr int most_pages = 100;
  StreamState& state = states_[page.stream];
  if (!page.entries.empty() && ++state.pages_since_check < most_pages) return;
  state.pages_since_check = 0;
  state.late_catch_ups = false;
  for (Subscriber* const subscriber : registry_.all()) {
    const auto catch_up = subscriber->catch_ups.find(page.stream);
    if (catch_up != subscriber->catch_ups.end() && catch_up->second.confirmed) {
      registry_.hold_still(*subscriber, page.stream);
    }
  }
}

bool Scanner::continues(const Page& page) const {
  const Continuity continuity = check_continuity(registry_.live_state(page.stream).cursor, page);
  const bool ends = settings_.streams.prefix && !page.info.exists;
  return !ends && !continuity.rewound && continuity.next.mark.id == page.scanned_through();
}

void Scanner::read_live(const Page& page) {
  LiveState& live_state = registry_.live_state(page.stream);
  StreamState& state = states_[page.stream];
  if (std::exchange(state.paused, false)) registry_.demand();
  if (state.pauses > 0 && !registry_.queue().has_turn(page.stream)) state.pauses = 0;

  if (state.late_catch_ups) recheck_late_catch_ups(page);

  const Continuity continuity = check_continuity(live_state.cursor, page);
  note_lateness(page.stream, continuity.late);
  if (continuity.late) return;
  const bool replaced = continuity.rewound && continuity.gap && !continuity.gap->older_copy;
  if (settings_.streams.prefix && (replaced || !page.info.exists)) {
    end(page);
    return;
  }
  if (listener_ != nullptr && page.info.last != page.after) listener_->on_grown(page.stream);
  note_existence(page.stream, page.info);
  if (continuity.rewound) {
    reset(page.stream, continuity);
    return;
  }
  if (continuity.gap) {
    report(*continuity.gap);
    for (Subscriber* const subscriber : registry_.readers_of(live_state.key)) {
      if (!subscriber->catch_ups.contains(page.stream))
        registry_.tell(*subscriber, *continuity.gap);
    }
  }
  live_state.before_page = std::exchange(live_state.cursor, continuity.next);
  live_state.entries += std::ssize(page.entries);
  entries_ += std::ssize(page.entries);
  live_state.at_end = page.at_end;
  live_state.is_new = live_state.is_new && !page.at_end;
  live_state.least_count = live_state.cursor.mark.counted()
                               ? live_state.cursor.mark.count
                               : live_state.least_count + std::ssize(page.entries);
  state.lag_ms = page.info.last.ms - page.scanned_through().ms;
  distributor_.distribute({.stream = page.stream,
                           .entries = page.entries,
                           .base = continuity.base,
                           .live = true,
                           .more = !page.at_end},
                          find_catching_up(page, !continuity.gap, continuity.base));
  live_state.before_page.reset();
}

void Scanner::skim(const Page& page) {
  LiveState& live_state = registry_.live_state(page.stream);
  if (page.at_end || !continues(page)) {
    read_live(page);
    return;
  }
  const std::int64_t passed = page.info.added - live_state.least_count;
  live_state.cursor = Cursor::at({.id = page.info.last, .count = page.info.added}, page.info);
  live_state.least_count = page.info.added;
  live_state.entries += passed;
  entries_ += passed;
  live_state.at_end = true;
  live_state.is_new = false;
  if (listener_ != nullptr) listener_->on_grown(page.stream);
  distributor_.count_unwatched(passed);
  states_[page.stream].lag_ms = 0;
  note_existence(page.stream, page.info);
}

void Scanner::reset(StreamTag stream, const Continuity& continuity) {
  LiveState& live_state = registry_.live_state(stream);
  Gap gap = continuity.gap.value_or(Gap{});
  report(gap);
  states_[stream].epoch = ++epochs_;
  const Mark before = std::exchange(live_state.cursor, continuity.next).mark;
  live_state.least_count = 0;
  live_state.start = std::min(live_state.start, continuity.next.mark.id);

  for (Subscriber* const subscriber : registry_.all()) {
    const auto catch_up = subscriber->catch_ups.find(stream);
    if (catch_up == subscriber->catch_ups.end()) {
      if (!registry_.streams().carries(live_state.key, subscriber->feed->feed_key->topics))
        continue;
      gap.since = before;
      registry_.tell(*subscriber, gap);
      continue;
    }
    Cursor cursor = catch_up->second.cursor;
    gap.since = cursor.mark;
    registry_.tell(*subscriber, gap);
    if (cursor.mark.basis == Mark::Basis::time) {
      registry_.catch_up_from(*subscriber, stream, cursor);
    } else if (cursor.mark.id >= continuity.next.mark.id) {
      registry_.rejoin(*subscriber, stream);
    } else {
      cursor.mark.count = unknown_count;
      registry_.catch_up_from(*subscriber, stream, cursor);
    }
  }
}

void Scanner::report(const Gap& gap) {
  log_.write(Level::warning, "gap", [&] {
    return "gap in stream " + quote(registry_.live_state(gap.stream).key) + " after " +
           gap.after().text() + ": " + std::string(gap.explanation());
  });
}

std::optional<PageRequest> Scanner::next_request() {
  const CatchUp* const catch_up =
      registry_.queue().next([this](StreamTag stream) { return !states_[stream].paused; });
  if (catch_up == nullptr) return std::nullopt;
  return PageRequest{.stream = catch_up->stream,
                     .key = registry_.live_state(catch_up->stream).key,
                     .from = catch_up->cursor,
                     .live = registry_.live_state(catch_up->stream).cursor,
                     .epoch = states_[catch_up->stream].epoch};
}

void Scanner::read_requested(const PageRequest& request, const Page& page) {
  if (registry_.streams().find(page.stream) == nullptr) return;
  StreamState& state = states_[page.stream];
  if (request.epoch != state.epoch) return;
  // Another replica than the live reader's may be later than that, and right as far as it goes.
  const bool ends_early = page.info.last < request.live.mark.id;
  const bool usable = ends_early ? shares_origin(page.info, request.live) &&
                                       from_a_clock(page.info.first) && !page.entries.empty()
                                 : !contradicts(page.info, request.live);
  if (!usable) {
    pause_catch_up(page.stream, "Redis lacks entries that the live reader has had");
    return;
  }
  state.pauses = 0;
  const Mark live = registry_.live_state(page.stream).cursor.mark;
  const std::int64_t base = check_continuity(request.from, page, live).base;
  const std::vector<Subscriber*> catching_up = find_catching_up(page, false, base);
  if (catching_up.empty()) return;
  distributor_.distribute({.stream = page.stream,
                           .entries = page.entries.first(page.count_through(live.id)),
                           .base = base,
                           .live = false},
                          catching_up);
}

void Scanner::pause_catch_up(StreamTag stream, std::string why) {
  if (registry_.streams().find(stream) == nullptr) return;
  StreamState& state = states_[stream];
  state.paused = true;
  ++state.pauses;
  state.why = std::move(why);
}

std::optional<std::string> Scanner::problem() const {
  if (refusal_) return "a stream is not read: " + *refusal_;
  for (const auto& [stream, state] : states_) {
    if (state.late) return describe_lateness(registry_.live_state(stream).key);
    if (state.pauses > 1) {
      return "cannot catch up in stream " + quote(registry_.live_state(stream).key) + ": " +
             state.why;
    }
  }
  return std::nullopt;
}

std::vector<Subscriber*> Scanner::find_catching_up(const Page& page, bool continuous,
                                                   std::int64_t base) {
  std::vector<Subscriber*> catching_up;
  for (CatchUp* const catch_up : registry_.queue().take(
           page.stream, page.after, std::max(page.after, page.scanned_through()))) {
    Subscriber* const subscriber = catch_up->subscriber;
    if (takes(*catch_up, page, continuous, base)) catching_up.push_back(subscriber);
  }
  return catching_up;
}

bool Scanner::takes(CatchUp& catch_up, const Page& page, bool continuous, std::int64_t base) {
  Subscriber& subscriber = *catch_up.subscriber;
  const Cursor& live = registry_.live_state(page.stream).cursor;
  const Continuity continuity = check_continuity(catch_up.cursor, page, live.mark);

  if (continuity.rewound && continuity.gap) {
    registry_.tell(subscriber, *continuity.gap);
    registry_.catch_up_from(subscriber, page.stream, continuity.next);
    return false;
  }
  if (continuity.late || live.mark.precedes(catch_up.cursor.mark)) {
    catch_up.confirmed = true;
    if (continuity.late) states_[page.stream].late_catch_ups = true;
    registry_.enqueue(catch_up);
    return false;
  }
  // Records that were counted from another's base would hide this subscriber's holes from it.
  if (base > continuity.base && continuity.base != unknown_count) {
    registry_.enqueue(catch_up);
    return false;
  }
  const auto unseen = std::ssize(page.entries) -
                      static_cast<std::int64_t>(page.count_through(catch_up.cursor.mark.id));
  if (too_far(catch_up, continuity.next, unseen)) {
    registry_.tell(subscriber, {.cause = Gap::Cause::too_far,
                                .stream = page.stream,
                                .since = catch_up.cursor.mark,
                                .until = live.mark.id});
    registry_.rejoin(subscriber, page.stream);
    return false;
  }
  const bool told = continuity.gap && !(continuous && continuity.gap->cause == Gap::Cause::unsure);
  catch_up.step = {
      .next = continuity.next, .gap = told ? continuity.gap : std::nullopt, .entries = unseen};
  return true;
}

bool Scanner::too_far(const CatchUp& catch_up, const Cursor& next, std::int64_t ahead) const {
  if (!catch_up.subscriber->remote) return false;
  const LiveState& live_state = registry_.live_state(catch_up.stream);
  const Mark& live = live_state.cursor.mark;
  // Without counts, the distance shows only as it is covered.
  const std::int64_t distance = live.counted() && next.mark.counted()
                                    ? live.count - next.mark.count + ahead
                                    : catch_up.scanned + ahead - live_state.entries;
  return distance > settings_.max_replay;
}

std::int64_t Scanner::lag_ms() const {
  std::uint64_t lag = 0;
  for (const auto& [stream, state] : states_) lag = std::max(lag, state.lag_ms);
  return static_cast<std::int64_t>(
      std::min<std::uint64_t>(lag, std::numeric_limits<std::int64_t>::max()));
}

}  // namespace fanhub
