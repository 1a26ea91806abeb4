#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "record/layout.hpp"
#include "record/resolver.hpp"

namespace fanhub {

/// The most records in an entry.
inline constexpr std::size_t max_records = 50'000;

/// What an entry's records inherit may together be so many times its size, and `max_entry_bytes`.
/// Pages are sized by their entries' bytes, so this bounds what a page decodes to.
inline constexpr std::size_t max_expansion = 64;

/// Finds the records in a payload: each element if it is an array, and in each of those, each
/// element of `records_field`. These inherit the other fields of their *envelope*, the object
/// that has the array.
class Splitter {
 public:
  explicit Splitter(const Layout& layout);

  /// Returns the limit that the entry passes, if any. Each record will also have `beside`.
  std::optional<std::string> split(const Entry& entry, const Field& payload, Fields beside);
  /// Whether any payload has had `records_field`.
  [[nodiscard]] bool has_found_records() const { return found_records_; }
  [[nodiscard]] std::size_t size() const { return parts_.size(); }
  /// Whether the payload is an object that is the one record as it stands.
  [[nodiscard]] bool is_whole(const Field& payload) const {
    return payload.kind == Kind::object && parts_.front().element == &payload;
  }
  /// Replaces `fields` with those of one record.
  void copy(std::size_t index, std::vector<Field>& fields);

 private:
  struct Part {
    const Field* element;
    /// Where its envelope is in `envelopes_`.
    std::size_t begin = 0;
    std::size_t end = 0;
  };

  void add(const Field& value);

  std::optional<std::string> records_field_;
  std::string value_field_;
  Resolver resolver_;
  std::vector<Part> parts_;
  std::vector<Field> envelopes_;
  /// The fields that options name, which count in any letter case.
  std::vector<std::string> named_;
  bool found_records_ = false;
  /// The bytes of all records' envelopes together.
  std::size_t inherited_ = 0;
  std::vector<std::string_view> names_;
};

}  // namespace fanhub
