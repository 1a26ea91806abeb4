#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "record/layout.hpp"
#include "record/leaves.hpp"

namespace fanhub {

/// One thing that a device has measured or reported.
struct Reading {
  /// The value of the record's name field, or the leaf's path.
  std::string_view name;
  Field value;
  /// Empty for words, booleans, null, and strings outside the value field.
  std::optional<double> number;
  bool is_leaf = false;

  /// What is drawn or added up: the number, or for a boolean 1 or 0.
  [[nodiscard]] std::optional<double> quantity() const;
  /// The value as it was written, unless it is null or `number` says all.
  [[nodiscard]] std::optional<std::string_view> text() const;
};

/// A record with a name and a value is one reading. In any other record each leaf is one, except
/// the topic and time fields and those beside the payload.
class Readings {
 public:
  explicit Readings(Layout layout) : layout_(std::move(layout)), leaves_(layout_) {}

  /// They last until the next call.
  std::span<const Reading> of(const Record& record);

 private:
  Layout layout_;
  Leaves leaves_;
  Resolver resolver_;
  std::vector<Reading> readings_;
};

}  // namespace fanhub
