#include "position/continuity.hpp"

#include <algorithm>
#include <iterator>

namespace fanhub {
namespace {

using Basis = Mark::Basis;
using Cause = Gap::Cause;

bool starts_after(const StreamInfo& info, EntryId id) {
  return info.length == 0 || info.first > id;
}

bool refilled(const StreamInfo& info, const Cursor& cursor) {
  return info.first == cursor.first && info.fingerprint != 0 && cursor.fingerprint != 0 &&
         info.fingerprint != cursor.fingerprint;
}

/// Whether entries have left from behind the first since the cursor's last page, and not by XDEL.
bool has_new_holes(const StreamInfo& info, const Cursor& cursor) {
  return info.counted() && cursor.removed != unknown_count && info.removed() > cursor.removed &&
         info.length > 0 && info.first == cursor.first && info.deleted < info.first;
}

std::optional<Gap> find_gap(const Cursor& cursor, const Page& page) {
  const StreamInfo& info = page.info;
  Gap gap{.stream = page.stream, .since = cursor.mark};
  const bool deleted = info.deleted > std::max(cursor.mark.id, cursor.deletions_reported_through);
  const auto front = front_loss(info, cursor.mark);
  if (!deleted && !front) {
    // Without a count, nothing says which side of the cursor such holes are on.
    if (cursor.mark.counted() || info.last <= cursor.mark.id || !has_new_holes(info, cursor)) {
      return std::nullopt;
    }
    gap.cause = Cause::unsure;
    gap.until = info.last;
    return gap;
  }
  if (front) gap.until = info.length == 0 ? info.last : info.first.previous();
  gap.cause = deleted ? Cause::deleted : *front;
  if (deleted) gap.until = std::max(gap.until, info.deleted);
  return gap;
}

/// The count before the page's first entry, reckoned back from a mark inside the page.
std::int64_t base_by(const Mark& mark, const Page& page) {
  const StreamInfo& info = page.info;
  if (!info.counted() || !mark.counted() || mark.basis != Basis::entry ||
      info.deleted > page.after || starts_after(info, mark.id)) {
    return unknown_count;
  }
  return mark.count - static_cast<std::int64_t>(page.count_through(mark.id));
}

/// The same, by the stream's counters. They tell only at either end, and with no holes between.
std::int64_t stream_base(const Page& page) {
  const StreamInfo& info = page.info;
  if (!info.counted()) return unknown_count;
  if (starts_after(info, page.after)) {
    return info.length == 0 || info.deleted < info.first ? info.removed() : unknown_count;
  }
  if (page.at_end && info.deleted <= page.after) return info.added - std::ssize(page.entries);
  return unknown_count;
}

/// The least that `stream_base` would be if the page could show it. Every removed entry counts as
/// lying before the page, so a reader who reckons less has holes ahead.
std::int64_t least_base(const Page& page, const Mark& reference) {
  const bool inside = reference.id >= page.after && reference.id <= page.scanned_through();
  return std::max(page.info.removed() + (starts_after(page.info, page.after) ? 0 : 1),
                  inside ? base_by(reference, page) : unknown_count);
}

/// XTRIM ACKED removes entries from behind a pending one, and leaves no trace but in the counts.
/// `own` is the base by the cursor's reckoning, and `told` by the stream's, if the page shows it.
void find_holes(const Cursor& cursor, const Page& page, std::int64_t own, std::int64_t told,
                const Mark& reference, Continuity& continuity) {
  const StreamInfo& info = page.info;
  Cursor& next = continuity.next;
  if (told == unknown_count) continuity.base = std::max(own, least_base(page, reference));
  // The rest of a shortfall that has been reported is no news, unless more has been removed.
  continuity.holes =
      continuity.base > own && (!cursor.undercounted || info.removed() != cursor.removed);
  if (continuity.holes) {
    continuity.gap = {.cause = Cause::trimmed,
                      .stream = page.stream,
                      .since = cursor.mark,
                      .until = info.last,
                      .earliest = cursor.checked};
    if (!page.at_end) next.deletions_reported_through = info.last;
  }
  if (told != unknown_count) return;
  next.checked = cursor.checked.value_or(cursor.mark.id);
  next.undercounted = continuity.holes || cursor.undercounted;
  if (cursor.undercounted && !continuity.holes) {
    next.deletions_reported_through =
        std::max(next.deletions_reported_through, cursor.deletions_reported_through);
    next.removed = cursor.removed;
  }
}

/// In an older copy, entries that a clock numbered before the cursor are ones that the reader has
/// had. Otherwise the stream is new, and all of it is unread.
Mark restart(const Cursor& cursor, const Page& page) {
  const StreamInfo& info = page.info;
  if (!shares_origin(info, cursor) || !from_a_clock(info.first)) return Mark::origin();
  // A replica may yet be given the entries that it lacks. A master can only take new ones.
  if (page.short_replica) return {.id = cursor.mark.id, .basis = Basis::time};
  return {.id = std::min(cursor.mark.id, info.last)};
}

Continuity rewind(const Cursor& cursor, const Page& page) {
  if (page.may_be_late && (page.info.length == 0 || shares_origin(page.info, cursor))) {
    return {.gap = std::nullopt, .late = true, .next = cursor};
  }
  const Mark mark = restart(cursor, page);
  return {.gap = Gap{.cause = Cause::reset,
                     .stream = page.stream,
                     .since = cursor.mark,
                     .older_copy = mark.basis != Basis::oldest},
          .rewound = true,
          .next = {.mark = mark}};
}

}  // namespace

std::optional<Cause> front_loss(const StreamInfo& info, const Mark& mark) {
  if (!starts_after(info, mark.id) || info.last <= mark.id) return std::nullopt;
  if (info.counted() && mark.counted()) {
    return info.removed() > mark.count ? std::optional(Cause::trimmed) : std::nullopt;
  }
  const bool nothing_gone = info.counted() ? info.removed() == 0 : !mark.id;
  if (nothing_gone || mark.basis == Basis::oldest) return std::nullopt;
  return Cause::unsure;
}

bool contradicts(const StreamInfo& info, const Cursor& cursor) {
  const Mark& mark = cursor.mark;
  if (mark.basis == Basis::time || mark.basis == Basis::oldest) return false;
  if (info.last < mark.id || refilled(info, cursor)) return true;
  if (mark.basis == Basis::given || !info.counted()) return false;
  // Whatever the stream had through the mark, it must still have or have counted as removed.
  const std::int64_t least = mark.counted() ? mark.count : std::int64_t{mark.id ? 1 : 0};
  return info.added < least || (starts_after(info, mark.id) && info.removed() < least);
}

bool shares_origin(const StreamInfo& info, const Cursor& cursor) {
  if (starts_after(info, cursor.mark.id) || refilled(info, cursor)) return false;
  if (!cursor.first || !info.counted() || cursor.removed == unknown_count) return true;
  if (info.first < cursor.first) return info.removed() < cursor.removed;
  return info.first == cursor.first || info.removed() > 0;
}

Continuity check_continuity(const Cursor& cursor, const Page& page, const Mark& reference) {
  const StreamInfo& info = page.info;
  const std::int64_t own = base_by(cursor.mark, page);
  const std::int64_t told = stream_base(page);
  const bool compared = own != unknown_count && told != unknown_count;
  if (contradicts(info, cursor) || (compared && (own > told || told - own > info.removed()))) {
    return rewind(cursor, page);
  }
  if (page.scanned_through() < cursor.mark.id)
    return {.gap = find_gap(cursor, page), .next = cursor};

  Continuity continuity{.gap = find_gap(cursor, page),
                        .next = Cursor::at({.id = page.scanned_through()}, info),
                        .base = told != unknown_count ? told : std::max(own, unknown_count)};
  if (continuity.next.mark.id == cursor.mark.id) continuity.next.mark.records = cursor.mark.records;
  if (own != unknown_count) find_holes(cursor, page, own, told, reference, continuity);
  if (page.at_end) {
    continuity.next.mark.count = info.added;
  } else if (continuity.base != unknown_count) {
    continuity.next.mark.count = continuity.base + std::ssize(page.entries);
  }
  return continuity;
}

}  // namespace fanhub
