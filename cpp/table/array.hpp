#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/buffer.hpp"

namespace fanhub::table {

/// A set of rows, in Arrow's order of bits. It costs nothing while it is empty.
class Rows {
 public:
  void add(std::size_t row) {
    bytes.fill_to((row / 8) + 1, 0);
    bytes.items()[row / 8] |= static_cast<std::uint8_t>(1U << (row % 8));
  }
  [[nodiscard]] bool has(std::size_t row) const {
    return row / 8 < bytes.size() && (bytes.items()[row / 8] & (1U << (row % 8))) != 0;
  }

  Buffer<std::uint8_t> bytes;
};

enum class Type : std::uint8_t {
  null,
  boolean,
  integer,
  natural,  ///< Unsigned, for integers that need all 64 bits.
  real,
  timestamp,
  text,
  binary,
};

/// Where in its records a column's values were, which a replay needs to put them back.
struct Provenance {
  /// The names that lead to them. Empty if the column only repeats part of another.
  std::vector<std::string> steps;
  bool beside = false;
  /// Among its texts is the JSON of values that were not strings.
  bool has_json = false;
  /// It has integers that are doubles, or that pandas will make doubles of because of its nulls.
  bool has_integers = false;
};

/// A finished column, laid out as Arrow wants it.
struct Array {
  std::string name;
  Type type = Type::null;
  std::size_t size = 0;
  std::size_t nulls = 0;
  /// It has had integers that a double would round.
  bool wide = false;
  /// Empty if there are no nulls.
  Buffer<std::uint8_t> valid;
  Buffer<std::uint8_t> truths;
  /// The bits of numbers, or the offsets of texts.
  Buffer<std::int64_t> words;
  Buffer<char> text;
  Provenance provenance;

  [[nodiscard]] bool is_null(std::size_t row) const {
    return nulls > 0 && (valid.items()[row / 8] & (1U << (row % 8))) == 0;
  }
  [[nodiscard]] std::string_view text_at(std::size_t row) const {
    return {text.items().data() + words.items()[row], text.items().data() + words.items()[row + 1]};
  }
};

struct Table {
  std::size_t rows = 0;
  /// The columns that the table has of its own, such as `topic`, and then those of the fields.
  std::vector<std::shared_ptr<Array>> own;
  std::vector<std::shared_ptr<Array>> fields;
  /// Every row is from a payload.
  bool from_payloads = false;
  /// If it was asked for, where the reading ended.
  std::string position{};
  /// What its user must be warned of.
  std::vector<std::string> warnings;
};

}  // namespace fanhub::table
