#include "runtime/runtime.hpp"

#include <boost/asio/executor_work_guard.hpp>

#include "os/mapping.hpp"
#include "os/thread.hpp"

namespace fanhub {

std::shared_ptr<Runtime> Runtime::launch(Settings settings, std::shared_ptr<Log> log) {
  const auto runtime = make_fork_safe<Runtime>(std::move(settings), std::move(log));
  runtime->self_ = runtime;
  start_thread("fanhub-io", [runtime] { runtime->run(); });
  return {runtime.get(), [runtime](Runtime* /*same*/) {
            if (runtime->fork_guard_.same_process()) runtime->close();
          }};
}

Runtime::Runtime(Settings settings, std::shared_ptr<Log> log)
    : settings_(std::move(settings)),
      log_(std::move(log)),
      origin_policy_(settings_.origins, settings_.hosts, *log_),
      hub_(settings_.hub, *log_, [this] { loop_->engine.on_demand(); }),
      loop_(std::make_unique<Loop>(*this)) {}

void Runtime::run() {
  try {
    // This is released on the way to the handler, so that Python has room to report a lack of
    // memory.
    const auto reserve = map_memory(std::size_t{16} << 20, Sharing::none);
    const auto work = asio::make_work_guard(loop_->io);
    loop_->io.run();
  } catch (const std::exception& error) {
    // Its state may be inconsistent now, and carrying on could lose records unnoticed.
    const std::string why = std::string("the hub has failed and is closed: ") + error.what();
    failure_->fail(Error(Fault::closed, why));
    failed_ = true;
    log_->write(Level::error, "fatal", [&]() -> const std::string& { return why; });
    hub_.close();
  }
  std::unique_lock lock(mutex_);
  std::unique_ptr<Loop> ended = std::move(loop_);
  lock.unlock();
  ended.reset();
  inbox_->take();
  inbox_->delivered();
  stopped_->succeed();
}

void Runtime::close() {
  fork_guard_.require_same_process();
  std::call_once(closing_, [this] { post([](Engine& engine) { engine.close(); }); });
}

void Runtime::throw_if_failed() const {
  if (failed_) std::ignore = failure_->result();
}

FuturePtr Runtime::subscribe(const std::shared_ptr<Mailbox>& mailbox, SubscriptionSpec spec) {
  mailbox->on_room([runtime = self_, weak = std::weak_ptr(mailbox)] {
    if (const auto alive = runtime.lock()) {
      alive->post([sink = weak.lock()](Engine& engine) { engine.hub().resume(*sink); });
    }
  });
  mailbox->on_release([runtime = self_, weak = std::weak_ptr(mailbox)](Clock::time_point next) {
    if (const auto alive = runtime.lock())
      alive->post([weak, next](Engine& engine) { engine.wake_at(weak, next); });
  });
  return ask([mailbox, spec = std::move(spec)](Engine& engine) mutable {
    engine.subscribe(mailbox, std::move(spec));
  });
}

FuturePtr Runtime::position(const std::shared_ptr<Mailbox>& mailbox) {
  const StreamKeys& streams = settings_.hub.streams;
  const std::size_t named = streams.may_be_many() ? Backlog::any_number : streams.listed.size();
  if (named != Backlog::any_number || mailbox->ended()) {
    if (const auto known = mailbox->known_position(named)) {
      FuturePtr answer = make_fork_safe<Future>();
      answer->succeed(position_text(*known));
      return answer;
    }
  }
  return ask([mailbox, named](Engine& engine) {
    return position_text(mailbox->position(engine.hub().position(*mailbox), false, named));
  });
}

std::optional<std::string> Runtime::stream_key(StreamTag stream) const {
  fork_guard_.require_same_process();
  return hub_.streams().key_of(stream);
}

std::size_t Runtime::count_subscribers(std::string_view topic, std::string_view sender) const {
  fork_guard_.require_same_process();
  throw_if_failed();
  return hub_.count_subscribers(topic, sender);
}

void Runtime::dispatch(const LocalBatch& local_batch) {
  throw_if_failed();
  if (!inbox_->add(local_batch)) return;
  post([&inbox = *inbox_](Engine& engine) {
    for (const LocalBatch& gathered : inbox.take()) engine.hub().dispatch(gathered);
    inbox.delivered();
  });
}

}  // namespace fanhub
