#pragma once

#include <cstddef>

#include "record/record_time.hpp"
#include "table/bad_values.hpp"
#include "table/column.hpp"

namespace fanhub::table {

/// The column `time`, and the doubts about it.
class TimeColumn {
 public:
  explicit TimeColumn(const TimeRule& rule) : rule_(rule) {}

  /// The record's time. What is doubtful about it goes into the next table's warnings.
  std::optional<Timestamp> read(const Record& record);
  void put(std::size_t row, std::optional<Timestamp> time) {
    if (time) column_.put_word(row, *time);
  }
  /// Adds the column to the table's own.
  void take(Table& table);

 private:
  const TimeRule& rule_;
  Column column_{"time", Type::timestamp};
  BadValues unreadable_;
  BadValues unlikely_;
  /// Times with no offset, and those of them that lie a time zone away from their entries' ids.
  std::size_t naive_ = 0;
  std::size_t zoned_ = 0;
};

}  // namespace fanhub::table
