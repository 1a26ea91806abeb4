#pragma once

#include <cstdint>
#include <cstring>
#include <optional>
#include <string_view>
#include <vector>

#include "base/bytes.hpp"
#include "record/record.hpp"

namespace fanhub {

/// Appends a self-contained copy of the record. The layout is private to this process.
void pack(Bytes& out, const Record& record);

/// Reads what `pack` wrote, in place.
class Packed {
 public:
  struct Head {
    EntryId id;
    const TimeRule* time_rule;
    std::uint32_t size;
    std::uint32_t topic_size;
    std::uint32_t stream_size;
    std::uint32_t sender_size;
    /// Those beside the payload follow these.
    std::uint32_t own_fields;
    std::uint16_t index;
    bool last_of_entry;
    bool from_payload;
  };
  struct [[gnu::packed]] FieldHead {
    std::uint32_t name_size;
    /// The value's size, or a container's descendants.
    std::uint32_t extent;
    Kind kind;
  };

  /// `bytes` starts with a packed record, and may go on.
  explicit Packed(const char* bytes) : body_(bytes + sizeof(Head)) {
    std::memcpy(&head_, bytes, sizeof(Head));
  }

  [[nodiscard]] std::size_t size() const { return head_.size; }
  [[nodiscard]] EntryId id() const { return head_.id; }
  [[nodiscard]] RecordId record_id() const { return {.entry = head_.id, .index = head_.index}; }
  [[nodiscard]] std::string_view topic() const { return {body_, head_.topic_size}; }
  [[nodiscard]] std::string_view stream() const { return {topic().end(), head_.stream_size}; }
  [[nodiscard]] std::string_view sender() const { return {stream().end(), head_.sender_size}; }

  /// As `find_member` on the record's own fields. A container comes without its descendants.
  [[nodiscard]] std::optional<Field> find(std::string_view name) const;
  /// The record borrows `fields`, which this fills.
  Record unpack(std::vector<Field>& fields) const;

 private:
  Head head_{};
  const char* body_;
};

}  // namespace fanhub
