#include "hub/scanner.hpp"

#include <algorithm>
#include <limits>

#include "record/json_writer.hpp"

namespace fanhub {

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

bool Scanner::continues(const Page& page) const {
  return !judge(roster_.track(page.stream).cursor, page).rewound;
}

void Scanner::read_live(const Page& page) {
  Track& track = roster_.track(page.stream);
  Watch& watch = watches_[page.stream];
  watch.paused = false;
  note_existence(page.stream, page.info);

  const Verdict verdict = judge(track.cursor, page);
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
                   find_takers(page, !verdict.gap));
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
  Gap gap{.cause = Gap::Cause::reset, .stream = stream, .since = track.cursor.mark};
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
           gap.since.id.text() + ": " + std::string(gap.explanation());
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
  if (contradicts(page.info, request.live)) {
    watch.paused = true;
    return;
  }
  const std::vector<Subscriber*> takers = find_takers(page, false);
  if (takers.empty()) return;
  const EntryId live = roster_.track(page.stream).cursor.mark.id;
  courier_.deliver({.stream = page.stream,
                    .entries = page.entries.first(page.count_through(live)),
                    .base = judge(request.from, page).base,
                    .live = false},
                   takers);
}

std::vector<Subscriber*> Scanner::find_takers(const Page& page, bool vouched) {
  std::vector<Subscriber*> takers;
  for (Trail* const trail :
       roster_.queue().take(page.stream, page.after, std::max(page.after, page.reach()))) {
    Subscriber* const subscriber = trail->subscriber;
    if (takes(*trail, page, vouched)) takers.push_back(subscriber);
  }
  return takers;
}

bool Scanner::takes(Trail& trail, const Page& page, bool vouched) {
  Subscriber& subscriber = *trail.subscriber;
  const Cursor& live = roster_.track(page.stream).cursor;
  // The cursor may be from another process or another day, so the link says nothing about it.
  Page evidence = page;
  evidence.same_link = false;
  const Verdict verdict = judge(trail.cursor, evidence);

  if (verdict.rewound && verdict.gap) {
    roster_.tell(subscriber, *verdict.gap);
    roster_.place(subscriber, page.stream, verdict.next);
    return false;
  }
  if (trail.cursor.mark.id > live.mark.id) {
    trail.confirmed = true;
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
