#pragma once

#include <cstdlib>
#include <optional>
#include <utility>

#include "record/record_time.hpp"

namespace fanhub::table {

/// A record's own time, or its arrival if it has none, or one before 1970 or over a day ahead.
inline Timestamp credible_time(const RecordTime& found, Timestamp arrival) {
  const Timestamp time = found.is_own() ? found.time.value_or(-1) : -1;
  return time >= 0 && time - one_day <= arrival ? time : arrival;
}

/// How far a device's own time has come. A jump that is much longer than the step before it counts
/// only once another time has followed it, so that one wild time ages nothing.
class DeviceClock {
 public:
  /// A jump of the whole `span` would leave nothing, so less growth is believed of it.
  void observe(Timestamp time, Timestamp span) {
    if (!last_) now_ = time;
    const Timestamp jump = std::abs(time - std::exchange(last_, time).value_or(time));
    const Timestamp most_growth = jump < span ? 4 : 2;
    if (jump > 0 && jump / most_growth <= std::exchange(step_, jump)) now_ = time;
  }
  [[nodiscard]] Timestamp now() const { return now_; }
  /// The last time that it has been shown, believed or not.
  [[nodiscard]] Timestamp last() const { return last_.value_or(0); }

 private:
  Timestamp now_ = 0;
  std::optional<Timestamp> last_;
  Timestamp step_ = 0;
};

}  // namespace fanhub::table
