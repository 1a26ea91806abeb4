#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string>

#include "history/query.hpp"
#include "record/entry.hpp"
#include "stream/key_scan.hpp"

namespace fanhub {

class HistorySession;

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

  /// Gets entries, newest first, the stream's state at the first page, and an estimate from 0 to 1
  /// of how much has been read. It returns whether it wants more.
  using Visit =
      std::function<bool(std::span<const Entry> entries, const StreamInfo& info, double share)>;
  /// Reads up to `limit` entries from the id, with that one if there is such, and returns the
  /// stream's state.
  virtual StreamInfo read_backwards(const std::string& key, EntryId from, std::size_t limit,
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
