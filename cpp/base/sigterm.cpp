#include "base/sigterm.hpp"

#include <unistd.h>

#include <atomic>
#include <csignal>

namespace fanhub::sigterm {
namespace {

using Handler = void (*)(int);

// These hold process ids, so that a forked child inherits neither state.
std::atomic<pid_t> catching_in = 0;
std::atomic<pid_t> received_in = 0;
std::atomic<Handler> replaced = nullptr;

void on_signal(int number) {
  if (catching_in != ::getpid()) die();
  note();
  if (const Handler next = replaced) next(number);
}

struct sigaction current() {
  struct sigaction action{};
  ::sigaction(SIGTERM, nullptr, &action);
  return action;
}

}  // namespace

bool is_free() {
  const Handler handler = current().sa_handler;
  return handler == SIG_DFL || handler == on_signal;
}

void start_catching() {
  catching_in = ::getpid();
  struct sigaction action = current();
  if (action.sa_handler == on_signal) return;
  const bool unhandled = action.sa_handler == SIG_DFL;
  replaced = unhandled ? nullptr : action.sa_handler;
  if (unhandled) action.sa_flags = SA_RESTART;
  action.sa_handler = on_signal;
  ::sigaction(SIGTERM, &action, nullptr);
}

void stop_catching() { catching_in = 0; }
void note() { received_in = ::getpid(); }
bool received() { return received_in == ::getpid(); }

void die() {
  struct sigaction action{};
  action.sa_handler = SIG_DFL;
  ::sigaction(SIGTERM, &action, nullptr);
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, SIGTERM);
  ::pthread_sigmask(SIG_UNBLOCK, &only, nullptr);
  ::raise(SIGTERM);
  // The first process of a container is immune to the default action.
  ::_exit(128 + SIGTERM);
}

}  // namespace fanhub::sigterm
