#include "hub/continuity.hpp"

#include <algorithm>
#include <iterator>

namespace fanhub {
namespace {

using Basis = Mark::Basis;
using Cause = Gap::Cause;

std::int64_t removed(const StreamInfo& info) { return info.added - info.length; }

bool starts_after(const StreamInfo& info, EntryId id) {
  return info.length == 0 || info.first > id;
}

bool comparable(const StreamInfo& info, const Mark& mark) {
  return info.counted() && mark.counted() && mark.basis == Basis::entry;
}

bool refilled(const StreamInfo& info, const Cursor& cursor) {
  return info.first == cursor.first && info.fingerprint != 0 && cursor.fingerprint != 0 &&
         info.fingerprint != cursor.fingerprint;
}

/// Whether entries after the mark have left the front of the stream.
std::optional<Cause> front_loss(const StreamInfo& info, const Mark& mark) {
  if (!starts_after(info, mark.id) || info.last <= mark.id) return std::nullopt;
  if (info.counted() && mark.counted()) {
    return removed(info) > mark.count ? std::optional(Cause::trimmed) : std::nullopt;
  }
  const bool nothing_gone = info.counted() ? removed(info) == 0 : !mark.id;
  if (nothing_gone || mark.basis == Basis::oldest) return std::nullopt;
  return Cause::unsure;
}

std::optional<Gap> find_gap(const Cursor& cursor, const Page& page) {
  const StreamInfo& info = page.info;
  Gap gap{.stream = page.stream, .since = cursor.mark};
  const bool deleted = info.deleted > std::max(cursor.mark.id, cursor.excused);
  const auto front = front_loss(info, cursor.mark);
  if (!deleted && !front) return std::nullopt;
  if (front) gap.until = info.length == 0 ? info.last : info.first.previous();
  gap.cause = deleted ? Cause::deleted : *front;
  if (deleted) gap.until = std::max(gap.until, info.deleted);
  return gap;
}

/// The count before the page's first entry, by the cursor's own reckoning.
std::int64_t own_base(const Mark& mark, const Page& page) {
  if (!comparable(page.info, mark) || page.info.deleted > page.after ||
      starts_after(page.info, mark.id)) {
    return unknown_count;
  }
  return mark.count - static_cast<std::int64_t>(page.count_through(mark.id));
}

/// The same, by the stream's counters. They tell only at either end, and with no holes between.
std::int64_t stream_base(const Page& page) {
  const StreamInfo& info = page.info;
  if (!info.counted()) return unknown_count;
  if (starts_after(info, page.after)) {
    return info.length == 0 || info.deleted < info.first ? removed(info) : unknown_count;
  }
  if (page.at_end && info.deleted <= page.after) return info.added - std::ssize(page.entries);
  return unknown_count;
}

/// After a restart or a failover, entries that a clock numbered before the cursor are ones that
/// the reader has had. Otherwise the stream is new, and all of it is unread.
Verdict rewind(const Cursor& cursor, const Page& page) {
  const StreamInfo& info = page.info;
  const bool older_copy = !page.same_link && !refilled(info, cursor) &&
                          !starts_after(info, cursor.mark.id) && from_a_clock(info.first);
  return {
      .gap = Gap{.cause = Cause::reset, .stream = page.stream, .since = cursor.mark},
      .rewound = true,
      .next = {.mark = older_copy ? Mark{.id = std::min(cursor.mark.id, info.last)}
                                  : Mark{.id = {}, .basis = Basis::oldest}},
  };
}

}  // namespace

bool contradicts(const StreamInfo& info, const Cursor& cursor) {
  const Mark& mark = cursor.mark;
  if (mark.basis == Basis::time || mark.basis == Basis::oldest) return false;
  if (info.last < mark.id || refilled(info, cursor)) return true;
  if (mark.basis == Basis::given || !info.counted()) return false;
  // Whatever the stream had through the mark, it must still have or have counted as removed.
  const std::int64_t least = mark.counted() ? mark.count : std::int64_t{mark.id ? 1 : 0};
  return info.added < least || (starts_after(info, mark.id) && removed(info) < least);
}

Verdict judge(const Cursor& cursor, const Page& page) {
  const StreamInfo& info = page.info;
  const std::int64_t own = own_base(cursor.mark, page);
  const std::int64_t told = stream_base(page);
  if (contradicts(info, cursor) || (own != unknown_count && told != unknown_count && own != told)) {
    return rewind(cursor, page);
  }

  Verdict verdict{.gap = find_gap(cursor, page),
                  .next = Cursor::at({.id = page.reach()}, info),
                  .base = told != unknown_count ? told : std::max(own, unknown_count)};
  if (page.reach() < cursor.mark.id) {
    verdict.next = cursor;
  } else if (page.at_end) {
    verdict.next.mark.count = info.added;
  } else if (verdict.base != unknown_count) {
    verdict.next.mark.count = verdict.base + std::ssize(page.entries);
  }
  return verdict;
}

}  // namespace fanhub
