#include "record/timestamp.hpp"

#include <array>
#include <chrono>
#include <cmath>
#include <ctime>

#include "record/types.hpp"

namespace fanhub {
namespace {

std::optional<Timestamp> scaled(std::int64_t count, Timestamp unit, Timestamp rest = 0) {
  Timestamp timestamp = 0;
  if (__builtin_mul_overflow(count, unit, &timestamp)) return std::nullopt;
  if (__builtin_add_overflow(timestamp, rest, &timestamp)) return std::nullopt;
  return timestamp;
}

/// Each unit covers the years from 1973 on.
Timestamp unit_of(double count) {
  const double size = std::abs(count);
  if (size < 1e11) return second;
  if (size < 1e14) return millisecond;
  return size < 1e17 ? 1000 : 1;
}

/// Takes the digits at the front of `text`, as a fraction of `unit`.
Timestamp take_fraction(std::string_view& text, Timestamp unit) {
  Timestamp fraction = 0;
  for (; !text.empty() && text[0] >= '0' && text[0] <= '9'; text.remove_prefix(1)) {
    fraction += (text[0] - '0') * (unit /= 10);
  }
  return fraction;
}

std::optional<Timestamp> parse_count(std::string_view text) {
  std::int64_t count = 0;
  const auto [stop, error] = std::from_chars(text.begin(), text.end(), count);
  std::string_view rest(stop, text.end());
  if (error == std::errc{}) {
    // A double would blur the fraction of a time in seconds.
    const Timestamp unit = unit_of(static_cast<double>(count));
    Timestamp fraction = 0;
    if (rest.starts_with('.')) {
      rest.remove_prefix(1);
      fraction = take_fraction(rest, unit);
    }
    if (rest.empty()) return scaled(count, unit, text.starts_with('-') ? -fraction : fraction);
  }
  const auto number = parse_real(text);
  if (!number) return std::nullopt;
  const long double timestamp = static_cast<long double>(*number) * unit_of(*number);
  if (!(std::abs(timestamp) < 9.2e18L)) return std::nullopt;
  return std::llround(timestamp);
}

std::optional<ParsedTime> parse_iso(std::string_view text) {
  std::array<char, 48> copy{};
  if (text.size() >= copy.size() || text.find('\0') != std::string_view::npos) return std::nullopt;
  std::ranges::copy(text, copy.begin());
  std::tm parts{};
  std::string_view rest(copy.data(), text.size());
  const auto take = [&](const char* format) {
    const char* const stop = ::strptime(rest.data(), format, &parts);
    if (stop != nullptr) rest = {stop, rest.end()};
    return stop != nullptr;
  };
  const auto take_one_of = [&](std::string_view letters) {
    const bool found = !rest.empty() && letters.find(rest[0]) != std::string_view::npos;
    rest.remove_prefix(found ? 1 : 0);
    return found;
  };

  const bool basic = text[4] != '-';
  if (!take(basic ? "%Y%m%d" : "%Y-%m-%d")) return std::nullopt;
  const bool has_time = take_one_of("Tt ");
  if (has_time && !take("%H")) return std::nullopt;
  const bool has_fraction =
      has_time && take(basic ? "%M" : ":%M") && take(basic ? "%S" : ":%S") && take_one_of(".,");
  const Timestamp fraction = has_fraction ? take_fraction(rest, second) : 0;
  const bool naive = rest.empty();
  if (!naive && !take_one_of("Zz") && !take("%z")) take(" UTC");

  using namespace std::chrono;
  const year_month_day date = year(parts.tm_year + 1900) / (parts.tm_mon + 1) / parts.tm_mday;
  if (!rest.empty() || !date.ok()) return std::nullopt;
  const seconds whole = sys_days(date).time_since_epoch() + hours(parts.tm_hour) +
                        minutes(parts.tm_min) + seconds(parts.tm_sec - parts.tm_gmtoff);
  const auto timestamp = scaled(whole.count(), second, fraction);
  return timestamp ? std::optional(ParsedTime{.timestamp = *timestamp, .naive = naive})
                   : std::nullopt;
}

}  // namespace

Timestamp now() {
  return std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
}

std::optional<ParsedTime> parse_time(std::string_view text) {
  while (text.starts_with(' ')) text.remove_prefix(1);
  while (text.ends_with(' ')) text.remove_suffix(1);
  if (text.size() >= 10 && (text[4] == '-' || text[8] == 'T')) return parse_iso(text);
  const auto timestamp = parse_count(text);
  return timestamp ? std::optional(ParsedTime{.timestamp = *timestamp}) : std::nullopt;
}

std::optional<Timestamp> time_of(EntryId id) {
  const auto ms = static_cast<std::int64_t>(id.ms);
  return id && ms >= 0 ? scaled(ms, millisecond) : std::nullopt;
}

Timestamp arrival_of(const Record& record) {
  constexpr Timestamp year_2001 = 1'000'000'000 * second;
  const Timestamp timestamp = time_of(record.id).value_or(0);
  return timestamp >= year_2001 ? timestamp : now();
}

Timestamp credible_time(const Record& record, std::string_view field, Timestamp arrival) {
  constexpr Timestamp day = 86'400 * second;
  const Field* const found = find_any_case(record.fields, field);
  const auto stamp = found == nullptr ? std::nullopt : parse_time(found->value);
  return stamp && stamp->timestamp >= 0 && stamp->timestamp - day <= arrival ? stamp->timestamp
                                                                             : arrival;
}

}  // namespace fanhub
