#include "position/since.hpp"

#include <algorithm>
#include <array>

#include "base/error.hpp"
#include "base/text.hpp"
#include "record/quote.hpp"
#include "record/timestamp.hpp"

namespace fanhub {

namespace {

// As pandas spells them too. "M" is left out, since there it is a month.
constexpr std::array<std::pair<std::string_view, double>, 6> unit_seconds{{
    {"ms", 0.001},
    {"s sec second seconds", 1},
    {"m min minute minutes", 60},
    {"h H hour hours", 3600},
    {"d D day days", 86'400},
    {"w W week weeks", 604'800},
}};

[[noreturn]] void refuse(const std::string& why) { throw Error(Fault::invalid_value, why); }

std::optional<std::uint64_t> parse_iso_ms(std::string text) {
  const auto year = parse_number<int>(text.substr(0, 4));
  if (!year || text.size() < 10 || text[4] != '-' || text[7] != '-') return std::nullopt;
  // A Timestamp cannot hold every year, and to a stream all that are far off mean the same.
  if (*year < 1900 || *year > 2200) text.replace(0, 4, *year < 1900 ? "1904" : "2204");
  // In a URL's query, the plus sign of an offset becomes a space.
  const std::size_t space = text.find(' ', 11);
  if (space != std::string::npos && text[space + 1] >= '0' && text[space + 1] <= '9')
    text[space] = '+';
  const auto time = parse_time(text);
  if (!time) return std::nullopt;
  if (time->naive)
    refuse(
        "has no time zone, so it could mean local time or UTC; add Z, or an offset such as +08:00");
  return std::max<Timestamp>(time->timestamp, 0) / millisecond;
}

std::uint64_t parse_ms(std::string_view text) {
  if (const auto ms = parse_number<std::uint64_t>(text)) {
    if (text.size() == 10) refuse("looks like seconds since 1970; give milliseconds");
    return *ms;
  }
  if (const auto age = parse_age(text)) {
    const Timestamp now_ms = now() / millisecond;
    return static_cast<std::uint64_t>(std::max(static_cast<double>(now_ms) - (*age * 1000), 0.0));
  }
  if (const auto ms = parse_iso_ms(std::string(text))) return *ms;
  refuse(
      R"(is not a position, an entry id, "0", a time in ms, an ISO time or an age such as "30s")");
}

Mark parse_point(std::string_view text, const StreamKeys& streams) {
  if (text == "0" || text == "0-0") return {.id = {}, .basis = Mark::Basis::oldest};
  if (const auto id = EntryId::parse(text)) {
    // An id is from one stream. To the others it can only mean its time.
    return {.id = *id, .basis = streams.only_one() ? Mark::Basis::given : Mark::Basis::time};
  }
  return {.id = EntryId{.ms = parse_ms(text)}.previous(), .basis = Mark::Basis::time};
}

Start parse_position_in(std::string_view text, const StreamKeys& streams) {
  Start start = parse_position(text);
  const auto is_named = [&](const std::string& key) { return start.in(key).has_value(); };
  if (streams.prefix) {
    // The streams that it lacks have appeared since it was taken.
    start.rest = Mark::origin();
  } else if (std::ranges::none_of(streams.listed, is_named) &&
             !(start.marks.empty() && start.by_crc32.empty() && streams.may_be_many())) {
    refuse("is a position in another stream");
  }
  return start;
}

}  // namespace

std::optional<double> parse_age(std::string_view text) {
  text = without_blanks(text);
  const std::size_t digits = text.find_last_of("0123456789.") + 1;
  const double number = parse_number<double>(text.substr(0, digits)).value_or(-1);
  const std::string_view unit = without_blanks(text.substr(digits));
  for (auto [names, seconds] : unit_seconds) {
    while (number >= 0 && !names.empty()) {
      if (take_until(names, ' ') == unit) return number * seconds;
    }
  }
  return std::nullopt;
}

Start parse_since(std::string_view text, const StreamKeys& streams, std::string_view option) {
  text = without_blanks(text);
  try {
    if (is_position(text)) return parse_position_in(text, streams);
    return {.rest = parse_point(text, streams)};
  } catch (const Error& error) {
    refuse(std::string(option) + '=' + quote(text) + ' ' + error.what());
  }
}

}  // namespace fanhub
