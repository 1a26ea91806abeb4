#pragma once

#include <string>
#include <string_view>

#include "position/continuity.hpp"

namespace fanhub {

/// Why a table may lack the entries of a stream that are after one id and through another.
struct Doubt {
  std::string key;
  EntryId after;
  EntryId until;
  /// These two are as for `HistorySession::warn`.
  std::string_view kind;
  std::string predicate;
};

/// For a gap that the first page of a range shows.
Doubt doubt_at_start(const std::string& key, const Gap& gap, const StreamInfo& info);
/// The same, where the range goes on from an archive.
Doubt doubt_at_seam(const std::string& key, const Gap& gap, const StreamInfo& info);
/// For a gap that a later page shows.
Doubt doubt_on_the_way(const std::string& key, const Gap& gap, const StreamInfo& info);
/// For a gap that has `Continuity::holes`.
Doubt doubt_of_holes(const std::string& key, const Gap& gap);
/// For a server that ends before the range does.
Doubt doubt_of_late_server(const std::string& key, const StreamInfo& info);
/// For a gap in an archive. Without a reason, no file accounts for those entries.
Doubt doubt_in_archive(const std::string& key, EntryId after, EntryId until,
                       std::string_view reason);

}  // namespace fanhub
