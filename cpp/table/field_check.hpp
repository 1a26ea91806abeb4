#pragma once

#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "record/record.hpp"

namespace fanhub::table {

/// The default of `by`.
inline constexpr std::string_view name_field = "Name";

/// Finds the options that name a field which no record has.
class FieldCheck {
 public:
  /// `usual` is the option's default, which records may well lack.
  void expect(std::string_view option, const std::string& field, std::string_view usual = {});

  void observe(std::span<const Field> fields) {
    if (!unseen_.empty()) look_in(fields);
  }
  /// Whether every field has been seen.
  [[nodiscard]] bool passed() const { return unseen_.empty(); }
  /// One for each field that is missing. There are none before the first record.
  [[nodiscard]] std::vector<std::string> warnings() const;

 private:
  struct Expected {
    std::string option;
    std::string field;
  };

  void look_in(std::span<const Field> fields);

  std::vector<Expected> unseen_;
  std::set<std::string, std::less<>> names_;
  /// The last record's names, which the next most likely repeats.
  std::vector<std::string> recent_;
};

}  // namespace fanhub::table
