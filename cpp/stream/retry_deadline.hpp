#pragma once

#include <chrono>
#include <optional>

#include "base/error.hpp"
#include "stream/backoff.hpp"

namespace fanhub::stream {

/// Whether Redis is there, and has refused only for now, as while it loads its data.
bool is_temporary(const Error& error);

/// How long a read that a caller waits for is tried again.
class RetryDeadline {
 public:
  /// How long to wait before the next attempt, or nothing if the failure is final.
  std::optional<std::chrono::duration<double>> after(const Error& error);
  void reset();

 private:
  using Clock = std::chrono::steady_clock;

  Backoff backoff_;
  std::optional<Clock::time_point> failing_since_;
  /// When Redis was last heard from, or when the failures began.
  Clock::time_point heard_at_;
};

}  // namespace fanhub::stream
