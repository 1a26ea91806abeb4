#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "record/quote.hpp"

namespace fanhub::table {

/// Values that a table must warn of, and the first of them.
struct BadValues {
  void add(std::string_view value) {
    if (count++ == 0) example = quote(value);
  }
  [[nodiscard]] std::string describe(std::string_view field) const {
    return "in " + std::to_string(count) + (count == 1 ? " row, " : " rows, ") + quote(field) +
           " has a value such as " + example;
  }

  std::size_t count = 0;
  std::string example;
};

}  // namespace fanhub::table
