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
    std::uint32_t size;
    std::uint32_t topic_size;
    std::uint32_t stream_size;
    std::uint32_t sender_size;
  };
  struct [[gnu::packed]] FieldHead {
    std::uint32_t name_size;
    std::uint32_t value_size;
    Kind kind;
  };

  /// `bytes` starts with a packed record, and may go on.
  explicit Packed(const char* bytes) : body_(bytes + sizeof(Head)) {
    std::memcpy(&head_, bytes, sizeof(Head));
  }

  [[nodiscard]] std::size_t size() const { return head_.size; }
  [[nodiscard]] EntryId id() const { return head_.id; }
  [[nodiscard]] std::string_view topic() const { return {body_, head_.topic_size}; }
  [[nodiscard]] std::string_view stream() const { return {topic().end(), head_.stream_size}; }
  [[nodiscard]] std::string_view sender() const { return {stream().end(), head_.sender_size}; }

  template <class Visit>
  void for_each_field(Visit visit) const {
    const char* const end = body_ + (head_.size - sizeof(Head));
    for (const char* at = sender().end(); at != end;) {
      FieldHead head{};
      std::memcpy(&head, at, sizeof head);
      const std::string_view name(at + sizeof head, head.name_size);
      const std::string_view value(name.end(), head.value_size);
      visit(Field{.name = name, .value = value, .kind = head.kind});
      at = value.end();
    }
  }

  /// As `find_field`.
  [[nodiscard]] std::optional<Field> find(std::string_view name) const;
  /// The record borrows `fields`, which this fills.
  Record unpack(std::vector<Field>& fields) const;

 private:
  Head head_{};
  const char* body_;
};

}  // namespace fanhub
