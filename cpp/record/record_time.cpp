#include "record/record_time.hpp"

#include <map>
#include <mutex>
#include <utility>

#include "base/error.hpp"
#include "base/text.hpp"
#include "record/quote.hpp"
#include "record/resolver.hpp"

namespace fanhub {
namespace {

using Source = RecordTime::Source;

std::optional<TimeUnit> unit_named(std::string_view format) {
  if (format.empty()) return TimeUnit{};
  if (format == "s" || format == "%s") return TimeUnit{.length = second};
  if (format == "ms") return TimeUnit{.length = millisecond};
  if (format == "us") return TimeUnit{.length = 1000};
  if (format == "ns") return TimeUnit{.length = 1};
  // .NET counts from the start of the year 1.
  if (format == "ticks") return TimeUnit{.length = 100, .epoch = 621'355'968'000'000'000};
  return std::nullopt;
}

/// What is wrong with a pattern, if anything.
std::optional<std::string> pattern_problem(std::string_view pattern) {
  constexpr std::string_view known = "aAbBcCdDefFhHIjklmMnprRStTuwxXyYz%";
  if (!pattern.contains('%')) {
    return R"(is not "s", "ms", "us", "ns", "ticks" or a pattern such as "%d.%m.%Y %H:%M")";
  }
  bool has_year = false;
  for (std::size_t at = 0; (at = pattern.find('%', at)) != std::string_view::npos; at += 2) {
    if (pattern.substr(at + 1).starts_with('-')) ++at;
    const std::string_view letter = pattern.substr(at + 1, 1);
    if (letter == "Z") return "has %Z, but zones' short names are ambiguous; use time_zone";
    if (letter.empty() || !known.contains(letter)) {
      return "has " + quote('%' + std::string(letter)) + ", which cannot be read";
    }
    has_year = has_year || letter.find_first_of("cDFxyY") == 0;
  }
  if (!has_year) return "has no year";
  return std::nullopt;
}

/// Whether a count can be a date, and not an uptime or a count of something else.
bool is_likely(Timestamp time, Timestamp arrival) {
  constexpr Timestamp year_2000 = 946'684'800 * second;
  return time >= year_2000 && time - (366 * one_day) <= arrival;
}

}  // namespace

TimeRule::TimeRule(Options options)
    : options_(std::move(options)), unit_(unit_named(options_.format)) {
  if (const auto problem = unit_ ? std::nullopt : pattern_problem(options_.format)) {
    throw Error(Fault::invalid_value, "time_format=" + quote(options_.format) + ' ' + *problem);
  }
  if (!options_.zone.empty() && !cctz::load_time_zone(options_.zone, &zone_)) {
    throw Error(Fault::invalid_value,
                "time_zone=" + quote(options_.zone) +
                    R"( is not in this system's tzdata; give a name such as "Europe/Berlin")");
  }
}

const TimeRule& TimeRule::of(const Options& options) {
  static std::mutex mutex;
  static auto& rules = *new std::map<Options, TimeRule>();
  const std::scoped_lock lock(mutex);
  const auto found = rules.find(options);
  return (found != rules.end() ? found : rules.emplace(options, TimeRule(options)).first)->second;
}

const TimeRule& TimeRule::for_field(const std::string& field) const {
  const bool same = same_letters(field, options_.field);
  return of({.field = field, .format = same ? options_.format : "", .zone = options_.zone});
}

RecordTime TimeRule::read(const Record& record) const {
  thread_local Resolver resolver;
  resolver.clear();
  const auto field = options_.field.empty() ? std::nullopt : resolver.value(record, options_.field);
  RecordTime found = field && !field->value.empty() ? read(field->value, arrival_of(record))
                                                    : RecordTime{.time = {}};
  if (!found.time) found.time = time_of(record.id);
  return found;
}

RecordTime TimeRule::read(std::string_view text, Timestamp arrival) const {
  const auto parsed = unit_ ? parse_time(text, *unit_) : parse_time_by(options_.format, text);
  RecordTime found{.time = {}, .source = Source::unreadable, .text = text};
  if (!parsed) return found;
  if (parsed->counted && options_.format.empty() && !is_likely(parsed->timestamp, arrival)) {
    found.source = Source::unlikely;
    return found;
  }
  const bool local = parsed->naive && !options_.zone.empty();
  found.time = local ? in_zone(parsed->timestamp, arrival) : parsed->timestamp;
  if (found.time) found.source = parsed->naive ? Source::naive_field : Source::field;
  return found;
}

std::optional<Timestamp> TimeRule::in_zone(Timestamp local, Timestamp arrival) const {
  const auto whole = std::chrono::floor<cctz::seconds>(std::chrono::nanoseconds(local)).count();
  const auto moments = zone_.lookup(cctz::civil_second() + whole);
  const std::int64_t early = moments.pre.time_since_epoch().count();
  const std::int64_t late = moments.post.time_since_epoch().count();
  // An hour comes twice when the clocks go back. The record is from the one nearer its arrival.
  const bool is_late = late > early && arrival / second > (early + late) / 2;
  return scaled((is_late ? late : early) - whole, second, local);
}

std::string TimeRule::write(Timestamp time) const {
  if (unit_) {
    return std::to_string((time / (unit_->length != 0 ? unit_->length : millisecond)) +
                          unit_->epoch);
  }
  std::string pattern = options_.format;
  if (const std::size_t at = pattern.find("%f"); at != std::string::npos)
    pattern.replace(at, 2, "%E6f");
  const cctz::time_point<std::chrono::nanoseconds> point{std::chrono::nanoseconds(time)};
  return cctz::format(pattern, point, zone_);
}

RecordTime time_of(const Record& record) {
  if (record.time_rule == nullptr) return {.time = time_of(record.id)};
  return record.time_rule->read(record);
}

std::optional<Timestamp> time_of(EntryId id) {
  const auto ms = static_cast<std::int64_t>(id.ms);
  return id && ms >= 0 ? scaled(ms, millisecond) : std::nullopt;
}

Timestamp arrival_of(const Record& record) {
  const auto time = from_a_clock(record.id) ? time_of(record.id) : std::nullopt;
  return time ? *time : now();
}

}  // namespace fanhub
