#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "sync/fork_guard.hpp"
#include "sync/notifier.hpp"

namespace fanhub {

/// Something that the I/O thread makes ready and other threads wait for, by blocking or by a
/// notifier. This is the only way that anything reaches Python, which is why the core never needs
/// the GIL.
class Signal {
 public:
  virtual ~Signal() = default;

  /// False after the timeout.
  bool wait(Seconds timeout);
  /// Notifies `notifier` once, as soon as this is ready.
  void watch(std::shared_ptr<Notifier> notifier, Token token);
  void unwatch(Token token);

 protected:
  using Lock = std::unique_lock<std::mutex>;

  /// Guards the state of the subclass too. Throws in a forked child.
  [[nodiscard]] Lock lock() const;
  /// Called with the lock held.
  [[nodiscard]] virtual bool ready() const = 0;
  /// Releases the lock, and wakes whoever waits if this is ready.
  void wake_waiters(Lock held);

 private:
  ForkGuard fork_guard_;
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<std::pair<std::shared_ptr<Notifier>, Token>> watchers_;
};

}  // namespace fanhub
