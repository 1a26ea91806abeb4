#include "record/timestamp.hpp"

#include <cctz/time_zone.h>

#include <array>
#include <chrono>
#include <cmath>
#include <ctime>

#include "base/text.hpp"
#include "record/numbers.hpp"

namespace fanhub {
namespace {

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
  for (; !text.empty() && is_digit(text[0]); text.remove_prefix(1)) {
    fraction += (text[0] - '0') * (unit /= 10);
  }
  return fraction;
}

std::optional<Timestamp> parse_count(std::string_view text, TimeUnit given) {
  std::int64_t count = 0;
  const auto [stop, error] = std::from_chars(text.begin(), text.end(), count);
  std::string_view rest(stop, text.end());
  if (error == std::errc{} && !__builtin_sub_overflow(count, given.epoch, &count)) {
    // A double would blur the fraction of a time in seconds.
    const Timestamp unit = given.length != 0 ? given.length : unit_of(static_cast<double>(count));
    Timestamp fraction = 0;
    if (rest.starts_with('.')) {
      rest.remove_prefix(1);
      fraction = take_fraction(rest, unit);
    }
    if (rest.empty()) return scaled(count, unit, text.starts_with('-') ? -fraction : fraction);
  }
  const auto number = parse_real(text);
  if (!number) return std::nullopt;
  const long double timestamp = (static_cast<long double>(*number) - given.epoch) *
                                (given.length != 0 ? given.length : unit_of(*number));
  if (!(std::abs(timestamp) < 9.2e18L)) return std::nullopt;
  return std::llround(timestamp);
}

std::optional<ParsedTime> time_from(const std::tm& parts, Timestamp fraction, bool naive) {
  using namespace std::chrono;
  const year_month_day date = year(parts.tm_year + 1900) / (parts.tm_mon + 1) / parts.tm_mday;
  if (!date.ok()) return std::nullopt;
  const seconds whole = sys_days(date).time_since_epoch() + hours(parts.tm_hour) +
                        minutes(parts.tm_min) + seconds(parts.tm_sec - parts.tm_gmtoff);
  const auto timestamp = scaled(whole.count(), second, fraction);
  if (!timestamp) return std::nullopt;
  return ParsedTime{.timestamp = *timestamp, .naive = naive};
}

std::optional<ParsedTime> parse_iso(std::string_view text) {
  std::array<char, 48> copy{};
  if (text.size() >= copy.size() || text.contains('\0')) return std::nullopt;
  std::ranges::copy(text, copy.begin());
  std::tm parts{};
  std::string_view rest(copy.data(), text.size());
  const auto take = [&](const char* format) {
    const char* const stop = ::strptime(rest.data(), format, &parts);
    if (stop != nullptr) rest = {stop, rest.end()};
    return stop != nullptr;
  };
  const auto take_one_of = [&](std::string_view letters) {
    const bool found = !rest.empty() && letters.contains(rest[0]);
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
  if (!naive && !take_one_of("Zz")) take("%z");
  // Go prints this after the offset.
  if (!rest.empty()) take(" UTC");
  return rest.empty() ? time_from(parts, fraction, naive) : std::nullopt;
}

}  // namespace

Timestamp now() {
  return std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
}

std::optional<Timestamp> scaled(std::int64_t count, Timestamp unit, Timestamp rest) {
  Timestamp timestamp = 0;
  if (__builtin_mul_overflow(count, unit, &timestamp)) return std::nullopt;
  if (__builtin_add_overflow(timestamp, rest, &timestamp)) return std::nullopt;
  return timestamp;
}

std::optional<ParsedTime> parse_time(std::string_view text, TimeUnit unit) {
  text = without_blanks(text);
  // .NET's older serializers write /Date(1700000000000+0100)/, whose count is in UTC.
  if (constexpr std::string_view open = "/Date("; text.starts_with(open) && text.ends_with(")/")) {
    text.remove_prefix(open.size());
    const auto timestamp =
        parse_count(text.substr(0, text.find_first_of("+-)", 1)), {.length = millisecond});
    return timestamp ? std::optional(ParsedTime{.timestamp = *timestamp}) : std::nullopt;
  }
  if (text.size() >= 10 && (text[4] == '-' || text[8] == 'T')) return parse_iso(text);
  const auto timestamp = parse_count(text, unit);
  if (!timestamp) return std::nullopt;
  return ParsedTime{.timestamp = *timestamp, .counted = true};
}

std::optional<ParsedTime> parse_time_by(const std::string& pattern, std::string_view text) {
  std::string subject(without_blanks(text));
  std::string format = pattern;
  std::tm parts{};
  Timestamp fraction = 0;
  // strptime has no %f. So it finds where the fraction starts, and then reads all the rest in one
  // call, since %I and %p depend on each other.
  if (const std::size_t at = pattern.find("%f"); at != std::string::npos) {
    const char* const stop = ::strptime(subject.c_str(), pattern.substr(0, at).c_str(), &parts);
    if (stop == nullptr) return std::nullopt;
    const auto start = static_cast<std::size_t>(stop - subject.data());
    std::string_view rest = std::string_view(subject).substr(start);
    fraction = take_fraction(rest, second);
    subject.erase(start, subject.size() - start - rest.size());
    format.erase(at, 2);
  }
  parts = {};
  parts.tm_mday = 1;
  if (::strptime(subject.c_str(), format.c_str(), &parts) != subject.data() + subject.size()) {
    return std::nullopt;
  }
  return time_from(parts, fraction, !pattern.contains("%z"));
}

std::string iso_text(Timestamp time) {
  const cctz::time_point<std::chrono::nanoseconds> point{std::chrono::nanoseconds(time)};
  return cctz::format("%Y-%m-%dT%H:%M:%E*SZ", point, cctz::utc_time_zone());
}

}  // namespace fanhub
