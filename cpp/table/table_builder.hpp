#pragma once

#include <cstddef>
#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "base/text_map.hpp"
#include "record/layout.hpp"
#include "record/leaves.hpp"
#include "table/collector.hpp"
#include "table/field_check.hpp"
#include "table/field_column.hpp"
#include "table/time_column.hpp"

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
  Layout layout;
  /// Whether there is a column that says which stream each record is from.
  bool streams = false;
  /// A field that has a column however many others there are.
  std::string key_field{};
  /// Each table has the rows that follow the last one's, so its user may join them.
  bool in_series = true;
  /// If it is given, only these fields and what is nested in them have columns.
  std::optional<std::vector<std::string>> columns{};
};

/// Turns records into tables, a row each and a column for each path of a leaf. A column, once
/// there, is in every later table.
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
  struct Slot {
    FieldColumn column;
    /// The last row that it had a leaf for, counted from 1 through all tables, and which leaf.
    std::size_t row = 0;
    std::size_t leaf = 0;
  };

  [[nodiscard]] bool wants(std::string_view path) const;
  /// Null if there is no room for another.
  Slot* find_slot(std::string_view path, Fields leaves = {});
  void add_leaves(Fields leaves);
  void add_inner_values(const Record& record);
  void add_surplus(Fields leaves);
  /// Once, of the options that name a field which no record has.
  void add_option_warnings(Table& table);

  TableOptions options_;
  std::size_t most_rows_;
  std::size_t most_columns_;
  Leaves leaves_{options_.layout};
  /// Paths that get a column even if they lead inside a leaf, as into an array.
  std::vector<std::string> inner_paths_;
  Resolver resolver_;
  FieldCheck check_;
  bool checked_ = false;
  std::size_t rows_ = 0;
  std::size_t rows_ever_ = 0;
  std::size_t values_ = 0;
  std::size_t bytes_ = 0;
  bool from_payloads_ = true;

  Column topic_{"topic", Type::text};
  Column id_{"id", Type::text};
  TimeColumn time_{*options_.layout.time};
  Column stream_{"stream", Type::text};
  std::deque<Slot> columns_;
  TextMap<Slot*> by_path_;
  /// The slots of the last record's leaves, which the next most likely repeats.
  std::vector<Slot*> recent_;
  std::optional<Column> surplus_;
};

}  // namespace fanhub::table
