#pragma once

#include <pthread.h>

#include <csignal>
#include <memory>
#include <thread>
#include <utility>

#include "os/system_calls.hpp"

namespace fanhub {

/// Signals are left to the program's own threads, where they interrupt what it is waiting for.
template <class Body>
void start_thread(const char* name, Body body) {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, &before);
  const std::unique_ptr<sigset_t, void (*)(sigset_t*)> restore(
      &before, [](sigset_t* mask) { pthread_sigmask(SIG_SETMASK, mask, nullptr); });
  std::thread([name, body = std::move(body)] {
    name_this_thread(name);
    body();
  }).detach();
}

}  // namespace fanhub
