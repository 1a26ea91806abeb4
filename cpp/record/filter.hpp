#pragma once

#include <compare>
#include <cstddef>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "record/record.hpp"

namespace fanhub {

/// A subscription's or a query's `where`: conditions on fields, all of which a record must meet.
/// docs/questions.md gives their meaning. Copies share their conditions, and any thread may use
/// one.
class Filter {
 public:
  /// Every record matches.
  Filter() = default;
  /// Reads a JSON object. Throws if it is not valid, or is past a limit.
  static Filter parse(std::string_view json);

  [[nodiscard]] bool matches(const Record& record) const { return empty() || check(record); }
  [[nodiscard]] bool empty() const { return conditions_ == nullptr; }
  /// JSON that only an equal filter has, or for an empty one nothing. Bookmarks store its checksum.
  [[nodiscard]] std::string_view text() const;
  /// The fields that a record must have.
  [[nodiscard]] std::vector<std::string> paths() const;
  [[nodiscard]] std::size_t size() const;

  bool operator==(const Filter& other) const { return text() == other.text(); }
  std::strong_ordering operator<=>(const Filter& other) const { return text() <=> other.text(); }

 private:
  struct Conditions;

  [[nodiscard]] bool check(const Record& record) const;

  std::shared_ptr<const Conditions> conditions_;
};

}  // namespace fanhub
