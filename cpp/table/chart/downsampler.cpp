#include "table/chart/downsampler.hpp"

#include <cmath>
#include <utility>

#include "record/types.hpp"

namespace fanhub::table {
namespace {

constexpr std::size_t most_gaps = 50;
// All lines share these, though each gets enough to show its shape.
constexpr std::size_t all_columns = 16'000;
constexpr std::size_t most_columns = 1024;

std::optional<double> height_of(std::string_view text) {
  if (const auto number = parse_real(text)) return number;
  if (same_letters(text, true_text)) return 1;
  if (same_letters(text, false_text)) return 0;
  return std::nullopt;
}

}  // namespace

Downsampler::Downsampler(ChartOptions options) : options_(std::move(options)) {
  if (options_.by) check_.expect("by", *options_.by, name_field);
  for (const std::string& field : options_.values) check_.expect("values", field);
  if (options_.time) check_.expect("time", *options_.time, time_field);
}

void Downsampler::add(const Record& record) {
  has_records_ = true;
  check_.observe(record.fields);
  const Timestamp arrival = arrival_of(record);
  const Field* const name = options_.by ? find_any_case(record.fields, *options_.by) : nullptr;
  const Origin origin{
      .topic = record.topic,
      .name = name == nullptr ? std::string_view() : name->value,
      .time = options_.time ? credible_time(record, *options_.time, arrival) : arrival,
      .arrival = arrival};
  if (std::exchange(in_gap_, false)) {
    gaps_.push_back({.time = origin.time, .arrival = arrival});
    if (gaps_.size() > most_gaps) gaps_.pop_front();
    changed_ = true;
  }

  for (const std::string& wanted : options_.values) {
    if (const Field* const field = find_any_case(record.fields, wanted)) {
      add_value(origin, options_.values.size() > 1 ? wanted : std::string_view(), field->value);
    }
  }
  if (!options_.values.empty()) return;
  if (const Field* const field = find_any_case(record.fields, "Value")) {
    add_value(origin, {}, field->value);
    return;
  }
  for (const Field& field : record.fields) {
    if (!is_label(field.name)) add_value(origin, field.name, field.value);
  }
}

bool Downsampler::is_label(std::string_view field) const {
  const auto is = [field](const std::optional<std::string>& name) {
    return name && same_letters(field, *name);
  };
  return same_letters(field, "Id") || same_letters(field, time_field) || is(options_.by) ||
         is(options_.time) || is(options_.topic_field);
}

void Downsampler::add_value(const Origin& origin, std::string_view field, std::string_view text) {
  const auto value = height_of(text);
  key_.clear();
  for (const std::string_view part : {origin.topic, origin.name, field}) {
    const auto size = static_cast<std::uint32_t>(part.size());
    key_.append(reinterpret_cast<const char*>(&size), sizeof size).append(part);
  }
  auto found = lines_.find(key_);
  if (found == lines_.end()) {
    if (!value) return;
    if (lines_.size() == max_lines) {
      changed_ |= !std::exchange(crowded_, origin.arrival);
      return;
    }
    Named named{.topic = std::string(origin.topic),
                .name = std::string(origin.name),
                .field = std::string(field),
                .line = Series(options_.span)};
    found = lines_.emplace(key_, std::move(named)).first;
  }
  found->second.line.add(origin.time, value.value_or(std::nan("")), origin.arrival);
  changed_ = true;
}

void Downsampler::add_gap() {
  // Before the first value, it only says that the stream is shorter than the span.
  in_gap_ = !lines_.empty();
  for (auto& [key, named] : lines_) named.line.cut();
}

bool Downsampler::age() {
  const Timestamp oldest = now() - options_.span;
  for (auto& [key, named] : lines_) changed_ |= named.line.forget(oldest);
  boost::unordered::erase_if(lines_, [](auto& item) { return item.second.line.empty(); });
  changed_ |= std::erase_if(gaps_, [oldest](const Break& gap) { return gap.arrival < oldest; }) > 0;
  if (crowded_ && *crowded_ < oldest) {
    crowded_.reset();
    changed_ = true;
  }
  return changed_;
}

ChartData Downsampler::draw(View view) {
  changed_ = false;
  ChartData data;
  data.crowded = crowded_.has_value();
  for (const auto& [key, named] : lines_) {
    const std::size_t columns = std::min(most_columns, all_columns / lines_.size());
    data.traces.push_back({.topic = named.topic,
                           .name = named.name,
                           .field = named.field,
                           .points = named.line.draw(view, columns)});
  }
  for (const Break& gap : gaps_) data.gaps.push_back(static_cast<double>(gap.time) / millisecond);
  return data;
}

}  // namespace fanhub::table
