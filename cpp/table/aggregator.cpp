#include "table/aggregator.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "base/error.hpp"
#include "record/quote.hpp"
#include "table/natural_order.hpp"
#include "table/table_builder.hpp"

namespace fanhub::table {
namespace {

constexpr std::size_t most_other_names = 20;
constexpr Timestamp no_time = std::numeric_limits<Timestamp>::min();

}  // namespace

Aggregator::Aggregator(const Layout& layout, AggregatorOptions options)
    : options_(std::move(options)),
      blank_{.tally = options_.aggregate >= Aggregate::first ? no_time : 0},
      readings_(layout),
      time_(*layout.time) {
  for (const std::string& name : options_.names) {
    if (by_name_.try_emplace(name, columns_.size()).second) columns_.push_back({.name = name});
  }
}

void Aggregator::add(const Record& record) {
  std::optional<Timestamp> time;
  std::size_t row = 0;
  for (const Reading& reading : readings_.of(record)) {
    const std::optional<double> value = reading.quantity();
    if (!value || std::isnan(*value)) continue;
    ReadingCells* const column = column_of(reading);
    if (column == nullptr) continue;
    if (!time) {
      time = time_.read(record);
      if (!time) return;
      row = row_of(record.topic, *time);
    }
    if (row >= column->cells.size()) column->cells.fill_to(row + 1, blank_);
    put(column->cells.items()[row], *value, *time);
  }
}

Aggregator::ReadingCells* Aggregator::column_of(const Reading& reading) {
  if (const auto found = by_name_.find(reading.name); found != by_name_.end())
    return &columns_[found->second];
  if (!options_.names.empty()) {
    if (others_.size() <= most_other_names && !others_.contains(reading.name))
      others_.emplace(reading.name);
    return nullptr;
  }
  if (columns_.size() == max_columns) {
    throw Error(Fault::invalid_value, "there are more than " + std::to_string(max_columns) +
                                          " readings; choose among them with names");
  }
  by_name_.emplace(reading.name, columns_.size());
  columns_.push_back({.name = std::string(reading.name)});
  require_room();
  return &columns_.back();
}

std::size_t Aggregator::row_of(std::string_view topic, Timestamp time) {
  const Timestamp bucket = (time / options_.every) - (time % options_.every < 0 ? 1 : 0);
  TopicRows& rows = value_for(topics_, topic);
  if (rows.bucket == bucket) return rows.row;
  const auto [found, is_new] = rows.by_bucket.try_emplace(bucket, rows_);
  if (is_new) {
    ++rows_;
    require_room();
  }
  rows.bucket = bucket;
  return rows.row = found->second;
}

void Aggregator::require_room() const {
  if (rows_ * (columns_.size() + 2) <= options_.most_cells) return;
  throw Error(Fault::invalid_value, "the table would have over " +
                                        std::to_string(options_.most_cells) +
                                        " cells; make every longer, or give fewer topics or names");
}

void Aggregator::put(Cell& cell, double value, Timestamp time) const {
  using enum Aggregate;
  const Aggregate aggregate = options_.aggregate;
  const bool is_blank = cell.tally == blank_.tally;
  if (aggregate >= first) {
    if (is_blank || (aggregate == first ? time < cell.tally : time >= cell.tally))
      cell = {.value = value, .tally = time};
    return;
  }
  ++cell.tally;
  if (aggregate == min || aggregate == max) {
    if (is_blank || (aggregate == min ? value < cell.value : value > cell.value))
      cell.value = value;
    return;
  }
  // Kahan's sum, as pandas has it.
  const double term = value - cell.remainder;
  const double total = cell.value + term;
  cell.remainder = std::isfinite(total) ? (total - cell.value) - term : 0;
  cell.value = total;
}

Table Aggregator::take() {
  Table table;
  table.rows = rows_;
  Column topics("topic", Type::text);
  std::vector<std::size_t> order;
  order.reserve(rows_);
  for (auto* const item : in_natural_order(topics_)) {
    auto& [topic, rows] = *item;
    std::vector<std::pair<Timestamp, std::size_t>> sorted(rows.by_bucket.begin(),
                                                          rows.by_bucket.end());
    rows = {};
    std::ranges::sort(sorted);
    for (const auto& [bucket, row] : sorted) {
      topics.put(order.size(), topic);
      time_.put(order.size(), scaled(bucket, options_.every));
      order.push_back(row);
    }
  }
  table.own.push_back(topics.take(rows_));
  time_.take(table);
  if (options_.names.empty())
    sort_naturally(columns_, [](const auto& column) -> std::string_view { return column.name; });
  for (ReadingCells& column : columns_) {
    if (column.cells.size() == 0 && (rows_ > 0 || !others_.empty()))
      table.warnings.push_back(describe_empty(column.name));
    table.fields.push_back(array_of(column, order));
  }
  return table;
}

std::shared_ptr<Array> Aggregator::array_of(ReadingCells& column,
                                            const std::vector<std::size_t>& order) const {
  const bool counts = options_.aggregate == Aggregate::count;
  const Buffer<Cell> cells = std::move(column.cells);
  Column values(column.name, counts ? Type::integer : Type::real);
  for (std::size_t row = 0; row < order.size(); ++row) {
    const Cell& cell = order[row] < cells.size() ? cells.items()[order[row]] : blank_;
    if (counts) {
      values.put_word(row, cell.tally);
    } else if (cell.tally != blank_.tally) {
      const bool divides = options_.aggregate == Aggregate::mean;
      values.put_real(row, divides ? cell.value / static_cast<double>(cell.tally) : cell.value);
    }
  }
  return values.take(order.size());
}

std::string Aggregator::describe_empty(const std::string& name) const {
  std::string list;
  for (const std::string& other : others_) list += (list.empty() ? "" : ", ") + quote(other);
  return "names has " + quote(name) + ", but no reading of that name has a number here" +
         (list.empty() ? "" : "; others that do include " + list);
}

}  // namespace fanhub::table
