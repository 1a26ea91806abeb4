#include "table/chart/downsampler.hpp"

#include <cmath>
#include <utility>

#include "base/text.hpp"
#include "record/key.hpp"
#include "record/numbers.hpp"

namespace fanhub::table {
namespace {

constexpr std::size_t most_gaps = 50;
// All lines share these, though each gets enough to show its shape.
constexpr std::size_t all_columns = 16'000;
constexpr std::size_t most_drawn_columns = 1024;

/// The hub's layout, with the fields that the chart names in place of its own.
Layout layout_of(const ChartOptions& options, const TimeRule& time_rule) {
  Layout layout = options.layout;
  if (options.by) layout.name_field = *options.by;
  if (options.time) layout.time = &time_rule;
  return layout;
}

}  // namespace

Downsampler::Downsampler(ChartOptions options)
    : options_(std::move(options)),
      time_rule_(options_.layout.time->for_field(options_.time.value_or(""))),
      readings_(layout_of(options_, time_rule_)) {
  if (options_.by && options_.by != topic_key)
    check_.expect("by", *options_.by, options_.layout.name_field);
  for (const std::string& field : options_.values) check_.expect("values", field);
  if (options_.time) check_.expect("time", *options_.time, options_.layout.time->options().field);
}

void Downsampler::add(const Record& record) {
  check_.observe(record);
  resolver_.clear();
  const Timestamp arrival = arrival_of(record);
  const Field* const name = options_.by && !names_topic(record, *options_.by)
                                ? resolver_.find(record, *options_.by)
                                : nullptr;
  const Origin origin{.topic = record.topic,
                      .name = name == nullptr ? std::string_view() : name->value,
                      .time = credible_time(time_rule_.read(record), arrival),
                      .arrival = arrival};
  // A record that has just come shows a live device, whatever its clock says.
  const bool goes_by_own_time = arrival < started_ && arrival - origin.time < options_.span;
  const Timestamp heard = goes_by_own_time ? std::min(origin.time, arrival) : arrival;
  last_heard_ = std::max(last_heard_.value_or(heard), heard);
  if (std::exchange(in_gap_, false)) {
    gaps_.push_back({.time = origin.time, .arrival = arrival});
    if (gaps_.size() > most_gaps) gaps_.pop_front();
    changed_ = true;
  }

  for (const std::string& wanted : options_.values) {
    if (const Field* const field = resolver_.find(record, wanted)) {
      add_value(origin, options_.values.size() > 1 ? wanted : std::string_view(),
                {.name = wanted, .value = *field, .number = parse_real(field->value)});
    }
  }
  if (options_.values.empty()) add_readings(origin, record);
}

void Downsampler::add_readings(const Origin& origin, const Record& record) {
  const Layout& layout = options_.layout;
  for (const Reading& reading : readings_.of(record)) {
    const auto is = [&](std::string_view field) { return same_letters(reading.name, field); };
    // A serial number would dwarf the other lines.
    if (reading.is_leaf && (is("Id") || (options_.by && is(*options_.by)) ||
                            reading.name == layout.time->options().field)) {
      continue;
    }
    const bool is_value = !reading.is_leaf || is(layout.value_field);
    add_value(origin, is_value ? std::string_view() : reading.name, reading);
  }
}

void Downsampler::add_value(const Origin& origin, std::string_view field, const Reading& reading) {
  const std::optional<double> value = reading.quantity();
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
    const std::size_t columns = std::min(most_drawn_columns, all_columns / lines_.size());
    data.traces.push_back({.topic = named.topic,
                           .name = named.name,
                           .field = named.field,
                           .points = named.line.draw(view, columns)});
  }
  for (const Break& gap : gaps_) data.gaps.push_back(static_cast<double>(gap.time) / millisecond);
  return data;
}

}  // namespace fanhub::table
