#include "os/sigterm.hpp"

#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <ctime>

namespace fanhub::sigterm {
namespace {

using Handler = void (*)(int);

// The thread that polls cannot act while another keeps the GIL, which may be for ever.
constexpr int retry_deadline_seconds = 10;

// These hold process ids, so that a forked child inherits none of the states.
std::atomic<pid_t> timer_in = 0;
std::atomic<pid_t> limited_in = 0;
std::atomic<pid_t> catching_in = 0;
std::atomic<pid_t> received_in = 0;
std::atomic<Handler> replaced = nullptr;
/// It sends the signal again when the limit is reached.
timer_t timer{};

bool overdue() {
  itimerspec left{};
  return limited_in == ::getpid() && ::timer_gettime(timer, &left) == 0 &&
         left.it_value.tv_sec == 0 && left.it_value.tv_nsec == 0;
}

void make_timer() {
  sigevent event{};
  event.sigev_notify = SIGEV_SIGNAL;
  event.sigev_signo = SIGTERM;
  if (::timer_create(CLOCK_MONOTONIC, &event, &timer) == 0) timer_in = ::getpid();
}

void on_signal(int number) {
  const int interrupted_errno = errno;
  if (catching_in != ::getpid() || overdue()) die();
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
  if (timer_in != ::getpid()) make_timer();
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

void limit(int seconds) {
  if (timer_in != ::getpid()) return;
  limited_in = 0;
  itimerspec when{};
  when.it_value.tv_sec = seconds;
  if (::timer_settime(timer, 0, &when, nullptr) == 0 && seconds > 0) limited_in = ::getpid();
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
