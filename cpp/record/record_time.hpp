#pragma once

#include <cctz/time_zone.h>

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "record/record.hpp"
#include "record/timestamp.hpp"

namespace fanhub {

struct RecordTime {
  enum class Source : std::uint8_t {
    entry,       ///< The record has no time of its own.
    unreadable,  ///< The entry's, since its field is no time.
    unlikely,    ///< The entry's, since its field is a count that is not believed.
    field,
    naive_field,  ///< Text with no offset, which was read in the rule's zone.
  };

  std::optional<Timestamp> time;
  Source source = Source::entry;
  /// The field's value. It lasts until this thread reads another time.
  std::string_view text{};

  [[nodiscard]] bool is_own() const { return source >= Source::field; }
};

/// Where records have their time, and how it is written.
class TimeRule {
 public:
  struct Options {
    /// Empty if a record's time is its entry's.
    std::string field = "Timestamp";
    /// A unit or a pattern. Empty for ISO text and for counts whose size tells their unit.
    std::string format{};
    /// A name that CCTZ knows, or empty for UTC.
    std::string zone{};

    auto operator<=>(const Options&) const = default;
  };

  /// Equal options give one rule, which is never freed, since events outlive their hubs. Throws if
  /// they are not valid.
  static const TimeRule& of(const Options& options);
  /// The rule for another field of the same records.
  [[nodiscard]] const TimeRule& for_field(const std::string& field) const;

  [[nodiscard]] RecordTime read(const Record& record) const;
  /// For a field's value. The time is empty unless it is the value's own.
  [[nodiscard]] RecordTime read(std::string_view text, Timestamp arrival) const;
  /// Text that `read` takes for this time, as nearly as the format allows.
  [[nodiscard]] std::string write(Timestamp time) const;
  [[nodiscard]] const Options& options() const { return options_; }

 private:
  explicit TimeRule(Options options);
  [[nodiscard]] std::optional<Timestamp> in_zone(Timestamp local, Timestamp arrival) const;

  Options options_;
  /// Empty if the format is a pattern.
  std::optional<TimeUnit> unit_;
  cctz::time_zone zone_;
};

/// By the record's own rule.
RecordTime time_of(const Record& record);
/// The id as a time, if it is in range.
std::optional<Timestamp> time_of(EntryId id);
/// When Redis took the record in, or now if its id is not one that a clock gave.
Timestamp arrival_of(const Record& record);

}  // namespace fanhub
