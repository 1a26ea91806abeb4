#pragma once

#include <boost/container/flat_map.hpp>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "record/record.hpp"

namespace fanhub {

/// A place in one stream. Everything through `id` has been scanned, whatever its topic.
struct Mark {
  enum class Basis : std::uint8_t {
    entry,   ///< The stream has been here, so it is a different stream if it now ends earlier.
    time,    ///< A moment, which the stream may not have reached.
    given,   ///< An id from a user. As `entry`, but it may lie before the stream began.
    oldest,  ///< Before whatever is left. The first `count` entries are not missed if gone.
  };

  EntryId id;
  /// The number of entries ever added through `id`. Ids alone cannot show a gap; this can.
  std::int64_t count = unknown_count;
  Basis basis = Basis::entry;
  /// So many records of the entry `id.next()` have been scanned too, and that entry has more.
  std::uint32_t records = 0;

  /// The place just before a record. `count` is through its entry.
  static Mark before(RecordId record, std::int64_t count) {
    return {.id = record.entry.previous(),
            .count = count == unknown_count ? unknown_count : count - 1,
            .records = record.index};
  }
  /// Before the first entry that the stream has ever had.
  static Mark origin() { return {.id = {}, .count = 0, .basis = Basis::oldest}; }
  static Mark after(const Record& record) {
    if (record.last_of_entry) return {.id = record.id, .count = record.count};
    return before({.entry = record.id, .index = record.index + 1}, record.count);
  }

  [[nodiscard]] bool precedes(const Mark& other) const {
    return id != other.id ? id < other.id : records < other.records;
  }
  /// Whether the record lies before this place.
  [[nodiscard]] bool has_passed(RecordId record) const {
    return record.entry <= id || (record.index < records && record.entry == id.next());
  }
  [[nodiscard]] bool counted() const { return count != unknown_count; }
  bool operator==(const Mark&) const = default;
};

/// A mark for each of some streams.
struct Position : boost::container::flat_map<StreamTag, Mark> {
  using flat_map::flat_map;

  /// With a prefix, when it was taken, in ms since 1970; otherwise 0. A stream that has no mark and
  /// has ended since then has been missed. Positions with equal marks are equal.
  std::uint64_t taken_ms = 0;
};

/// The text that users store. docs/guarantees.md gives the format, which must stay readable.
std::string position_text(const Position& position);

/// The same in two steps, for the many records of a batch: all but the mark of one stream...
std::string position_prefix(const Position& position, StreamTag stream);
/// ...and that mark.
void append_mark(std::string& text, const Mark& mark);
/// What comes before each mark.
void append_tag(std::string& text, StreamTag stream);

/// Where to start in each stream.
struct Start {
  /// Nothing means "from now".
  [[nodiscard]] std::optional<Mark> in(std::string_view key) const;
  [[nodiscard]] bool from_now() const {
    return marks.empty() && marks.taken_ms == 0 && by_crc32.empty() && !rest;
  }
  bool operator==(const Start&) const = default;

  Position marks{};
  /// The marks of the format `p1`, which names streams by shorter checksums.
  std::map<std::uint32_t, Mark> by_crc32{};
  /// For the streams that have no mark.
  std::optional<Mark> rest{};
};

/// Whether the text is meant to be a position, of any format.
bool is_position(std::string_view text);
/// An error's message says what the text is, as in "is a damaged position".
Start parse_position(std::string_view text);

}  // namespace fanhub
