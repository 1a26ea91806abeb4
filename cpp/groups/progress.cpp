#include "groups/progress.hpp"

#include <algorithm>
#include <utility>

namespace fanhub {

bool Progress::note_read(const stream::GroupPlace& group, const Page& page, const Cursor& cursor,
                         std::uint64_t link) {
  const bool same_link = std::exchange(link_, link).value_or(link) == link;
  const EntryId before =
      std::exchange(place_, page.entries.empty() ? group.id : page.entries.back().id());
  if (group.id >= before) return false;
  const bool contradicted = contradicts(page.info, cursor);
  const bool replaced =
      contradicted || (page.after <= cursor.mark.id && cursor.mark.id <= page.scanned_through() &&
                       check_continuity(cursor, page).rewound);
  // XGROUP SETID clears the group's count. It sends the group back to be read again.
  if (same_link && !replaced && group.count == unknown_count) {
    through_ = std::min(through_, group.id);
    return false;
  }
  lost_through_ = std::max(lost_through_, before);
  if (contradicted) note_replaced(page.info, cursor);
  return true;
}

std::optional<stream::GroupPlace> Progress::note_lost_group(const StreamInfo& info,
                                                            const Cursor& cursor) {
  place_ = {};
  if (!contradicts(info, cursor)) return {{.id = cursor.mark.id, .count = cursor.mark.count}};
  lost_through_ = std::max(lost_through_, cursor.mark.id);
  const EntryId shared = note_replaced(info, cursor);
  if (!shared) return std::nullopt;
  return {{.id = shared, .count = shared == info.last ? info.added : unknown_count}};
}

EntryId Progress::note_replaced(const StreamInfo& info, const Cursor& cursor) {
  Page nothing;
  nothing.after = cursor.mark.id;
  nothing.info = info;
  nothing.at_end = true;
  const EntryId shared = check_continuity(cursor, nothing).next.mark.id;
  through_ = std::min(through_, shared);
  return shared;
}

void Progress::note_taken(EntryId id) {
  place_ = std::max(place_, id);
  through_ = std::max(through_, id);
  owed_.erase(owed_.begin(), owed_.upper_bound(id));
}

void Progress::note_lapse(std::span<const EntryId> unwritten, std::optional<EntryId> redo_from) {
  owed_.insert(unwritten.begin(), unwritten.end());
  if (redo_from) through_ = std::min(through_, redo_from->previous());
}

}  // namespace fanhub
