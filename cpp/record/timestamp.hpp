#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace fanhub {

/// Nanoseconds since 1970, in UTC. That spans the years 1678 to 2261.
using Timestamp = std::int64_t;

inline constexpr Timestamp millisecond = 1'000'000;
inline constexpr Timestamp second = 1000 * millisecond;
inline constexpr Timestamp one_day = 86'400 * second;

Timestamp now();
/// So many units and a rest, if that is in range.
std::optional<Timestamp> scaled(std::int64_t count, Timestamp unit, Timestamp rest = 0);

/// What a number counts.
struct TimeUnit {
  /// With 0, the number's size tells s, ms, µs and ns apart.
  Timestamp length = 0;
  /// The count at the start of 1970.
  std::int64_t epoch = 0;
};

struct ParsedTime {
  Timestamp timestamp = 0;
  /// Text with no offset, which was taken for UTC.
  bool naive = false;
  /// It was a number.
  bool counted = false;
};

/// Reads ISO text or a number.
std::optional<ParsedTime> parse_time(std::string_view text, TimeUnit unit = {});
/// Reads text by a pattern of `strptime`, in which %f is a second's fraction, as in Python.
std::optional<ParsedTime> parse_time_by(const std::string& pattern, std::string_view text);
std::string iso_text(Timestamp time);

}  // namespace fanhub
