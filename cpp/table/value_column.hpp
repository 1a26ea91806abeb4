#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>

#include "table/bad_values.hpp"
#include "table/column.hpp"

namespace fanhub::table {

inline constexpr std::string_view text_suffix = "_text";

/// The value field, as two columns: its numbers as doubles, and its other values as text.
///
/// An integer that a double would round is among the others. But if the first numbers are all
/// integers and one is such, the numbers are integers instead, for as long as all are.
class ValueColumn {
 public:
  explicit ValueColumn(const std::string& name)
      : numbers_(name, Type::real), others_(name + std::string(text_suffix), Type::text) {}

  /// As in Column.
  void put(std::size_t row, std::string_view value, Kind kind);
  /// Adds the numbers to the table, and the others if there have ever been any.
  void take(Table& table);

 private:
  /// Moves the large integers over to the numbers, if one type holds them all.
  bool make_integers(std::shared_ptr<Array>& numbers, std::shared_ptr<Array>& others) const;

  Column numbers_;
  Column others_;
  Rows large_rows_;
  BadValues large_;
  bool may_be_integers_ = true;
  bool has_integers_ = false;
  bool were_integers_ = false;
  bool had_others_ = false;
};

}  // namespace fanhub::table
