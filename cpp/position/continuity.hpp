#pragma once

#include <cstdint>
#include <optional>

#include "position/gap.hpp"
#include "position/position.hpp"
#include "record/entry.hpp"

namespace fanhub {

/// How far a reader has come in one stream.
struct Cursor {
  Mark mark;
  /// Deletions through this id need no further notice.
  EntryId deletions_reported_through{};
  /// The stream's first entry when it was last seen. A stream that is emptied and refilled with
  /// the same ids, as a clock gives them within one millisecond, differs in nothing else.
  EntryId first{};
  std::size_t fingerprint = 0;
  /// How many entries had been removed then.
  std::int64_t removed = unknown_count;
  /// Holes of unknown extent have been reported, so the mark's count may be too low.
  bool undercounted = false;
  /// Where the count was last checked against the stream's, if that was before the mark.
  std::optional<EntryId> checked{};

  static Cursor at(const Mark& mark, const StreamInfo& info) {
    return {.mark = mark,
            .deletions_reported_through = info.deleted,
            .first = info.first,
            .fingerprint = info.fingerprint,
            .removed = info.counted() ? info.removed() : unknown_count};
  }
};

/// What a page means to a reader.
struct Continuity {
  std::optional<Gap> gap;
  /// The stream is not the one that the cursor knew. The page's entries must not be used.
  bool rewound = false;
  /// The server is a replica that has not come as far as the cursor. The page tells nothing.
  bool late = false;
  /// The gap is of entries that went from behind others that are still there.
  bool holes = false;
  /// Where the reader stands once it has the page.
  Cursor next;
  /// Entries ever added before the page's first, if that holds the count of each one in the page.
  std::int64_t base = unknown_count;
};

/// Whether entries after the mark have left the front of the stream, or may have.
std::optional<Gap::Cause> front_loss(const StreamInfo& info, const Mark& mark);

/// Whether a stream in this state cannot be the one that the cursor was in.
bool contradicts(const StreamInfo& info, const Cursor& cursor);

/// Whether the stream begins as the cursor's did, allowing for trimming, so that it can be a copy
/// of that from another time.
bool shares_origin(const StreamInfo& info, const Cursor& cursor);

/// Ids cannot show a loss, since they have holes anyway; counts can. Say a cursor stands at 9-0
/// with the count 40, and the page's stream has had 100 entries, holds 55, and starts at 17-0. So
/// 45 have been removed, 5 more than the reader has passed: a `trimmed` gap. Had it held 60, there
/// would be none.
///
/// This decides whether the page carries on from the cursor with nothing missing. The cursor must
/// lie between the page's `after` and its `scanned_through`, and must be older than the page.
/// `reference` is a mark in the same stream whose count is trusted, if there is one.
Continuity check_continuity(const Cursor& cursor, const Page& page, const Mark& reference = {});

}  // namespace fanhub
