#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "record/record.hpp"

namespace fanhub {

/// Nanoseconds since 1970, in UTC. That spans the years 1678 to 2261.
using Timestamp = std::int64_t;

inline constexpr Timestamp millisecond = 1'000'000;
inline constexpr Timestamp second = 1000 * millisecond;
inline constexpr std::string_view time_field = "Timestamp";

Timestamp now();

struct ParsedTime {
  Timestamp timestamp = 0;
  /// ISO text with no offset, which was taken for UTC.
  bool naive = false;
};

/// Reads ISO text, or a number of s, ms, µs or ns, which its size tells apart.
std::optional<ParsedTime> parse_time(std::string_view text);
/// The id as a time, if it is in range.
std::optional<Timestamp> time_of(EntryId id);
/// When Redis took the record in, or now if its id is not one that a clock gave.
Timestamp arrival_of(const Record& record);
/// The time in the record's `field`, or its arrival if that is missing or lies far ahead of it.
/// So a clock's glitch cannot age everything else.
Timestamp credible_time(const Record& record, std::string_view field, Timestamp arrival);

}  // namespace fanhub
