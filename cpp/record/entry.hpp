#pragma once

#include <array>
#include <compare>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "record/stream_keys.hpp"

namespace fanhub {

/// The most that an entry's names and values may add up to.
inline constexpr std::size_t max_entry_bytes = std::size_t{16} << 20;
std::string oversize_problem(std::size_t size);

/// Stands for a number of entries that cannot be known.
inline constexpr std::int64_t unknown_count = -1;

/// Redis never gives an entry the id 0-0, so that value means "none" or "before everything".
struct EntryId {
  std::uint64_t ms = 0;
  std::uint64_t sequence = 0;

  static std::optional<EntryId> parse(std::string_view text);
  using Digits = std::array<char, 41>;
  /// The text lives in `digits`.
  std::string_view text(Digits& digits) const;
  [[nodiscard]] std::string text() const;
  /// The greatest id below this one, or 0-0.
  [[nodiscard]] EntryId previous() const;
  /// The least id above this one, unless this is the greatest of all.
  [[nodiscard]] EntryId next() const;

  explicit operator bool() const { return ms != 0 || sequence != 0; }
  auto operator<=>(const EntryId&) const = default;
};

/// Otherwise its producer chose it. Such an id is no time, and an older copy of Redis may give it
/// out again.
inline bool from_a_clock(EntryId id) {
  constexpr std::uint64_t year_2001_ms = 1'000'000'000'000;
  return id.ms >= year_2001_ms;
}

/// A stream entry as Redis holds it. It borrows its text.
struct Entry {
  std::string_view id_text;
  /// Name, value, name, value... Empty if `size` is past the limit.
  std::span<const std::string_view> words;
  std::size_t size = 0;

  [[nodiscard]] EntryId id() const { return EntryId::parse(id_text).value_or(EntryId{}); }
};

/// What XINFO STREAM says.
struct StreamInfo {
  bool exists = false;
  std::int64_t length = 0;
  /// Entries ever added. Redis 6 does not count them.
  std::int64_t added = 0;
  EntryId first{};
  /// A hash of the first entry, or 0.
  std::size_t fingerprint = 0;
  /// The last id given out, even if its entry is gone.
  EntryId last{};
  /// The greatest id that XDEL removed.
  EntryId deleted{};
  /// The sizes of the first and the last entry.
  std::size_t first_bytes = 0;
  std::size_t last_bytes = 0;
  /// How many blocks Redis keeps the entries in. A large entry has one to itself.
  std::int64_t blocks = 0;

  [[nodiscard]] bool counted() const { return added != unknown_count; }
  /// Entries that have been trimmed or deleted. Only for a stream that is counted.
  [[nodiscard]] std::int64_t removed() const { return added - length; }
  bool operator==(const StreamInfo&) const = default;
};

/// The entries that follow an id, with the state of their stream at the same instant.
struct Page {
  StreamTag stream = 0;
  EntryId after;
  StreamInfo info;
  std::span<const Entry> entries;
  /// No entry followed these.
  bool at_end = false;
  /// The entry at `after`, if it was asked for and is there.
  std::optional<Entry> overlap{};
  /// The stream ends before `after`, and the server says that it is a replica.
  bool short_replica = false;
  /// Such a replica may only be late, and is worth waiting for.
  bool may_be_late = false;
  /// The live reader was at the stream's end, and has looked for new entries ever since. So if the
  /// stream has gone, only one that was added at the last moment can have been missed.
  bool watched = false;

  /// How far the page accounts for the stream.
  [[nodiscard]] EntryId scanned_through() const { return at_end ? info.last : entries.back().id(); }
  /// How many of the entries are at or before `id`.
  [[nodiscard]] std::size_t count_through(EntryId id) const;
};

}  // namespace fanhub
