#include "sync/fork_guard.hpp"

#include <pthread.h>

#include <atomic>

#include "base/error.hpp"

namespace fanhub {

unsigned ForkGuard::fork_count() {
  static std::atomic<unsigned> forks = 0;
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] { ++forks; });
  return forks.load(std::memory_order_relaxed);
}

void ForkGuard::require_same_process() const {
  if (same_process()) return;
  throw Error(Fault::forked,
              "this was started before the process forked and works only in the parent; "
              "start it after the fork");
}

}  // namespace fanhub
