#pragma once

#include <cstddef>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/text_map.hpp"
#include "record/timestamp.hpp"
#include "record/types.hpp"
#include "table/collector.hpp"
#include "table/column.hpp"

namespace fanhub::table {

/// Fields beyond this many share one column, as JSON. Names that never repeat would otherwise take
/// memory by the square of their number.
inline constexpr std::size_t max_columns = 2000;

/// The most that one table of a series, or one window, takes.
inline constexpr std::size_t max_table_bytes = std::size_t{256} << 20;
/// A cell takes this much even if it is null, which is most of the cost when fields are sparse.
inline constexpr std::size_t cell_bytes = sizeof(std::int64_t);

/// What a hub's tables have in common.
struct TableOptions {
  std::map<std::string, Kind> types;
  /// Whether there is a column that says which stream each record is from.
  bool streams = false;
  /// A field that has a column however many others there are.
  std::string key_field{};
};

/// Turns records into tables, a row each. A column, once there, is in every later table.
class TableBuilder final : public Collector {
 public:
  /// It is full at `most_rows`, or when its values are large, sooner.
  TableBuilder(TableOptions options, std::size_t most_rows, std::size_t most_columns = max_columns);

  void add(const Record& record) override;
  [[nodiscard]] bool full() const override;
  [[nodiscard]] std::size_t rows() const { return rows_; }
  /// What the cells that have no value will take.
  [[nodiscard]] std::size_t null_bytes() const {
    return ((rows_ * columns_.size()) - values_) * cell_bytes;
  }
  /// The rows since the last call.
  Table take();

 private:
  /// Values that could not be used, and the first of them.
  struct BadValues {
    std::size_t count = 0;
    std::string example;

    void add(std::string_view value);
    [[nodiscard]] std::string describe(std::string_view field) const;
  };
  struct FieldColumn {
    Column column;
    bool declared;
    BadValues bad_values;
  };

  FieldColumn* find_column(std::string_view name);
  void add_time(const Record& record);
  void add_fields(std::span<const Field> fields);
  void put(FieldColumn& field_column, Field field);
  void add_surplus(std::span<const Field> fields);
  void add_time_warnings(Table& table);

  TableOptions options_;
  Types types_;
  Arena arena_;
  std::size_t most_rows_;
  std::size_t most_columns_;
  std::size_t rows_ = 0;
  std::size_t values_ = 0;
  std::size_t bytes_ = 0;

  Column topic_{"topic", Type::text};
  Column id_{"id", Type::text};
  Column time_{"time", Type::timestamp};
  Column stream_{"stream", Type::text};
  std::deque<FieldColumn> columns_;
  TextMap<FieldColumn*> by_name_;
  /// The slots of the last record's fields, which the next most likely repeats.
  std::vector<FieldColumn*> recent_;
  std::optional<Column> surplus_;

  BadValues not_times_;
  /// Times with no offset, and those of them that lie a time zone away from their entries' ids.
  std::size_t naive_ = 0;
  std::size_t zoned_ = 0;
};

}  // namespace fanhub::table
