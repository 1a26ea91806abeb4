#pragma once

#include <array>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <mutex>
#include <optional>
#include <vector>

namespace fanhub {

using Token = std::uint64_t;
using Seconds = std::chrono::duration<double>;

/// Tells another thread which of the signals that it watches are ready. Thread-safe.
class Notifier {
 public:
  virtual ~Notifier() = default;
  virtual void notify(Token token) = 0;
};

/// A notifier for a pool of threads. It wakes one at a time, and the next only if work is left
/// over.
class PoolNotifier final : public Notifier {
 public:
  void notify(Token token) override;
  std::optional<Token> pop();
  /// False after the timeout. Returns at once when a token waits or the notifier is closed.
  bool wait(Seconds timeout);
  void close();

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Token> tokens_;
  bool closed_ = false;
};

/// A notifier for an event loop: its descriptor is readable while tokens wait.
class LoopNotifier final : public Notifier {
 public:
  LoopNotifier();
  ~LoopNotifier() override;

  void notify(Token token) override;
  std::vector<Token> take();
  [[nodiscard]] int descriptor() const { return pipe_[0]; }

 private:
  std::array<int, 2> pipe_;
  std::mutex mutex_;
  std::vector<Token> tokens_;
};

}  // namespace fanhub
