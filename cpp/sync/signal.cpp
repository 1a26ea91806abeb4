#include "sync/signal.hpp"

namespace fanhub {

bool Signal::wait(Seconds timeout) {
  Lock held = lock();
  if (timeout <= Seconds::zero()) return ready();
  return changed_.wait_for(held, timeout, [this] { return ready(); });
}

void Signal::watch(std::shared_ptr<Notifier> notifier, Token token) {
  Lock held = lock();
  watchers_.emplace_back(std::move(notifier), token);
  wake_waiters(std::move(held));
}

void Signal::unwatch(Token token) {
  const Lock held = lock();
  std::erase_if(watchers_, [token](const auto& watcher) { return watcher.second == token; });
}

Signal::Lock Signal::lock() const {
  fork_guard_.require_same_process();
  return Lock(mutex_);
}

void Signal::wake_waiters(Lock held) {
  if (!ready()) return;
  const auto watchers = std::exchange(watchers_, {});
  held.unlock();
  changed_.notify_all();
  for (const auto& [notifier, token] : watchers) notifier->notify(token);
}

}  // namespace fanhub
