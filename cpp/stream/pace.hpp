#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <random>
#include <span>

#include "record/entry.hpp"

namespace fanhub::stream {

/// How many entries to ask for. Redis builds a whole reply before sending any of it, so the count
/// starts low, in case entries are large, and rises as far as their known size allows.
class PageSize {
 public:
  /// `streams` is the number of pages that will be asked for together.
  [[nodiscard]] std::size_t count(std::size_t streams = 1) const {
    return std::max<std::size_t>(1, std::min(wanted_, target_bytes / streams / entry_bytes_));
  }

  void observe(std::span<const Entry> entries, bool at_end) {
    if (entries.empty()) {
      wanted_ = fewest;
      return;
    }
    std::size_t bytes = 0;
    for (const Entry& entry : entries) bytes += entry.size + (entry.words.size() * word_overhead);
    entry_bytes_ = std::max<std::size_t>(1, bytes / entries.size());
    wanted_ = at_end ? std::clamp(4 * entries.size(), fewest, most) : most;
  }

 private:
  static constexpr std::size_t fewest = 128;
  static constexpr std::size_t most = 10'000;
  static constexpr std::size_t target_bytes = std::size_t{2} << 20;
  static constexpr std::size_t word_overhead = 8;

  std::size_t wanted_ = fewest;
  std::size_t entry_bytes_ = 1;
};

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
