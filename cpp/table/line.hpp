#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <map>
#include <vector>

#include "table/moment.hpp"

namespace fanhub::table {

/// The part of a chart that is looked at.
struct View {
  Moment from = std::numeric_limits<Moment>::min();
  Moment to = std::numeric_limits<Moment>::max();
};

/// Points to join, with times in ms. A value of NaN breaks the line.
struct Points {
  std::vector<double> times;
  std::vector<double> values;
};

/// One line of a chart, in bounded memory. Its span is cut into slots, each of which keeps its
/// lowest and its highest value, so however dense the data, no spike is lost.
class Line {
 public:
  explicit Line(Moment span);

  /// A value that is not finite breaks the line.
  void add(Moment time, double value, Moment arrival);
  /// The next value will not be joined to the last.
  void cut() { cut_ = true; }
  /// Forgets what arrived before `oldest`. Returns whether there was any.
  bool forget(Moment oldest);
  [[nodiscard]] bool empty() const { return slots_.empty(); }
  /// The extremes of about `columns` stretches of the view, broken where values paused.
  [[nodiscard]] Points draw(View view, std::size_t columns) const;

 private:
  struct Sample {
    Moment time;
    double value;
  };
  struct Slot {
    Sample low;
    Sample high;
    Moment first;
    Moment last;
    Moment arrival;
    /// It is not joined to the slot before it.
    bool cut;

    void absorb(const Slot& other);
  };

  [[nodiscard]] bool pause_before(const std::vector<const Slot*>& slots, std::size_t index) const;
  void draw_run(const std::vector<Slot>& run, Moment column, Points& points) const;

  Moment width_;
  /// By time, in widths.
  std::map<std::int64_t, Slot> slots_;
  bool cut_ = false;
};

}  // namespace fanhub::table
