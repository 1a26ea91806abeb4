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
