#pragma once

#include <cstddef>
#include <optional>
#include <string>

#include "base/arena.hpp"
#include "record/layout.hpp"
#include "table/bad_values.hpp"
#include "table/column.hpp"
#include "table/value_column.hpp"

namespace fanhub::table {

/// The column of one path, by what the layout says of it: declared, the value field, a topic field,
/// or any other.
class FieldColumn {
 public:
  /// `leaves` are those of the first record that has it.
  FieldColumn(const std::string& path, const Layout& layout, Fields leaves);

  /// As in Column.
  void put(std::size_t row, const Field& field) {
    if (field.kind == Kind::null) return;
    if (is_plain_) {
      column_.put(row, field.value, field.kind);
    } else {
      put_special(row, field);
    }
  }
  /// Adds its arrays and its warnings to the table. With `in_series`, it also warns if its type
  /// is not that of the last table.
  void take(Table& table, bool in_series);

  [[nodiscard]] const std::string& path() const { return column_.name(); }

  /// As in Provenance.
  std::vector<std::string> steps;
  bool beside = false;

 private:
  void put_special(std::size_t row, const Field& field);

  std::optional<Kind> declared_;
  bool is_topic_;
  bool is_plain_;
  Column column_;
  /// In place of `column_`.
  std::optional<ValueColumn> value_;
  BadValues misfits_;
  Type last_type_ = Type::null;
  Arena arena_;
};

}  // namespace fanhub::table
