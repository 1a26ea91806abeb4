#include "hub/scanner.hpp"

#include <algorithm>
#include <limits>

#include "record/json_writer.hpp"

namespace fanhub {
namespace {

std::string describe_lateness(std::string_view stream) {
  return "Redis is a replica that lacks entries of stream " + quote(stream) +
         " which have been read; waiting for it";
}

}  // namespace

Scanner::Scanner(const HubSettings& settings, Roster& roster, Courier& courier, Log& log)
    : settings_(settings),
      roster_(roster),
      courier_(courier),
      log_(log),
      watches_(settings.streams.size()) {}

void Scanner::begin(std::size_t stream, const StreamInfo& info) {
  roster_.track(stream) = {.cursor = Cursor::at({.id = info.last, .count = info.added}, info),
                           .start = info.last,
                           .least_count = std::max<std::int64_t>(info.added, 0)};
  note_existence(stream, info);
}

void Scanner::note_existence(std::size_t stream, const StreamInfo& info) {
  if (std::exchange(watches_[stream].exists, info.exists) && !info.exists) {
    log_.write(Level::warning, "absent", [&] {
      return "stream " + quote(settings_.streams[stream]) + " does not exist; waiting for it";
    });
  }
}

void Scanner::note_lateness(std::size_t stream, bool late) {
  if (std::exchange(watches_[stream].late, late) || !late) return;
  log_.write(Level::warning, "late", [&] { return describe_lateness(settings_.streams[stream]); });
}

// A replica that they wait for may have been promoted, and would then never come as far.
void Scanner::recheck_late_trails(const Page& page) {
  constexpr int most_pages = 100;
  Watch& watch = watches_[page.stream];
  if (!page.entries.empty() && ++watch.pages_since_check < most_pages) return;
  watch.pages_since_check = 0;
  watch.late_trails = false;
  for (Subscriber* const subscriber : roster_.all()) {
    const auto trail = subscriber->trails.find(page.stream);
    if (trail != subscriber->trails.end() && trail->second.confirmed) {
      roster_.place(*subscriber, page.stream, Cursor(trail->second.cursor));
    }
  }
}

bool Scanner::continues(const Page& page) const {
  const Verdict verdict = judge(roster_.track(page.stream).cursor, page);
  return !verdict.rewound && verdict.next.mark.id == page.reach();
}

void Scanner::read_live(const Page& page) {
  Track& track = roster_.track(page.stream);
  Watch& watch = watches_[page.stream];
  if (std::exchange(watch.paused, false)) roster_.demand();
  if (watch.stalls > 0 && !roster_.queue().has_turn(page.stream)) watch.stalls = 0;

  if (watch.late_trails) recheck_late_trails(page);

  const Verdict verdict = judge(track.cursor, page);
  note_lateness(page.stream, verdict.late);
  if (verdict.late) return;
  note_existence(page.stream, page.info);
  if (verdict.rewound) {
    reset(page.stream, verdict);
    return;
  }
  if (verdict.gap) {
    report(*verdict.gap);
    for (Subscriber* const subscriber : roster_.all()) {
      if (!subscriber->trails.contains(page.stream)) roster_.tell(*subscriber, *verdict.gap);
    }
  }
  track.cursor = verdict.next;
  track.entries += std::ssize(page.entries);
  track.least_count = track.cursor.mark.counted() ? track.cursor.mark.count
                                                  : track.least_count + std::ssize(page.entries);
  watch.lag_ms = page.info.last.ms - page.reach().ms;
  courier_.deliver({.stream = page.stream,
                    .entries = page.entries,
                    .base = verdict.base,
                    .live = true,
                    .more = !page.at_end},
                   find_takers(page, !verdict.gap, verdict.base));
}

void Scanner::skim(const Page& page) {
  Track& track = roster_.track(page.stream);
  if (page.at_end || !continues(page)) {
    read_live(page);
    return;
  }
  const std::int64_t passed = page.info.added - track.least_count;
  track.cursor = Cursor::at({.id = page.info.last, .count = page.info.added}, page.info);
  track.least_count = page.info.added;
  track.entries += passed;
  courier_.count_unwatched(passed);
  watches_[page.stream].lag_ms = 0;
  note_existence(page.stream, page.info);
}

void Scanner::reset(std::size_t stream, const Verdict& verdict) {
  Track& track = roster_.track(stream);
  Gap gap = verdict.gap.value_or(Gap{});
  report(gap);
  ++watches_[stream].epoch;
  const Mark before = std::exchange(track.cursor, verdict.next).mark;
  track.least_count = 0;
  track.start = std::min(track.start, verdict.next.mark.id);

  for (Subscriber* const subscriber : roster_.all()) {
    const auto trail = subscriber->trails.find(stream);
    if (trail == subscriber->trails.end()) {
      gap.since = before;
      roster_.tell(*subscriber, gap);
      continue;
    }
    Cursor cursor = trail->second.cursor;
    gap.since = cursor.mark;
    roster_.tell(*subscriber, gap);
    if (cursor.mark.basis == Mark::Basis::time) {
      roster_.place(*subscriber, stream, cursor);
    } else if (cursor.mark.id >= verdict.next.mark.id) {
      roster_.rejoin(*subscriber, stream);
    } else {
      cursor.mark.count = unknown_count;
      roster_.place(*subscriber, stream, cursor);
    }
  }
}

void Scanner::report(const Gap& gap) {
  log_.write(Level::warning, "gap", [&] {
    return "gap in stream " + quote(settings_.streams[gap.stream]) + " after " +
           gap.after().text() + ": " + std::string(gap.explanation());
  });
}

std::optional<PageRequest> Scanner::next_request() {
  const Trail* const trail =
      roster_.queue().next([this](std::size_t stream) { return !watches_[stream].paused; });
  if (trail == nullptr) return std::nullopt;
  return PageRequest{.stream = trail->stream,
                     .from = trail->cursor,
                     .live = roster_.track(trail->stream).cursor,
                     .epoch = watches_[trail->stream].epoch};
}

void Scanner::read_requested(const PageRequest& request, const Page& page) {
  Watch& watch = watches_[page.stream];
  if (request.epoch != watch.epoch) return;
  // Another replica than the live reader's may be later than that, and right as far as it goes.
  const bool ends_early = page.info.last < request.live.mark.id;
  const bool usable = ends_early ? shares_origin(page.info, request.live) &&
                                       from_a_clock(page.info.first) && !page.entries.empty()
                                 : !contradicts(page.info, request.live);
  if (!usable) {
    stall(page.stream, "Redis lacks entries that the live reader has had");
    return;
  }
  watch.stalls = 0;
  const Mark live = roster_.track(page.stream).cursor.mark;
  const std::int64_t base = judge(request.from, page, live).base;
  const std::vector<Subscriber*> takers = find_takers(page, false, base);
  if (takers.empty()) return;
  courier_.deliver({.stream = page.stream,
                    .entries = page.entries.first(page.count_through(live.id)),
                    .base = base,
                    .live = false},
                   takers);
}

void Scanner::stall(std::size_t stream, std::string why) {
  Watch& watch = watches_[stream];
  watch.paused = true;
  ++watch.stalls;
  watch.why = std::move(why);
}

std::optional<std::string> Scanner::problem() const {
  for (std::size_t stream = 0; stream < watches_.size(); ++stream) {
    const Watch& watch = watches_[stream];
    if (watch.late) return describe_lateness(settings_.streams[stream]);
    if (watch.stalls > 1) {
      return "cannot catch up in stream " + quote(settings_.streams[stream]) + ": " + watch.why;
    }
  }
  return std::nullopt;
}

std::vector<Subscriber*> Scanner::find_takers(const Page& page, bool vouched, std::int64_t base) {
  std::vector<Subscriber*> takers;
  for (Trail* const trail :
       roster_.queue().take(page.stream, page.after, std::max(page.after, page.reach()))) {
    Subscriber* const subscriber = trail->subscriber;
    if (takes(*trail, page, vouched, base)) takers.push_back(subscriber);
  }
  return takers;
}

bool Scanner::takes(Trail& trail, const Page& page, bool vouched, std::int64_t base) {
  Subscriber& subscriber = *trail.subscriber;
  const Cursor& live = roster_.track(page.stream).cursor;
  const Verdict verdict = judge(trail.cursor, page, live.mark);

  if (verdict.rewound && verdict.gap) {
    roster_.tell(subscriber, *verdict.gap);
    roster_.place(subscriber, page.stream, verdict.next);
    return false;
  }
  if (verdict.late || trail.cursor.mark.id > live.mark.id) {
    trail.confirmed = true;
    if (verdict.late) watches_[page.stream].late_trails = true;
    roster_.enqueue(trail);
    return false;
  }
  // Records that were counted from another's base would hide this subscriber's holes from it.
  if (base > verdict.base && verdict.base != unknown_count) {
    roster_.enqueue(trail);
    return false;
  }
  const auto unseen = std::ssize(page.entries) -
                      static_cast<std::int64_t>(page.count_through(trail.cursor.mark.id));
  if (too_far(trail, verdict.next, unseen)) {
    roster_.tell(subscriber, {.cause = Gap::Cause::too_far,
                              .stream = page.stream,
                              .since = trail.cursor.mark,
                              .until = live.mark.id});
    roster_.rejoin(subscriber, page.stream);
    return false;
  }
  trail.scanned += unseen;
  trail.taking = verdict.next;
  if (verdict.gap && !(vouched && verdict.gap->cause == Gap::Cause::unsure)) {
    roster_.tell(subscriber, *verdict.gap);
  }
  return true;
}

bool Scanner::too_far(const Trail& trail, const Cursor& next, std::int64_t ahead) const {
  if (!trail.subscriber->remote) return false;
  const Track& track = roster_.track(trail.stream);
  const Mark& live = track.cursor.mark;
  // Without counts, the distance shows only as it is covered.
  const std::int64_t distance = live.counted() && next.mark.counted()
                                    ? live.count - next.mark.count + ahead
                                    : trail.scanned + ahead - track.entries;
  return distance > settings_.max_replay;
}

std::int64_t Scanner::lag_ms() const {
  std::uint64_t lag = 0;
  for (const Watch& watch : watches_) lag = std::max(lag, watch.lag_ms);
  return static_cast<std::int64_t>(
      std::min<std::uint64_t>(lag, std::numeric_limits<std::int64_t>::max()));
}

}  // namespace fanhub
