#include "table/table_builder.hpp"

#include <utility>

#include "base/text.hpp"
#include "record/json_writer.hpp"
#include "record/quote.hpp"

namespace fanhub::table {
namespace {

constexpr std::string_view surplus_name = "more_fields";

}  // namespace

TableBuilder::TableBuilder(TableOptions options, std::size_t most_rows, std::size_t most_columns)
    : options_(std::move(options)), most_rows_(most_rows), most_columns_(most_columns) {
  for (const auto& [path, kind] : options_.layout.types) {
    if (wants(path)) inner_paths_.push_back(path);
  }
  for (const std::string& path : options_.columns.value_or(std::vector<std::string>())) {
    check_.expect("columns", path);
    const auto starts_index = [](char dot, char digit) { return dot == '.' && is_digit(digit); };
    if (std::ranges::adjacent_find(path, starts_index) != path.end()) inner_paths_.push_back(path);
  }
  inner_paths_.push_back(options_.key_field);
  std::erase_if(inner_paths_, [](const auto& path) { return !path.contains('.'); });
  const Layout& layout = options_.layout;
  const Layout usual;
  if (const std::string& time = layout.time->options().field; !time.empty())
    check_.expect("time_field", time, usual.time->options().field);
  check_.expect("name_field", layout.name_field, usual.name_field);
  check_.expect("value_field", layout.value_field, usual.value_field);
}

bool TableBuilder::full() const {
  // Beside its word, a cell has up to two bits.
  const std::size_t cells = rows_ * columns_.size();
  return rows_ >= most_rows_ || bytes_ + (cells * cell_bytes) + (cells / 4) >= max_table_bytes;
}

void TableBuilder::add(const Record& record) {
  topic_.put(rows_, record.topic);
  if (record.id) {
    EntryId::Digits digits;
    id_.put(rows_, record.id.text(digits));
    if (options_.streams) stream_.put(rows_, record.stream);
  }
  time_.put(rows_, time_.read(record));
  from_payloads_ &= record.from_payload;
  if (!checked_) check_.observe(record);
  ++rows_ever_;
  add_leaves(leaves_.of(record, /*with_beside=*/true));
  if (!inner_paths_.empty()) add_inner_values(record);
  ++rows_;
}

void TableBuilder::add_leaves(Fields leaves) {
  if (recent_.size() < leaves.size()) recent_.resize(leaves.size());
  bool surplus = false;
  for (std::size_t i = 0; i < leaves.size(); ++i) {
    Slot*& slot = recent_[i];
    if (slot == nullptr || slot->column.path() != leaves[i].name) {
      const bool wanted = wants(leaves[i].name);
      slot = wanted ? find_slot(leaves[i].name, leaves) : nullptr;
      surplus |= wanted && slot == nullptr;
      if (slot == nullptr) continue;
    }
    bytes_ += leaves[i].value.size();
    if (std::exchange(slot->row, rows_ever_) != rows_ever_ || leaves_.overrides(i, slot->leaf))
      slot->leaf = i;
  }
  for (std::size_t i = 0; i < leaves.size(); ++i) {
    if (recent_[i] == nullptr || recent_[i]->leaf != i) continue;
    FieldColumn& column = recent_[i]->column;
    if (column.steps.empty()) {
      column.steps = leaves_.steps(leaves[i], i);
      column.beside = leaves_.is_beside(i);
    }
    column.put(rows_, leaves[i]);
    ++values_;
  }
  if (surplus) add_surplus(leaves);
}

void TableBuilder::add_inner_values(const Record& record) {
  resolver_.clear();
  for (const std::string& path : inner_paths_) {
    const auto known = by_path_.find(path);
    if (known != by_path_.end() && known->second->row == rows_ever_) continue;
    if (const auto value = resolver_.value(record, path, LetterCase::exact)) {
      Slot& slot = *find_slot(path);
      slot.row = rows_ever_;
      slot.column.put(rows_, *value);
      ++values_;
    }
  }
}

bool TableBuilder::wants(std::string_view path) const {
  return !options_.columns || std::ranges::any_of(*options_.columns, [path](const auto& column) {
    return same_letters(path.substr(0, column.size()), column) &&
           (path.size() == column.size() || path[column.size()] == '.');
  });
}

TableBuilder::Slot* TableBuilder::find_slot(std::string_view path, Fields leaves) {
  if (const auto found = by_path_.find(path); found != by_path_.end()) return found->second;
  if (columns_.size() >= most_columns_ && !options_.layout.types.contains(path) &&
      !same_letters(path, options_.key_field)) {
    return nullptr;
  }
  const std::string key(path);
  columns_.push_back({.column = FieldColumn(key, options_.layout, leaves)});
  return by_path_[key] = &columns_.back();
}

void TableBuilder::add_surplus(Fields leaves) {
  std::vector<Field> rest;
  for (std::size_t i = 0; i < leaves.size(); ++i) {
    if (recent_[i] == nullptr && wants(leaves[i].name)) rest.push_back(leaves[i]);
  }
  Bytes json;
  write_json(json, rest);
  if (!surplus_) surplus_.emplace(std::string(surplus_name), Type::text);
  surplus_->put(rows_, json.view());
  bytes_ += json.size();
}

void TableBuilder::add_option_warnings(Table& table) {
  for (std::string& warning : check_.warnings()) table.warnings.push_back(std::move(warning));
  for (const auto& [path, kind] : options_.layout.types) {
    if (!wants(path) || by_path_.at(path)->row != 0) continue;
    for (const Slot& slot : columns_) {
      if (slot.row == 0 || !same_letters(slot.column.path(), path)) continue;
      table.warnings.push_back("types has " + quote(path) + ", but the field is " +
                               quote(slot.column.path()) + ", and there letter case counts");
    }
  }
}

Table TableBuilder::take() {
  Table table;
  table.rows = std::exchange(rows_, 0);
  table.from_payloads = std::exchange(from_payloads_, true) && table.rows > 0;
  bytes_ = values_ = 0;
  for (Column* const column : {&topic_, &id_}) table.own.push_back(column->take(table.rows));
  time_.take(table);
  if (options_.streams) table.own.push_back(stream_.take(table.rows));

  for (const auto& [path, kind] : options_.layout.types) {
    if (wants(path)) find_slot(path);
  }
  for (Slot& slot : columns_) slot.column.take(table, options_.in_series);
  if (table.rows > 0 && !std::exchange(checked_, true)) add_option_warnings(table);
  if (surplus_) {
    if (surplus_->size() > 0) {
      table.warnings.push_back("there are more than " + std::to_string(most_columns_) +
                               " fields; the rest are JSON in the column " + quote(surplus_name));
    }
    table.fields.push_back(surplus_->take(table.rows));
    table.fields.back()->provenance.steps = {std::string(surplus_name)};
  }
  return table;
}

}  // namespace fanhub::table
