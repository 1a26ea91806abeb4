#pragma once

#include <functional>
#include <string>
#include <vector>

#include "history/doubts.hpp"
#include "history/range_reader.hpp"

namespace fanhub {

/// Reads the entries that an archive has of a session's query, in either direction. It checks that
/// each file carries on from the one before.
class ArchiveReader {
 public:
  struct Client {
    /// It returns whether it wants more.
    std::function<bool(const std::string& key, const Range& range, const Entry& entry)> on_entry;
    /// Only for what overlaps the query's range. It comes before its file's entries.
    std::function<void(const Doubt& doubt)> on_doubt;
    /// Reads what the oldest file that is left says came before it, which Redis may still have.
    /// It returns whether it wants more.
    std::function<bool(std::span<StreamRange> streams)> read_earlier;
    /// For reading backwards: whether entries through this id are of any use.
    std::function<bool(EntryId id)> wants_through{};
  };

  ArchiveReader(HistorySession& session, Client client);

  /// Oldest first. Returns false if the client wanted no more.
  bool read();
  void read_backwards();

 private:
  using Manifest = archive::Manifest;

  /// The range of one of a file's streams, or nothing if it is not read.
  [[nodiscard]] std::optional<Range> range_of(const std::string& key) const;
  void check_follows(const Manifest& earlier, const Manifest& later);
  /// Returns whether the client wants more.
  bool read_before(const Manifest& oldest);
  void report_gaps(const Manifest& manifest);
  void report(const std::string& key, EntryId after, EntryId until, std::string_view reason);
  /// Leaves out the entries that the file before it in this direction had too. Returns whether the
  /// client wants more.
  bool visit(const ArchiveFeed::File& file, const ArchiveFeed::File* before, bool backwards);

  HistorySession& session_;
  ArchiveFeed& feed_;
  Client client_;
};

/// Where Redis takes over from an archive in a stream, unless that is before the range.
std::optional<Mark> seam_in(const archive::Manifest* newest, const std::string& key,
                            const Range& range);

/// Whether the stream in Redis has all that follows the archive's end.
bool carries_on(const archive::Manifest* newest, const std::string& key, const StreamInfo& info);

}  // namespace fanhub
