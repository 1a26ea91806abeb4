#pragma once

#include <compare>
#include <cstdint>
#include <string_view>

#include "record/entry.hpp"
#include "record/field.hpp"

namespace fanhub {

class TimeRule;

/// Orders the records of a stream.
struct RecordId {
  EntryId entry;
  /// Its place among the entry's records, from 0.
  std::uint32_t index = 0;

  auto operator<=>(const RecordId&) const = default;
};

/// One of the records of an entry, or something dispatched. It borrows its text.
struct Record {
  std::string_view topic;
  /// Empty, like `id`, if the record was dispatched.
  std::string_view stream;
  std::string_view sender;
  EntryId id;
  /// The number of entries ever added to the stream, up to and including this one.
  std::int64_t count = unknown_count;
  Fields fields;
  /// The entry's other fields, if `fields` are those of its payload.
  Fields beside{};
  /// What `write_json` would make of `fields`, if the producer has written just that.
  std::string_view json{};
  /// Where its time is. If this is null, the time is the entry's.
  const TimeRule* time_rule = nullptr;
  /// As in RecordId.
  std::uint32_t index = 0;
  bool last_of_entry = true;
  bool from_payload = false;

  [[nodiscard]] RecordId record_id() const { return {.entry = id, .index = index}; }
};

}  // namespace fanhub
