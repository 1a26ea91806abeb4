#include "table/current_readings.hpp"

#include <algorithm>

#include "table/column.hpp"
#include "table/natural_order.hpp"

namespace fanhub::table {
namespace {

// A topic's or a reading's share of its map, and for a topic the least that its own map takes.
constexpr std::size_t reading_bytes = 256;
constexpr std::size_t topic_bytes = 4096;

std::string shortened(std::string_view text, std::size_t most) {
  while (most > 0 && (static_cast<unsigned char>(text[most]) & 0xC0) == 0x80) --most;
  return std::string(text.substr(0, most)) + "…";
}

}  // namespace

void CurrentReadings::put(const Record& record, std::uint64_t version) {
  auto found = topics_.find(record.topic);
  if (found == topics_.end()) {
    overflowed_ = overflowed_ || bytes_ >= most_bytes_;
    if (overflowed_) return;
    found = topics_.try_emplace(std::string(record.topic)).first;
    bytes_ += topic_bytes + record.topic.size();
  }
  Topic& topic = found->second;
  const std::pair order(version, record.record_id());
  const bool matches = where_.matches(record);
  std::optional<std::optional<Timestamp>> read_time;
  for (const Reading& reading : readings_.of(record)) {
    Last* const last = find(topic, reading.name);
    if (last == nullptr) continue;
    const bool same_entry = record.id && last->order.second.entry == record.id && record.index > 0;
    if (order < last->order && !(same_entry && last->order.first == 0)) continue;
    if (!read_time) read_time = record.id ? time_.read(record) : time_.read(record).value_or(now());
    // An entry may list its records newest first.
    if (same_entry && *read_time < last->time) continue;
    last->order = order;
    last->time = *read_time;
    last->quantity = reading.quantity();
    last->matches = matches;
    last->is_leaf = reading.is_leaf;
    bytes_ -= last->text ? last->text->size() : 0;
    const std::optional<std::string_view> text = reading.text();
    const bool fits = !text || text->size() <= reading_bytes || bytes_ < most_bytes_;
    overflowed_ = overflowed_ || !fits;
    last->text = fits ? std::optional<std::string>(text) : shortened(*text, reading_bytes);
    bytes_ += last->text ? last->text->size() : 0;
    topic.changed = ++version_;
  }
}

CurrentReadings::Last* CurrentReadings::find(Topic& topic, std::string_view name) {
  if (const auto found = topic.readings.find(name); found != topic.readings.end())
    return &found->second;
  overflowed_ = overflowed_ || bytes_ >= most_bytes_;
  if (overflowed_) return nullptr;
  bytes_ += reading_bytes + name.size();
  return &topic.readings[std::string(name)];
}

void CurrentReadings::mark_outdated(TextMap<Last>& readings) {
  for (auto& [name, last] : readings) last.is_outdated = false;
  for (auto& [name, inner] : readings) {
    const std::string_view path = std::string_view(name).substr(0, max_path_bytes + 1);
    for (std::size_t dot = 0; inner.is_leaf && (dot = path.find('.', dot + 1)) < path.size();) {
      const auto found = readings.find(path.substr(0, dot));
      // A number is no object that has been withdrawn, as `PM2` is not beside `PM2.5`.
      if (found == readings.end() || !found->second.is_leaf || found->second.quantity) continue;
      Last& outer = found->second;
      inner.is_outdated |= inner.order < outer.order;
      outer.is_outdated |= outer.order < inner.order;
    }
  }
}

CurrentReadings::Selected CurrentReadings::select(const Selection& selection) {
  Selected selected{.table = {}, .through = version_};
  std::vector<TextMap<Topic>::value_type*> chosen;
  for (auto& item : topics_) {
    if (item.second.changed > selection.after && selection.wants(item.first))
      chosen.push_back(&item);
  }
  std::ranges::sort(chosen, {}, [](const auto* item) { return item->second.changed; });
  for (std::size_t count = 0, rows = 0; count < chosen.size(); ++count) {
    selected.has_more = rows > selection.most_rows;
    if (selected.has_more) {
      chosen.resize(count);
      selected.through = chosen.back()->second.changed;
    } else {
      rows += chosen[count]->second.readings.size();
    }
  }
  sort_naturally(chosen, [](const auto* item) -> std::string_view { return item->first; });

  Column topics("topic", Type::text);
  Column names("name", Type::text);
  Column values("value", Type::real);
  Column texts("text", Type::text);
  Column ids("id", Type::text);
  Table& table = selected.table;
  for (auto* const topic : chosen) {
    mark_outdated(topic->second.readings);
    for (const auto* const reading : in_natural_order(topic->second.readings)) {
      const auto& [name, last] = *reading;
      if (last.is_outdated || !last.matches) continue;
      const std::size_t row = table.rows++;
      topics.put(row, topic->first);
      names.put(row, name);
      if (last.quantity) values.put_real(row, *last.quantity);
      if (last.text && last.text->size() > selection.most_text) {
        texts.put(row, shortened(*last.text, selection.most_text));
      } else if (last.text) {
        texts.put(row, *last.text);
      }
      time_.put(row, last.time);
      EntryId::Digits digits;
      if (const EntryId id = last.order.second.entry) ids.put(row, id.text(digits));
    }
  }
  for (Column* const column : {&topics, &names, &values, &texts})
    table.own.push_back(column->take(table.rows));
  time_.take(table);
  table.own.push_back(ids.take(table.rows));
  if (overflowed_)
    table.warnings.emplace_back("there are too many readings to keep, so some are left out");
  return selected;
}

}  // namespace fanhub::table
