#include "table/current_readings.hpp"

#include "table/column.hpp"

namespace fanhub::table {

void CurrentReadings::add(const Record& record) {
  ++serial_;
  const std::optional<Timestamp> time = time_.read(record);
  TextMap<Last>& known = value_for(by_topic_, record.topic);
  for (const Reading& reading : readings_.of(record)) {
    Last& last = value_for(known, reading.name);
    // An entry may list its records newest first.
    if (record.index > 0 && last.id == record.id && time < last.time) continue;
    last.serial = serial_;
    last.id = record.id;
    last.time = time;
    last.quantity = reading.quantity();
    last.text = reading.text();
    last.is_leaf = reading.is_leaf;
  }
}

void CurrentReadings::mark_outdated(TextMap<Last>& readings) {
  for (auto& [name, inner] : readings) {
    const std::string_view path = std::string_view(name).substr(0, max_path_bytes + 1);
    for (std::size_t dot = 0; inner.is_leaf && (dot = path.find('.', dot + 1)) < path.size();) {
      const auto found = readings.find(path.substr(0, dot));
      if (found == readings.end() || !found->second.is_leaf) continue;
      Last& outer = found->second;
      // A number is no object that has been withdrawn, as `PM2` is not beside `PM2.5`.
      inner.is_outdated |= inner.serial < outer.serial && !outer.quantity;
      outer.is_outdated |= outer.serial < inner.serial && !outer.quantity;
    }
  }
}

Table CurrentReadings::take() {
  Column topics("topic", Type::text);
  Column names("name", Type::text);
  Column values("value", Type::real);
  Column texts("text", Type::text);
  Column ids("id", Type::text);
  Table table;
  for (auto& [topic, readings] : by_topic_) {
    mark_outdated(readings);
    for (const auto& [name, last] : readings) {
      if (last.is_outdated) continue;
      const std::size_t row = table.rows++;
      topics.put(row, topic);
      names.put(row, name);
      if (last.quantity) values.put_real(row, *last.quantity);
      if (last.text) texts.put(row, *last.text);
      time_.put(row, last.time);
      if (last.id) ids.put(row, last.id.text());
    }
  }
  for (Column* const column : {&topics, &names, &values, &texts})
    table.own.push_back(column->take(table.rows));
  time_.take(table);
  table.own.push_back(ids.take(table.rows));
  return table;
}

}  // namespace fanhub::table
