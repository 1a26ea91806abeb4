#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "record/entry.hpp"

namespace fanhub::memory {

/// An entry that owns its text.
class StoredEntry {
 public:
  explicit StoredEntry(const Entry& entry);
  StoredEntry(const StoredEntry&) = delete;
  StoredEntry& operator=(const StoredEntry&) = delete;

  [[nodiscard]] Entry view() const { return {.id_text = id_text_, .words = words_, .size = size_}; }
  /// About how much memory it takes.
  [[nodiscard]] std::size_t cost() const;

 private:
  friend class MemoryStreams;

  std::size_t size_;
  std::string bytes_;
  std::vector<std::string_view> words_;
  EntryId id_;
  std::string_view id_text_;
  /// Rises with each entry, across the streams.
  std::uint64_t serial_ = 0;
};

/// A page that keeps its entries alive. Moving it leaves them where they are.
struct OwnedPage {
  Page page;
  std::vector<Entry> entries;
  std::vector<std::shared_ptr<const StoredEntry>> owners;
};

/// The streams of `memory://`, which have ids and counters as those of Redis do. Thread-safe.
class MemoryStreams {
 public:
  /// Past this, the oldest entries of any stream are trimmed.
  static constexpr std::size_t max_bytes = std::size_t{256} << 20;

  struct Addition {
    std::string key;
    std::shared_ptr<StoredEntry> entry;
    /// As in `stream::add_entry`. No entry is trimmed for `maxlen` before the watchers have had it.
    std::optional<std::int64_t> maxlen;
    std::optional<std::uint64_t> ms;
  };
  /// Returns the ids. It throws, and adds none, if there would be more than `max_streams`.
  std::vector<std::string> add(std::span<const Addition> additions);

  /// Up to `count` entries after the id, and fewer if they are large.
  [[nodiscard]] OwnedPage read(std::string_view key, EntryId after, std::size_t count) const;
  [[nodiscard]] std::vector<std::string> keys(std::string_view prefix) const;

  /// Reads up to `limit` entries from the id backwards, with that one if there is such. It goes a
  /// page at a time, for as long as `visit(entries, info)` returns true.
  template <class Visit>
  void scan_backwards(std::string_view key, EntryId from, std::size_t limit, Visit visit) const {
    constexpr std::size_t most_entries = 2000;
    for (;;) {
      const OwnedPage owned = read_backwards(key, from, std::min(limit, most_entries));
      limit -= owned.entries.size();
      const bool more = visit(owned.page.entries, owned.page.info);
      if (!more || owned.entries.empty() || owned.page.at_end || limit == 0) return;
      from = owned.entries.back().id().previous();
    }
  }

  /// A live reader's notice of new entries.
  struct Watcher {
    /// Called by the adding thread, with the lock held, when `changed` stops being empty.
    std::function<void()> wake;
    std::set<std::string, std::less<>> changed{};
    /// It has had, and has been told of, the entries through these serials.
    std::uint64_t read_through = 0;
    std::uint64_t told_through = 0;
  };
  using Watching = std::list<Watcher>::iterator;
  Watching watch(std::function<void()> wake);
  void unwatch(Watching watcher);
  /// The keys of the streams that have had entries since the last call.
  std::set<std::string, std::less<>> take_changed(Watching watcher);
  /// The watcher has read those to their ends.
  void note_read(Watching watcher);

 private:
  struct Stream {
    std::deque<std::shared_ptr<const StoredEntry>> entries;
    EntryId last;
    std::int64_t added = 0;
  };

  [[nodiscard]] OwnedPage read_backwards(std::string_view key, EntryId from,
                                         std::size_t count) const;
  void require_room(std::span<const Addition> additions) const;
  void append(const Addition& addition, std::uint64_t now_ms);
  void trim();
  void remove_first(Stream& stream);
  [[nodiscard]] static StreamInfo info_of(const Stream& stream);
  template <class Iterator>
  static OwnedPage page_of(const Stream& stream, Iterator next, const Iterator& end,
                           std::size_t count);

  mutable std::mutex mutex_;
  std::map<std::string, Stream, std::less<>> streams_;
  /// The streams that have entries, by the serial of their first.
  std::map<std::uint64_t, Stream*> by_age_;
  /// The streams that are longer than their `maxlen`, with that.
  std::map<Stream*, std::size_t> overlong_;
  std::list<Watcher> watchers_;
  std::uint64_t serial_ = 0;
  std::size_t bytes_ = 0;
};

}  // namespace fanhub::memory
