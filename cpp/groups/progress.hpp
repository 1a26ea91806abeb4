#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <span>

#include "position/continuity.hpp"
#include "stream/groups.hpp"

namespace fanhub {

/// How far a consumer has come, whatever Redis says later. It tells when Redis has become an older
/// copy, and which entries a pipe must then not write again. It outlasts the lease. No I/O.
class Progress {
 public:
  /// Takes in a read: the group's place before it, and where the consumer stood. Returns whether
  /// Redis has become an older copy.
  bool note_read(const stream::GroupPlace& group, const Page& page, const Cursor& cursor,
                 std::uint64_t link);
  /// Where to make the group again, if it has gone. Empty for the stream's start.
  std::optional<stream::GroupPlace> note_lost_group(const StreamInfo& info, const Cursor& cursor);

  /// The consumer has been given every entry through this one that the group still had to do.
  void note_taken(EntryId id);
  /// The lease has lapsed with these entries unwritten. Those from `redo_from` on are all to be
  /// written again.
  void note_lapse(std::span<const EntryId> unwritten, std::optional<EntryId> redo_from);

  /// Whether `had` may be true for this entry or a later one.
  [[nodiscard]] bool may_have_had(EntryId id) const {
    return id <= through_ && from_a_clock(through_);
  }
  /// Whether the entry is done with, or in hand.
  [[nodiscard]] bool had(EntryId id) const { return may_have_had(id) && !owed_.contains(id); }
  /// The group's place, when last seen.
  [[nodiscard]] EntryId place() const { return place_; }
  /// Entries through this one may have been written and then lost by Redis.
  [[nodiscard]] EntryId lost_through() const { return lost_through_; }

 private:
  /// Returns the last entry that the stream shares with the one that the cursor was in.
  EntryId note_replaced(const StreamInfo& info, const Cursor& cursor);

  EntryId place_;
  std::optional<std::uint64_t> link_;
  /// Every entry through this one has been had, except those in `owed_`.
  EntryId through_;
  std::set<EntryId> owed_;
  EntryId lost_through_;
};

}  // namespace fanhub
