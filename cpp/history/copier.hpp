#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "archive/manifest.hpp"
#include "archive/row_builder.hpp"
#include "base/text_map.hpp"
#include "history/range_reader.hpp"
#include "os/clock.hpp"

namespace fanhub {

/// The part of an archiver that reads: it goes on from where an archive ends, and gathers the next
/// file's rows and manifest. Only `cancel` may be called while another thread is in a call.
class Copier {
 public:
  /// `newest` is null for an archive that has no file.
  Copier(HistorySettings settings, const archive::Manifest* newest);

  /// Reads what there is. Returns false if it stopped because the file can take no more. With
  /// several streams it reads only as far as the last call has seen, so that files are in the order
  /// of their ids. If it throws, what it has gathered stays, and it may be called again.
  bool read();
  /// Ends a read that is under way, and refuses further ones.
  void cancel() { channel_.cancel(); }

  /// How many entries and gaps it has gathered.
  [[nodiscard]] std::int64_t entries() const { return entries_; }
  [[nodiscard]] std::int64_t gaps() const { return gaps_; }
  /// Whether it has those, or a stream has ended.
  [[nodiscard]] bool has_news() const { return entries_ > 0 || gaps_ > 0 || has_endings_; }
  /// Whether what has been gathered is about to leave Redis by trimming, or a stream has gone.
  [[nodiscard]] bool is_urgent() const { return nearly_trimmed_ || has_endings_; }
  /// The table's warnings say what was missed or rejected.
  std::pair<table::Table, archive::Manifest> take();

 private:
  /// What is known of a stream, beside its item in the manifest.
  struct State {
    Cursor cursor;
    /// Its entries in the file.
    std::int64_t entries = 0;
    /// A page that is read again shows its gap again.
    std::optional<std::pair<EntryId, EntryId>> last_gap{};
  };

  std::vector<StreamRange> ranges_of(const std::vector<std::string>& keys);
  /// With a prefix, streams come and go.
  void end_others(const HistorySession& session, const std::vector<std::string>& keys);
  bool add(const StreamRange& stream, const Entry& entry, std::int64_t count);
  void on_doubt(const StreamRange& stream, const Continuity& continuity);
  void add_gap(const std::string& key, EntryId after, EntryId until, std::string_view reason);
  void note_end(const StreamRange& stream);
  /// Whether all streams were read to their ends a moment ago.
  [[nodiscard]] bool was_watching() const;

  HistorySettings settings_;
  const Query everything_{.topics = {{}, {""}}};
  TableChannel channel_;
  std::optional<HistorySession> session_;
  archive::RowBuilder rows_;
  archive::Manifest manifest_;
  TextMap<State> states_;
  /// With several streams, the time of the newest entry that has been seen.
  std::uint64_t horizon_ms_ = 0;
  std::optional<Clock::time_point> level_at_;
  /// How long the last such read took.
  Clock::duration read_time_{};
  bool is_new_archive_;
  bool has_endings_ = false;
  bool nearly_trimmed_ = false;
  std::int64_t entries_ = 0;
  std::int64_t gaps_ = 0;
  std::int64_t rejected_ = 0;
  std::vector<std::string> warnings_;
};

}  // namespace fanhub
