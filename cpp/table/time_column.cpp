#include "table/time_column.hpp"

#include <utility>

namespace fanhub::table {
namespace {

bool a_zone_apart(Timestamp stamp, Timestamp arrival) {
  constexpr std::int64_t quarter_hour = 900;
  constexpr std::int64_t slack = 60;
  const std::int64_t apart = std::abs((stamp / second) - (arrival / second)) + slack;
  return apart > 4 * quarter_hour && apart < 105 * quarter_hour && apart % quarter_hour < 2 * slack;
}

}  // namespace

std::optional<Timestamp> TimeColumn::read(const Record& record) {
  using enum RecordTime::Source;
  const RecordTime found = rule_.read(record);
  if (found.source == unreadable) unreadable_.add(found.text);
  if (found.source == unlikely) unlikely_.add(found.text);
  if (!found.time || found.source != naive_field) return found.time;
  const auto arrival = time_of(record.id);
  ++naive_;
  zoned_ += arrival && a_zone_apart(*found.time, *arrival) ? 1 : 0;
  return found.time;
}

void TimeColumn::take(Table& table) {
  table.own.push_back(column_.take(table.rows));
  const auto& [field, format, zone] = rule_.options();
  if (const BadValues values = std::exchange(unreadable_, {}); values.count > 0) {
    table.warnings.push_back(
        values.describe(field) + ", which is no time from 1678 to 2261 " +
        (format.empty() ? "without a time_format" : "by time_format=" + quote(format)) +
        "; there, time is the entry id's");
  }
  if (const BadValues values = std::exchange(unlikely_, {}); values.count > 0) {
    table.warnings.push_back(
        values.describe(field) +
        ", which as a count since 1970 is before 2000 or over a year after its "
        "entry; there, time is the entry id's. Give time_format if it is a "
        "time, or else another time_field, or None");
  }
  if (zoned_ > 0 && zoned_ == naive_) {
    table.warnings.push_back(quote(field) + " has no offset and was read " +
                             (zone.empty() ? "as UTC" : "in " + quote(zone)) +
                             ", but it differs from the entries' ids as a local time would; if it "
                             "is one, give its time_zone");
  }
  naive_ = zoned_ = 0;
}

}  // namespace fanhub::table
