#include "base/signal.hpp"

namespace fanhub {

bool Signal::wait(Seconds timeout) {
  Lock held = lock();
  if (timeout <= Seconds::zero()) return ready();
  return changed_.wait_for(held, timeout, [this] { return ready(); });
}

void Signal::watch(std::shared_ptr<Bell> bell, Token token) {
  Lock held = lock();
  watchers_.emplace_back(std::move(bell), token);
  announce(std::move(held));
}

void Signal::unwatch(Token token) {
  const Lock held = lock();
  std::erase_if(watchers_, [token](const auto& watcher) { return watcher.second == token; });
}

Signal::Lock Signal::lock() const {
  birthplace_.require_here();
  return Lock(mutex_);
}

void Signal::announce(Lock held) {
  if (!ready()) return;
  const auto watchers = std::exchange(watchers_, {});
  held.unlock();
  changed_.notify_all();
  for (const auto& [bell, token] : watchers) bell->ring(token);
}

}  // namespace fanhub
