#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "record/leaves.hpp"

namespace fanhub::table {

/// Finds the options that name a field which no record has.
class FieldCheck {
 public:
  /// `usual` is the option's default, which records may well lack.
  void expect(std::string_view option, const std::string& field, std::string_view usual = {});

  void observe(const Record& record) {
    if (!unseen_.empty()) look_in(record);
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

  void look_in(const Record& record);

  std::vector<Expected> unseen_;
  std::set<std::string, std::less<>> names_;
  Resolver resolver_;
  Leaves leaves_{Layout()};
  std::size_t records_ = 0;
};

}  // namespace fanhub::table
