#pragma once

#include <cstddef>
#include <functional>
#include <limits>
#include <memory>
#include <span>
#include <string>

#include "record/entry.hpp"
#include "stream/key_scan.hpp"

namespace fanhub {

class HistorySession;

inline constexpr EntryId last_possible_id{.ms = std::numeric_limits<std::uint64_t>::max(),
                                          .sequence = std::numeric_limits<std::uint64_t>::max()};

/// Where a HistorySession's entries come from. It rides out what outages it can, and otherwise ends
/// the session with the error. Only `read` may be called while the session runs.
class HistorySource {
 public:
  virtual ~HistorySource() = default;

  struct Want {
    std::string key;
    EntryId after;
    /// The number of entries ever added through `after`, if that is known.
    std::int64_t passed;
    /// How many streams' pages are held together.
    std::size_t streams;
  };
  /// Calls back later. A stream has one call under way at a time.
  virtual void read(const Want& want, std::function<void(const Page&)> on_page) = 0;

  /// Gets entries, newest first, and an estimate from 0 to 1 of how much has been read. It returns
  /// whether it wants more.
  using Visit = std::function<bool(std::span<const Entry> entries, double share)>;
  /// Reads up to `limit` entries from the stream's end, and returns the stream's state.
  virtual StreamInfo read_backwards(const std::string& key, std::size_t limit,
                                    const Visit& visit) = 0;

  /// The streams with the prefix, other than dead letters.
  virtual stream::KeyList find(const std::string& prefix) = 0;
  /// Any streams, within the limits of the options.
  virtual stream::KeyList list(const stream::ScanOptions& options) = 0;
  /// As `stream::describe_database`.
  virtual std::string describe() = 0;

  /// The session has stopped running, so nothing that is under way may call back.
  virtual void abandon() = 0;
};

std::unique_ptr<HistorySource> make_redis_history(HistorySession& session);
std::unique_ptr<HistorySource> make_memory_history(HistorySession& session);

}  // namespace fanhub
