#include "bus/bus.hpp"

#include <utility>

#include "bus/bus_core.hpp"
#include "os/thread.hpp"

namespace fanhub::bus {

Bus::Bus(Settings settings, const std::optional<redis::Address>& redis, std::shared_ptr<Log> log)
    : core_(make_fork_safe<BusCore>(std::move(settings), redis, std::move(log))) {
  start_thread("fanhub-bus", [core = core_] { core->run(); });
}

// NOLINTNEXTLINE(bugprone-exception-escape): only bad_alloc, which the check allows unwrapped.
Bus::~Bus() {
  if (fork_guard_.same_process()) core_->close();
}

BusCore& Bus::core() {
  fork_guard_.require_same_process();
  return *core_;
}

FuturePtr Bus::open() { return core().open(); }

PendingReply Bus::listen(std::string id, Seconds timeout) {
  PendingReply pending{.id = std::move(id),
                       .deadline = Clock::now() + std::chrono::ceil<Clock::duration>(timeout),
                       .timeout = timeout,
                       .armed = make_fork_safe<Future>(),
                       .ending = make_fork_safe<Future>()};
  core().listen(pending);
  return pending;
}

void Bus::cancel(const PendingReply& pending) { core().cancel(pending); }

FuturePtr Bus::publish(std::string id, std::string reply) {
  FuturePtr answer = make_fork_safe<Future>();
  core().publish({.id = std::move(id), .reply = std::move(reply), .answer = answer});
  return answer;
}

Stats Bus::stats() { return core().stats(); }

FuturePtr Bus::close() { return core().close(); }

}  // namespace fanhub::bus
