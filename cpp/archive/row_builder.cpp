#include "archive/row_builder.hpp"

#include <utility>

#include "archive/joined_words.hpp"
#include "archive/manifest.hpp"
#include "base/text.hpp"

namespace fanhub::archive {
namespace {

// A row repeats its topic, so the column has only so much of one.
constexpr std::size_t most_topic_bytes = 1024;
// The offsets and numbers of a row.
constexpr std::size_t row_bytes = 9 * sizeof(std::int64_t);

}  // namespace

bool RowBuilder::add(const Entry& entry, std::string_view stream) {
  if (stream != stream_key_) stream_name_ = stream_name(stream_key_ = stream);
  const std::size_t first_row = rows_;
  const bool fits = decoder_.decode(entry, stream, [&](const Record& record) {
    if (rows_ == first_row) {
      first_topic_.truncate(0);
      first_topic_.append(record.topic);
      has_one_topic_ = record.topic.size() <= most_topic_bytes;
    }
    has_one_topic_ = has_one_topic_ && record.topic == first_topic_.view();
    add_readings(record, entry);
  });
  if (!fits || rows_ == first_row || !has_one_topic_) add_row(entry, time_of(entry.id()));
  put_words(field_names_, entry.words);
  put_words(field_values_, entry.words.subspan(1));
  return fits;
}

void RowBuilder::add_readings(const Record& record, const Entry& entry) {
  const std::optional<Timestamp> time = time_of(record).time;
  const auto add_topic_row = [&] {
    const std::size_t row = add_row(entry, time);
    has_one_topic_ &= put_text(topic_, row, record.topic.substr(0, most_topic_bytes));
    return row;
  };
  const std::span<const Reading> readings = readings_.of(record);
  if (readings.empty()) add_topic_row();
  for (const Reading& reading : readings) {
    const std::size_t row = add_topic_row();
    put_text(name_, row, reading.name);
    if (const auto quantity = reading.quantity()) value_.put_real(row, *quantity);
    if (const auto text = reading.text()) put_text(text_, row, *text);
  }
}

std::size_t RowBuilder::add_row(const Entry& entry, std::optional<Timestamp> time) {
  if (time) time_.put_word(rows_, *time);
  id_.put(rows_, entry.id_text);
  stream_.put(rows_, stream_name_);
  bytes_ += row_bytes + entry.id_text.size() + stream_name_.size();
  return rows_++;
}

bool RowBuilder::put_text(table::Column& column, std::size_t row, std::string_view text) {
  const bool is_valid = is_utf8(text);
  column.put(row, is_valid ? text : std::string_view(valid_utf8(text)));
  bytes_ += text.size();
  return is_valid;
}

void RowBuilder::put_words(table::Column& column, std::span<const std::string_view> words) {
  joined_.clear();
  join_alternate(joined_, words);
  column.put(rows_ - 1, joined_.view());
  bytes_ += joined_.size();
}

table::Table RowBuilder::take() {
  table::Table table;
  table.rows = std::exchange(rows_, 0);
  bytes_ = 0;
  for (table::Column* const column :
       {&topic_, &time_, &name_, &value_, &text_, &id_, &stream_, &field_names_, &field_values_}) {
    table.own.push_back(column->take(table.rows));
  }
  return table;
}

}  // namespace fanhub::archive
