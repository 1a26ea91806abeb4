#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <limits>
#include <optional>
#include <vector>

#include "history/history.hpp"
#include "history/history_session.hpp"
#include "position/continuity.hpp"
#include "stream/page_size.hpp"
#include "stream/pages.hpp"

namespace fanhub {

inline constexpr EntryId last_possible_id{.ms = std::numeric_limits<std::uint64_t>::max(),
                                          .sequence = std::numeric_limits<std::uint64_t>::max()};

/// Pages through a range of each stream, and merges their records by id. It checks each page's
/// continuity, and warns of entries that were removed before it reached them.
class RangeReader {
 public:
  RangeReader(HistorySession& session, const Query& query,
              std::function<void(const Record&)> on_record);

  /// Returns when the range is done. Throws if Redis refuses, or stays out of reach.
  void read();

 private:
  struct StreamScan {
    StreamScan(HistorySession& session, std::size_t index);

    [[nodiscard]] bool has_waiting() const { return taken < waiting.size(); }

    std::size_t stream;
    Cursor cursor;
    /// The range as it was asked for, which may begin or end among an entry's records.
    Mark since_mark;
    Mark until_mark;
    /// The last entry to read.
    EntryId until;
    /// The range's first entry, once the first page has come.
    std::optional<EntryId> origin;
    bool asked = false;
    bool ended = false;
    stream::Pages pages;
    stream::PageSize size;
    Timer timer;
    /// Packed records that wait for the other streams to come this far.
    Bytes waiting;
    std::size_t taken = 0;
  };

  void ask(StreamScan& scan);
  void take(StreamScan& scan, const Page& page);
  /// Moves the scan past the page, and returns the entries of it that are in the range.
  std::span<const Entry> advance(StreamScan& scan, const Page& page);
  void report(const StreamScan& scan, const Gap& gap, const StreamInfo& info);
  void merge();
  void emit(const Record& record);
  void note_progress(std::size_t entries);

  HistorySession& session_;
  std::function<void(const Record&)> on_record_;
  /// How many more records are wanted.
  std::size_t left_;
  std::deque<StreamScan> scans_;
  std::vector<Field> fields_;
};

}  // namespace fanhub
