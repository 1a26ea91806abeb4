#pragma once

#include <optional>

#include "groups/consumer_context.hpp"
#include "groups/progress.hpp"

namespace fanhub {

/// Follows the group's place from read to read, and logs and counts the gaps that it finds.
class GroupCursor {
 public:
  explicit GroupCursor(const ConsumerContext& context) : context_(context) {}

  /// Where a new group starts. With no `since`, that is the end.
  [[nodiscard]] static stream::GroupPlace first_place(const std::optional<Mark>& since,
                                                      const StreamInfo& info);
  /// Where to make the group again, when it has gone with its pending entries.
  stream::GroupPlace place_after_loss(const StreamInfo& info);
  void note_recreated();
  /// The next stream under the key is a new one, in which no group is expected.
  void expect_new_stream();

  /// Takes in a read, which the group's place came before. Returns whether Redis has become an
  /// older copy.
  bool note_read(const stream::GroupPlace& place, const Page& page, std::uint64_t link);
  void report(Gap::Cause cause, EntryId after);

  [[nodiscard]] EntryId id() const { return cursor_.mark.id; }
  [[nodiscard]] std::int64_t gaps() const { return gaps_; }

  Progress progress;

 private:
  const ConsumerContext& context_;
  Cursor cursor_;
  std::optional<EntryId> gap_told_at_;
  std::int64_t gaps_ = 0;
  bool expects_new_stream_ = false;
};

}  // namespace fanhub
