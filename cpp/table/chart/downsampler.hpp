#pragma once

#include <cstddef>
#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "base/text_map.hpp"
#include "record/readings.hpp"
#include "table/chart/series.hpp"
#include "table/collector.hpp"
#include "table/field_check.hpp"

namespace fanhub::table {

inline constexpr std::size_t max_lines = 100;

struct ChartOptions {
  Timestamp span = 0;
  /// The field that names a line within its topic.
  std::optional<std::string> by;
  /// The fields to draw. If there are none, each reading is drawn.
  std::vector<std::string> values;
  /// The field with the time. Without it, the time is the record's arrival.
  std::optional<std::string> time;
  Layout layout;
};

/// What a chart shows at one moment.
struct ChartData {
  struct Trace {
    std::string topic;
    std::string name;
    /// Empty if it is the only one that its records have.
    std::string field;
    Points points;
  };

  std::vector<Trace> traces;
  /// The times, in ms, at which the lines resume after gaps.
  std::vector<double> gaps;
  /// Some line was left out, within the span, for want of room.
  bool crowded = false;
};

/// A chart's lines: one for each topic, name and field.
class Downsampler final : public Collector {
 public:
  explicit Downsampler(ChartOptions options);

  void add(const Record& record) override;
  /// Records are missing here.
  void add_gap();
  /// Forgets what is too old. Returns whether there is anything new to draw.
  bool age();
  ChartData draw(View view);
  [[nodiscard]] const FieldCheck& check() const { return check_; }
  /// When the newest record was made, if there is any.
  [[nodiscard]] std::optional<Timestamp> last_heard() const { return last_heard_; }
  /// Whether records have been missed since the last one.
  [[nodiscard]] bool in_gap() const { return in_gap_; }

 private:
  struct Named {
    std::string topic;
    std::string name;
    std::string field;
    Series line;
  };
  struct Break {
    Timestamp time;
    Timestamp arrival;
  };
  /// What the values of one record share.
  struct Origin {
    std::string_view topic;
    std::string_view name;
    Timestamp time;
    Timestamp arrival;
  };

  void add_readings(const Origin& origin, const Record& record);
  /// Without a number, the value breaks its line, unless it is a boolean.
  void add_value(const Origin& origin, std::string_view field, const Reading& reading);

  ChartOptions options_;
  const TimeRule& time_rule_;
  Readings readings_;
  Resolver resolver_;
  FieldCheck check_;
  TextMap<Named> lines_;
  std::string key_;
  std::deque<Break> gaps_;
  Timestamp started_ = now();
  std::optional<Timestamp> last_heard_;
  bool in_gap_ = false;
  std::optional<Timestamp> crowded_;
  bool changed_ = false;
};

}  // namespace fanhub::table
