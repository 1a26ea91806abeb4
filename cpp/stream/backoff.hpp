#pragma once

#include <algorithm>
#include <chrono>
#include <random>

namespace fanhub::stream {

/// Delays between attempts, which double, and vary so that many processes do not return together.
class Backoff {
 public:
  std::chrono::duration<double> next() {
    seconds_ = std::clamp(2 * seconds_, shortest, longest);
    return std::chrono::duration<double>(
        std::uniform_real_distribution(seconds_ / 2, seconds_)(random_));
  }
  void reset() { seconds_ = 0; }

 private:
  static constexpr double shortest = 0.05;
  static constexpr double longest = 1;

  double seconds_ = 0;
  std::minstd_rand random_{std::random_device()()};
};

}  // namespace fanhub::stream
