#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <map>
#include <vector>

#include "table/device_clock.hpp"

namespace fanhub::table {

/// The part of a chart that is looked at.
struct View {
  Timestamp from = std::numeric_limits<Timestamp>::min();
  Timestamp to = std::numeric_limits<Timestamp>::max();
};

/// Points to join, with times in ms. A value of NaN breaks the line.
struct Points {
  std::vector<double> times;
  std::vector<double> values;
};

/// One line of a chart, in bounded memory. Its span is cut into buckets, each of which keeps its
/// lowest and its highest value, so however dense the data, no spike is lost.
class Series {
 public:
  explicit Series(Timestamp span);

  /// A value that is not finite breaks the line.
  void add(Timestamp time, double value, Timestamp arrival);
  /// The next value will not be joined to the last.
  void cut() { cut_ = true; }
  /// Forgets what arrived before `oldest`. Returns whether there was any.
  bool forget(Timestamp oldest);
  [[nodiscard]] bool empty() const { return buckets_.empty(); }
  /// The extremes of about `columns` stretches of the view, broken where values paused. What
  /// lies over a span from the device's clock and from its last time is left out.
  [[nodiscard]] Points draw(View view, std::size_t columns) const;

 private:
  struct Sample {
    Timestamp time;
    double value;
  };
  struct Bucket {
    Sample low;
    Sample high;
    Timestamp first;
    Timestamp last;
    Timestamp arrival;
    /// It is not joined to the bucket before it.
    bool cut;

    void absorb(const Bucket& other);
  };

  [[nodiscard]] bool pause_before(const std::vector<const Bucket*>& buckets,
                                  std::size_t index) const;
  static void draw_run(const std::vector<Bucket>& run, Points& points);

  Timestamp width_;
  /// By time, in widths.
  std::map<std::int64_t, Bucket> buckets_;
  DeviceClock clock_;
  bool cut_ = false;
};

}  // namespace fanhub::table
