#include "os/sigterm.hpp"

#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <system_error>

#include "os/clock.hpp"
#include "os/thread.hpp"

namespace fanhub::sigterm {
namespace {

using Handler = void (*)(int);

// The thread that polls cannot act while another keeps the GIL, which may be for ever.
constexpr int retry_deadline_seconds = 10;

// These hold process ids, so that a forked child inherits none of the states.
std::atomic<pid_t> catching_in = 0;
std::atomic<pid_t> received_in = 0;
std::atomic<Handler> replaced = nullptr;
/// After the signal, when the process ends.
std::atomic<Clock::time_point> deadline = Clock::time_point::max();
/// Changes when catching starts or stops, which ends the last watchdog.
std::atomic<unsigned> generation = 0;

/// macOS has no POSIX timers, and SIGALRM is the program's. So a thread keeps the deadline.
void start_watchdog() try {
  deadline = Clock::time_point::max();
  start_thread("fanhub-limit", [own = ++generation] {
    while (generation == own || received()) {
      if (received() && Clock::now() >= deadline.load()) die();
      std::this_thread::sleep_for(std::chrono::milliseconds(200));
    }
  });
} catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): there is then no deadline.
}

void on_signal(int number) {
  const int interrupted_errno = errno;
  if (catching_in != ::getpid()) die();
  if (!received()) limit(retry_deadline_seconds);
  note();
  errno = interrupted_errno;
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
  if (catching_in != ::getpid()) start_watchdog();
  catching_in = ::getpid();
  struct sigaction action = current();
  if (action.sa_handler == on_signal) return;
  const bool unhandled = action.sa_handler == SIG_DFL;
  replaced = unhandled ? nullptr : action.sa_handler;
  if (unhandled) action.sa_flags = SA_RESTART;
  action.sa_handler = on_signal;
  ::sigaction(SIGTERM, &action, nullptr);
}

void stop_catching() {
  catching_in = 0;
  ++generation;
}

void note() { received_in = ::getpid(); }
bool received() { return received_in == ::getpid(); }

void limit(int seconds) {
  deadline = seconds > 0 ? Clock::now() + std::chrono::seconds(seconds) : Clock::time_point::max();
}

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
