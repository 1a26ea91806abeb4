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

/// Finds the records in a payload: each element if it is an array, and in each of those, each
/// element of `records_field`. These inherit the other fields of their *envelope*, the object
/// that has the array.
class Splitter {
 public:
  explicit Splitter(const Layout& layout)
      : records_field_(layout.records_field), value_field_(layout.value_field) {}

  /// Returns the limit that the entry passes, if any. Each record will also have `beside`.
  std::optional<std::string> split(const Field& payload, Fields beside);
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
  /// The values and the bytes that records inherit, all counted together.
  std::size_t inherited_values_ = 0;
  std::size_t inherited_bytes_ = 0;
  std::vector<std::string_view> names_;
};

}  // namespace fanhub
