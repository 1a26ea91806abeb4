#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <list>
#include <optional>
#include <queue>
#include <vector>

#include "history/history.hpp"
#include "history/history_session.hpp"
#include "position/continuity.hpp"

namespace fanhub {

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
    std::string key;
    Cursor cursor;
    /// The range as it was asked for, which may begin or end among an entry's records.
    Mark since_mark;
    Mark until_mark;
    /// The last entry to read.
    EntryId until;
    /// The range's first entry, once the first page has come.
    std::optional<EntryId> origin{};
    bool asked = false;
    bool ended = false;
    /// How much of its range has been read, from 0 to 1.
    double share = 0;
    /// Pages of packed records that wait for the other streams to come this far, and how many bytes
    /// of the first have been taken.
    std::list<Bytes> waiting{};
    std::size_t taken = 0;
  };

  /// What a stream is next good for: its next record, or if none waits, only its word that it has
  /// no more through this id. The least comes first.
  struct Head {
    EntryId id;
    bool lacks_record;
    std::size_t scan;
    auto operator<=>(const Head&) const = default;
  };

  void warn_of_ended(const Start& since);
  /// Nothing once the stream is done.
  [[nodiscard]] std::optional<Head> head_of(std::size_t index) const;

  /// Does nothing if the stream has ended, or has enough that waits or is on its way.
  void ask(StreamScan& scan);
  void take(StreamScan& scan, const Page& page);
  /// Moves the scan past the page, and returns the entries of it that are in the range.
  std::span<const Entry> advance(StreamScan& scan, const Page& page);
  void report(const StreamScan& scan, const Gap& gap, const StreamInfo& info);
  void merge();
  void emit(const Record& record);
  void note_progress(StreamScan& scan, std::size_t entries);

  HistorySession& session_;
  std::function<void(const Record&)> on_record_;
  /// How many more records are wanted.
  std::size_t left_;
  std::vector<StreamScan> scans_;
  /// One for each stream that is not done. It may be out of date, and is then too low.
  std::priority_queue<Head, std::vector<Head>, std::greater<>> heads_;
  double shares_ = 0;
  std::vector<Field> fields_;
};

}  // namespace fanhub
