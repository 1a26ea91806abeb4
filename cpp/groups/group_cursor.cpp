#include "groups/group_cursor.hpp"

#include <utility>

namespace fanhub {

using stream::GroupPlace;

namespace {

GroupPlace start_of(const StreamInfo& info) {
  if (info.length == 0) return {.id = info.last, .count = info.added};
  return {.id = info.first.previous(),
          .count = info.deleted < info.first ? info.added - info.length : unknown_count};
}

}  // namespace

GroupPlace GroupCursor::first_place(const std::optional<Mark>& since, const StreamInfo& info) {
  if (since == Mark::origin()) return {.id = {}, .count = 0};
  if (!since || since->id >= info.last) return {.id = info.last, .count = info.added};
  if (since->basis == Mark::Basis::oldest) return start_of(info);
  return {.id = since->id, .count = since->count};
}

GroupPlace GroupCursor::place_after_loss(const StreamInfo& info) {
  if (expects_new_stream_) return first_place(Mark::origin(), info);
  return progress.note_lost_group(info, cursor_).value_or(start_of(info));
}

void GroupCursor::expect_new_stream() {
  expects_new_stream_ = true;
  cursor_ = {};
  progress = {};
}

void GroupCursor::note_recreated() {
  if (!std::exchange(expects_new_stream_, false)) report(Gap::Cause::reset, cursor_.mark.id);
  cursor_ = {};
  gap_told_at_.reset();
}

bool GroupCursor::note_read(const GroupPlace& place, const Page& page, std::uint64_t link) {
  expects_new_stream_ = false;
  const bool older_copy = progress.note_read(place, page, cursor_, link);
  if (older_copy) report(Gap::Cause::reset, page.after);

  // Redis's own count goes wrong once it has skipped trimmed entries, so ours is preferred. If
  // its count is too low, that can only cause a needless gap.
  Cursor from = cursor_;
  if (from.mark.id != place.id || !from.mark.counted())
    from.mark = {.id = place.id, .count = place.count};
  Continuity continuity = check_continuity(from, page);
  // What XTRIM ACKED has removed, this group has acknowledged.
  if (continuity.rewound || continuity.holes)
    continuity = check_continuity({.mark = {.id = place.id, .basis = Mark::Basis::time},
                                   .deletions_reported_through = from.deletions_reported_through},
                                  page);
  cursor_ = continuity.next;
  // The group does not move over a gap until an entry follows it, so the same one is seen again.
  if (continuity.gap && std::exchange(gap_told_at_, place.id) != place.id) {
    report(continuity.gap->cause, place.id);
  }
  return older_copy;
}

void GroupCursor::report(Gap::Cause cause, EntryId after) {
  ++gaps_;
  context_.log.write(Level::error, "group gap", [&] {
    return context_.name() + " missed records: gap in stream " + quote(context_.commands.key) +
           " after " + after.text() + ": " + std::string(Gap{.cause = cause}.explanation());
  });
}

}  // namespace fanhub
