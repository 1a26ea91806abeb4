#include "table/table_builder.hpp"

#include <utility>

#include "record/json_writer.hpp"
#include "record/quote.hpp"

namespace fanhub::table {
namespace {

constexpr std::string_view surplus_name = "more_fields";

Type type_of(Kind kind) {
  if (kind == Kind::integer) return Type::integer;
  if (kind == Kind::real) return Type::real;
  return kind == Kind::boolean ? Type::boolean : Type::text;
}

bool a_zone_apart(Timestamp stamp, Timestamp arrival) {
  constexpr std::int64_t quarter_hour = 900;
  constexpr std::int64_t slack = 60;
  const std::int64_t apart = std::abs((stamp / second) - (arrival / second)) + slack;
  return apart > 4 * quarter_hour && apart < 57 * quarter_hour && apart % quarter_hour < 2 * slack;
}

}  // namespace

void TableBuilder::BadValues::add(std::string_view value) {
  if (count++ == 0) example = quote(value);
}

std::string TableBuilder::BadValues::describe(std::string_view field) const {
  return "in " + std::to_string(count) + (count == 1 ? " row, " : " rows, ") + quote(field) +
         " has a value such as " + example;
}

TableBuilder::TableBuilder(TableOptions options, std::size_t most_rows, std::size_t most_columns)
    : options_(std::move(options)),
      types_(options_.types),
      most_rows_(most_rows),
      most_columns_(most_columns) {}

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
  add_time(record);
  add_fields(record.fields);
  ++rows_;
}

void TableBuilder::add_time(const Record& record) {
  std::optional<Timestamp> time = time_of(record.id);
  const Field* const field = find_any_case(record.fields, time_field);
  if (field != nullptr && !field->value.empty()) {
    if (const auto stamp = parse_time(field->value)) {
      if (stamp->naive) {
        ++naive_;
        zoned_ += time && a_zone_apart(stamp->timestamp, *time) ? 1 : 0;
      }
      time = stamp->timestamp;
    } else {
      not_times_.add(field->value);
    }
  }
  if (time) time_.put_word(rows_, *time);
}

void TableBuilder::add_fields(std::span<const Field> fields) {
  if (recent_.size() < fields.size()) recent_.resize(fields.size());
  bool surplus = false;
  for (std::size_t i = 0; i < fields.size(); ++i) {
    if (recent_[i] == nullptr || recent_[i]->column.name() != fields[i].name) {
      recent_[i] = find_column(fields[i].name);
      surplus |= recent_[i] == nullptr;
    }
    bytes_ += fields[i].value.size();
  }
  // Backwards, since of fields with one name the last counts.
  for (std::size_t i = fields.size(); i-- > 0;) {
    if (recent_[i] != nullptr && recent_[i]->column.size() <= rows_) put(*recent_[i], fields[i]);
  }
  if (surplus) add_surplus(fields);
}

void TableBuilder::put(FieldColumn& field_column, Field field) {
  ++values_;
  if (field.kind == Kind::null) {
    field_column.column.skip_to(rows_ + 1);
    return;
  }
  // The column reads reals itself, which saves printing each one only to read it again.
  if (field_column.declared && field_column.column.type() != Type::real) {
    arena_.clear();
    types_.apply({&field, 1}, false, arena_);
  }
  if (!field_column.column.put(rows_, field.value)) field_column.bad_values.add(field.value);
}

TableBuilder::FieldColumn* TableBuilder::find_column(std::string_view name) {
  if (const auto found = by_name_.find(name); found != by_name_.end()) return found->second;
  const std::string key(name);
  const auto kind = options_.types.find(key);
  const bool declared = kind != options_.types.end();
  if (!declared && columns_.size() >= most_columns_ && !same_letters(name, options_.key_field))
    return nullptr;
  Column column = declared ? Column(key, type_of(kind->second)) : Column(key);
  columns_.push_back({.column = std::move(column), .declared = declared, .bad_values = {}});
  return by_name_[key] = &columns_.back();
}

void TableBuilder::add_surplus(std::span<const Field> fields) {
  std::vector<Field> rest;
  for (std::size_t i = 0; i < fields.size(); ++i) {
    if (recent_[i] == nullptr) rest.push_back(fields[i]);
  }
  Bytes json;
  write_json(json, rest);
  if (!surplus_) surplus_.emplace(std::string(surplus_name), Type::text);
  surplus_->put(rows_, json.view());
}

Table TableBuilder::take() {
  Table table;
  table.rows = std::exchange(rows_, 0);
  bytes_ = values_ = 0;
  for (Column* const column : {&topic_, &id_, &time_})
    table.own.push_back(column->take(table.rows));
  if (options_.streams) table.own.push_back(stream_.take(table.rows));
  add_time_warnings(table);

  for (const auto& [name, kind] : options_.types) find_column(name);
  for (FieldColumn& field_column : columns_) {
    table.fields.push_back(field_column.column.take(table.rows));
    if (const BadValues bad_values = std::exchange(field_column.bad_values, {});
        bad_values.count > 0) {
      table.warnings.push_back(bad_values.describe(field_column.column.name()) +
                               ", which does not fit its declared type and is null in the table");
    }
  }
  if (surplus_) {
    if (surplus_->size() > 0) {
      table.warnings.push_back("there are more than " + std::to_string(most_columns_) +
                               " fields; the rest are JSON in the column " + quote(surplus_name));
    }
    table.fields.push_back(surplus_->take(table.rows));
  }
  return table;
}

void TableBuilder::add_time_warnings(Table& table) {
  if (const BadValues bad_values = std::exchange(not_times_, {}); bad_values.count > 0) {
    table.warnings.push_back(bad_values.describe(time_field) +
                             ", which is no time from 1678 to 2261; there, time is the entry id's");
  }
  if (zoned_ > 0 && zoned_ == naive_) {
    table.warnings.push_back(quote(time_field) +
                             " has no offset and was read as UTC, but it differs from the entries' "
                             "ids as a local time would, so time may be off by that much");
  }
  naive_ = zoned_ = 0;
}

}  // namespace fanhub::table
