#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/arena.hpp"
#include "record/json_reader.hpp"
#include "record/layout.hpp"
#include "record/record.hpp"
#include "record/splitter.hpp"
#include "record/types.hpp"

namespace fanhub {

/// A topic field's text. pandas writes the integers of a column with holes as 7.0.
inline std::string_view without_idle_fraction(const Field& field) {
  const bool whole = field.kind == Kind::real && field.value.ends_with(".0");
  return field.value.substr(0, field.value.size() - (whole ? 2 : 0));
}

/// Turns entries into records: for live reading, catching up, history and groups alike.
class Decoder {
 public:
  explicit Decoder(Layout layout);

  enum class Order : std::uint8_t { first_to_last, last_to_first };

  /// Calls `visit(record)` for each of the entry's records for which `wanted(topic)` says so. A
  /// record lasts for that call. A flat entry that is not wanted costs only the search for its
  /// topic. Returns false if the entry is rejected, or any of its records, whose others are
  /// visited.
  template <class Wanted, class Visit>
  bool decode(const Entry& entry, std::string_view stream, Wanted wanted, Visit visit,
              Order order = Order::first_to_last) {
    if (const std::string_view topic = plain_topic(entry); !topic.empty()) {
      if (wanted(topic)) visit(plain_record(entry, stream, topic));
      return true;
    }
    const std::size_t count = open(entry, stream);
    for (std::size_t i = 0; i < count; ++i) {
      const bool has_topic = select(order == Order::first_to_last ? i : count - 1 - i);
      if (has_topic && wanted(record_.topic)) visit(typed_record());
    }
    return problem_.empty();
  }
  template <class Visit>
  bool decode(const Entry& entry, std::string_view stream, Visit visit,
              Order order = Order::first_to_last) {
    return decode(entry, stream, [](std::string_view /*topic*/) { return true; }, visit, order);
  }
  /// Why the last entry was rejected, and which option would help.
  [[nodiscard]] const std::string& problem() const { return problem_; }

  /// Warnings of the options that no entry so far has had a use for.
  [[nodiscard]] std::vector<std::string> unmet_options() const;

  /// What one of the topic fields gives to the topic of any record. It lasts until the next call.
  std::optional<std::string_view> topic_part(const Record& record, std::string_view path);
  [[nodiscard]] const Layout& layout() const { return layout_; }

 private:
  // The short way, for a flat entry that has the one topic field under exactly that name.

  /// Empty for any other entry.
  [[nodiscard]] std::string_view plain_topic(const Entry& entry) const {
    for (std::size_t end = plain_ ? entry.words.size() : 0; end >= 2; end -= 2) {
      if (entry.words[end - 2] != layout_.topic_fields.front()) continue;
      return entry.size <= max_entry_bytes ? entry.words[end - 1] : std::string_view();
    }
    return {};
  }
  Record& plain_record(const Entry& entry, std::string_view stream, std::string_view topic);

  // The way for any entry.

  /// Returns how many records it has.
  std::size_t open(const Entry& entry, std::string_view stream);
  /// Fills `tree_`, and `beside_` if there is a payload. Returns false if the entry is rejected.
  bool read_tree(const Entry& entry);
  /// Appends the entry's fields, but for the one whose value is `left_out`.
  void add_flat(const Entry& entry, const std::string_view* left_out, std::vector<Field>& fields);
  /// Makes one of its records `record_`. Returns whether that has a topic.
  bool select(std::size_t index);
  Record& typed_record();

  Layout layout_;
  bool plain_;
  Types types_;
  Splitter splitter_;
  Resolver resolver_;
  JsonReader json_;
  Arena arena_;

  bool found_payload_field_ = false;

  std::string problem_;
  /// The payload, or an object with the entry's flat fields.
  std::vector<Field> tree_;
  /// As in Record, for all of the payload.
  std::string_view json_text_;
  /// The problem of a lone field that only began like a payload.
  std::string payload_problem_;
  std::vector<Field> fields_;
  std::vector<Field> beside_;
  std::vector<Field> typed_beside_;
  bool beside_typed_ = false;
  Bytes topic_;
  Record record_;
};

}  // namespace fanhub
