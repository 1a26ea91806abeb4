#pragma once

#include <algorithm>
#include <cstdint>

namespace fanhub {

/// What a pending entry's delivery count, which outlives every process, says of the entry.
///
/// Until the entry's first trial it is Redis's plain count. A trial sets it to
/// `stage * 10^10 + attempts * 1000`, so that the claims which Redis adds change neither. A process
/// that survives the trial sets it back.
struct Attempts {
  std::int64_t count = 0;

  /// From the third delivery, since one death proves little and trials are slow; from the second if
  /// `most`, which is `max_attempts`, is 2 or less.
  [[nodiscard]] bool suspect(int most) const { return count > (most <= 2 ? 1 : 2); }
  /// Whether a process has ended during a trial of it.
  [[nodiscard]] bool died_on_trial() const { return stage() > 0; }
  /// Whether it has had `most` attempts, and was alone when the last one ended the process.
  [[nodiscard]] bool spent(int most) const { return stage() == alone && attempts() >= most; }

  [[nodiscard]] Attempts on_trial(bool is_alone) const {
    // Most deliveries before the first trial may have been ended by other entries.
    const std::int64_t made = died_on_trial() ? attempts() + 1 : std::min<std::int64_t>(count, 3);
    return {((is_alone ? alone : among_few) * stage_unit) + (made * attempt_unit)};
  }

 private:
  static constexpr std::int64_t among_few = 1;
  static constexpr std::int64_t alone = 2;
  static constexpr std::int64_t stage_unit = 10'000'000'000;
  static constexpr std::int64_t attempt_unit = 1000;

  [[nodiscard]] std::int64_t stage() const { return count / stage_unit; }
  [[nodiscard]] std::int64_t attempts() const { return count % stage_unit / attempt_unit; }
};

}  // namespace fanhub
