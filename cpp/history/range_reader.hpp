#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <list>
#include <optional>
#include <queue>
#include <span>
#include <vector>

#include "history/history_session.hpp"
#include "position/continuity.hpp"

namespace fanhub {

/// A stream that a RangeReader is to read, and how far it has come.
struct StreamRange {
  std::string key;
  Range range;
  /// Where the reading starts. Once all of it is done, where it has ended.
  Cursor cursor{.mark = range.since};
  /// If the stream turns out to be a new one, that is read in its place.
  bool follows_resets = false;
  /// As of the last page.
  StreamInfo info{};
};

/// Pages through a range of each stream, and merges their entries by id. It checks each page's
/// continuity.
class RangeReader {
 public:
  struct Client {
    /// `count` is as in Record. It returns whether it wants more.
    std::function<bool(const StreamRange& stream, const Entry& entry, std::int64_t count)> on_entry;
    /// For a page that lacks entries, or shows a server that does. It may come before earlier
    /// pages' entries do.
    std::function<void(const StreamRange& stream, const Continuity& continuity, bool is_first_page)>
        on_doubt;
  };

  RangeReader(HistorySession& session, std::span<StreamRange> streams, Client client);

  /// Returns false if the client wanted no more. Throws if Redis refuses, or stays out of reach.
  bool read();

 private:
  /// A copy of a page's entries, which wait for the other streams to come this far.
  struct WaitingPage {
    WaitingPage(std::span<const Entry> given, std::int64_t count_before);

    Arena text;
    std::vector<std::string_view> words;
    std::vector<Entry> entries;
    std::int64_t base;
    std::size_t taken = 0;
  };

  struct StreamScan {
    StreamRange& stream;
    /// The last entry to read.
    EntryId until{};
    /// The range's first entry, once the first page has come.
    std::optional<EntryId> origin{};
    bool asked = false;
    bool ended = false;
    /// How much of its range has been read, from 0 to 1.
    double share = 0;
    std::list<WaitingPage> waiting{};
  };

  /// What a stream is next good for: its next entry, or if none waits, only its word that it has
  /// no more through this id. The least comes first.
  struct Head {
    EntryId id;
    bool lacks_entry;
    std::size_t scan;
    auto operator<=>(const Head&) const = default;
  };

  /// Nothing once the stream is done.
  [[nodiscard]] std::optional<Head> head_of(std::size_t index) const;

  /// Does nothing if the stream has ended, or has enough that waits or is on its way.
  void ask(StreamScan& scan);
  void take(StreamScan& scan, const Page& page);
  /// Moves the scan past the page. Returns the entries of it that are in the range, and their base.
  std::pair<std::span<const Entry>, std::int64_t> advance(StreamScan& scan, const Page& page) const;
  void merge();
  void emit(const StreamScan& scan, const Entry& entry, std::int64_t base, std::size_t index);
  void note_progress(StreamScan& scan, std::size_t entries);

  HistorySession& session_;
  Client client_;
  std::vector<StreamScan> scans_;
  /// One for each stream that is not done. It may be out of date, and is then too low.
  std::priority_queue<Head, std::vector<Head>, std::greater<>> heads_;
  /// The part of the session's progress that was made before this.
  double share_before_;
  double shares_ = 0;
  bool stopped_ = false;
};

}  // namespace fanhub
