#include "base/process.hpp"

#include <pthread.h>

#include "base/error.hpp"

namespace fanhub {

unsigned Birthplace::fork_count() {
  // Written only in a new child, which has one thread.
  static unsigned forks = 0;
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] { ++forks; });
  return forks;
}

void Birthplace::require_here() const {
  if (here()) return;
  throw Error(Fault::forked,
              "this was started before the process forked and works only in the parent; "
              "start it after the fork");
}

}  // namespace fanhub
