#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "sync/signal.hpp"

namespace fanhub {

/// The values are those of Python's `logging`.
enum class Level : std::uint8_t { info = 20, warning = 30, error = 40 };

/// Rate-limited log lines on their way to Python. Thread-safe.
class Log final : public Signal {
 public:
  struct Line {
    Level level;
    std::string text;
  };

  /// Queues what `compose()` returns, unless lines of this kind are coming too fast.
  template <class Compose>
  void write(Level level, std::string_view kind, Compose compose) {
    if (const auto suffix = admit(kind)) push({level, compose() + *suffix});
  }

  /// If a line of this kind may be written now, the text that must end it: a count of those left
  /// out, if any were. Kinds must come from a small set, never from users' data.
  std::optional<std::string> admit(std::string_view kind);
  std::vector<Line> take();

 private:
  using Clock = std::chrono::steady_clock;
  struct Window {
    Clock::time_point start;
    unsigned written = 0;
    std::uint64_t left_out = 0;
  };

  void push(Line line);
  [[nodiscard]] bool ready() const override { return !lines_.empty(); }

  std::map<std::string, Window, std::less<>> windows_;
  std::vector<Line> lines_;
};

}  // namespace fanhub
