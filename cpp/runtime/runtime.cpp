#include "runtime/runtime.hpp"

#include <pthread.h>

#include <atomic>
#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/post.hpp>
#include <mutex>
#include <utility>

#include "os/thread.hpp"
#include "runtime/engine.hpp"

namespace fanhub {

/// What callers and the thread both hold. The thread releases `loop`, and so every descriptor.
struct Runtime::Shared {
  struct Loop {
    explicit Loop(Shared& shared)
        : engine(io, shared.settings, shared.hub, shared.origin_policy, *shared.log) {}

    asio::io_context io{1};
    Engine engine;
  };

  Shared(Settings given, std::shared_ptr<Log> given_log)
      : settings(std::move(given)),
        log(std::move(given_log)),
        origin_policy(settings.origins, settings.hosts, *log),
        hub(settings.hub, *log, [this] { loop->engine.on_demand(); }),
        loop(std::make_unique<Loop>(*this)) {}

  /// Has the thread call `task(engine)`. Once the thread has ended, the task is dropped.
  template <class Task>
  void post(Task task) {
    fork_guard.require_same_process();
    const std::scoped_lock lock(mutex);
    if (!loop) return;
    asio::post(loop->io,
               [&engine = loop->engine, task = std::move(task)]() mutable { task(engine); });
  }

  /// For `task(engine, promise)`, which answers now or later, or throws an Error.
  template <class Task>
  FuturePtr begin(Task task) {
    fork_guard.require_same_process();
    FuturePtr answer = make_fork_safe<Future>();
    post([task = std::move(task), promise = promise_of(answer, failure)](Engine& engine) mutable {
      try {
        task(engine, promise);
      } catch (const Error& error) {
        promise->fail(error);
      }
    });
    return answer;
  }

  /// For `task(engine)`, which returns the answer.
  template <class Task>
  FuturePtr ask(Task task) {
    return begin([task = std::move(task)](Engine& engine, const Promise& promise) mutable {
      if constexpr (std::is_void_v<decltype(task(engine))>) {
        task(engine);
        promise->succeed();
      } else {
        promise->succeed(task(engine));
      }
    });
  }

  void run() {
    pthread_setname_np(pthread_self(), "fanhub-io");
    try {
      const auto options = asio::make_work_guard(loop->io);
      loop->io.run();
    } catch (const std::exception& error) {
      // Its state may be inconsistent now, and carrying on could lose records unnoticed.
      const std::string why = std::string("the hub has failed and is closed: ") + error.what();
      failure->fail(Error(Fault::closed, why));
      failed = true;
      log->write(Level::error, "fatal", [&]() -> const std::string& { return why; });
      hub.close();
    }
    std::unique_lock lock(mutex);
    std::unique_ptr<Loop> ended = std::move(loop);
    lock.unlock();
    ended.reset();
    inbox->take();
    inbox->delivered();
    stopped->succeed();
  }

  ForkGuard fork_guard;
  const Settings settings;
  const std::shared_ptr<Log> log;
  const OriginPolicy origin_policy;
  Hub hub;
  const std::shared_ptr<Inbox> inbox = make_fork_safe<Inbox>();
  const FuturePtr stopped = make_fork_safe<Future>();
  /// It fails if an exception ends the thread, and then `failed` is set.
  const FuturePtr failure = make_fork_safe<Future>();
  std::atomic<bool> failed = false;
  std::mutex mutex;
  std::unique_ptr<Loop> loop;
  std::once_flag closing;
};

Runtime::Runtime(Settings settings, std::shared_ptr<Log> log)
    : shared_(make_fork_safe<Shared>(std::move(settings), std::move(log))) {
  run_without_signals([shared = shared_] { shared->run(); });
}

Runtime::~Runtime() {
  if (shared_->fork_guard.same_process()) close();
}

FuturePtr Runtime::open() {
  return shared_->begin([](Engine& engine, const Promise& promise) { engine.open(promise); });
}

FuturePtr Runtime::start() {
  return shared_->ask([](Engine& engine) { engine.start(); });
}

FuturePtr Runtime::seal() {
  return shared_->ask([](Engine& engine) { engine.seal(); });
}

void Runtime::close() {
  shared_->fork_guard.require_same_process();
  std::call_once(shared_->closing,
                 [this] { shared_->post([](Engine& engine) { engine.close(); }); });
}

FuturePtr Runtime::stopped() const { return shared_->stopped; }

void Runtime::throw_if_failed() const {
  if (shared_->failed) std::ignore = shared_->failure->result();
}

FuturePtr Runtime::subscribe(const std::shared_ptr<Mailbox>& mailbox, SubscriptionSpec spec) {
  mailbox->on_room([shared = std::weak_ptr(shared_), weak = std::weak_ptr(mailbox)] {
    if (const auto alive = shared.lock()) {
      alive->post([sink = weak.lock()](Engine& engine) { engine.hub().resume(*sink); });
    }
  });
  return shared_->ask([mailbox, spec = std::move(spec)](Engine& engine) mutable {
    engine.subscribe(mailbox, std::move(spec));
  });
}

FuturePtr Runtime::await_snapshot(const std::shared_ptr<Mailbox>& mailbox) {
  return shared_->begin([mailbox](Engine& engine, const Promise& promise) {
    engine.hub().after_snapshot(*mailbox, promise);
  });
}

FuturePtr Runtime::unsubscribe(const std::shared_ptr<Mailbox>& mailbox) {
  return shared_->ask([mailbox](Engine& engine) { engine.hub().unsubscribe(*mailbox); });
}

FuturePtr Runtime::unsubscribe(std::string name) {
  return shared_->ask(
      [name = std::move(name)](Engine& engine) { return engine.hub().unsubscribe(name); });
}

FuturePtr Runtime::position(const std::shared_ptr<Mailbox>& mailbox) {
  const auto& streams = shared_->settings.hub.streams;
  if (const auto known = mailbox->known_position(streams.size())) {
    FuturePtr answer = make_fork_safe<Future>();
    answer->succeed(position_text(*known, streams));
    return answer;
  }
  return shared_->ask([mailbox, &streams](Engine& engine) {
    return position_text(mailbox->position(engine.hub().position(*mailbox), false), streams);
  });
}

std::size_t Runtime::count_subscribers(std::string_view topic, std::string_view sender) const {
  shared_->fork_guard.require_same_process();
  throw_if_failed();
  return shared_->hub.count_subscribers(topic, sender);
}

FuturePtr Runtime::publish(redis::Commands commands) {
  return shared_->begin(
      [commands = std::move(commands)](Engine& engine, const Promise& promise) mutable {
        engine.publish(std::move(commands), promise);
      });
}

void Runtime::dispatch(const LocalBatch& local_batch) {
  throw_if_failed();
  if (!shared_->inbox->add(local_batch)) return;
  shared_->post([&inbox = *shared_->inbox](Engine& engine) {
    for (const LocalBatch& gathered : inbox.take()) engine.hub().dispatch(gathered);
    inbox.delivered();
  });
}

std::shared_ptr<Inbox> Runtime::inbox() const { return shared_->inbox; }

FuturePtr Runtime::sync() {
  return shared_->ask([](Engine& /*engine*/) {});
}

FuturePtr Runtime::listen(std::int64_t id, Descriptor socket, ServerConfig config) {
  return shared_->ask(
      [id, socket = std::move(socket), config = std::move(config)](Engine& engine) mutable {
        engine.listen(id, std::move(socket), std::move(config));
      });
}

void Runtime::admit(std::int64_t id, std::int64_t auth_request, std::optional<Grant> grant) {
  shared_->post([id, auth_request, grant = std::move(grant)](Engine& engine) {
    engine.admit(id, auth_request, grant);
  });
}

FuturePtr Runtime::close_server(std::int64_t id) {
  return shared_->begin(
      [id](Engine& engine, const Promise& promise) { engine.close_server(id, promise); });
}

FuturePtr Runtime::adopt(std::int64_t server, Descriptor socket, Upgrade upgrade) {
  return shared_->ask(
      [server, socket = std::move(socket), upgrade = std::move(upgrade)](Engine& engine) mutable {
        engine.adopt(server, std::move(socket), std::move(upgrade));
      });
}

FuturePtr Runtime::control(const std::shared_ptr<AppChannel>& app_channel,
                           std::function<void(AppControls&, const Promise&)> action) {
  return shared_->begin(
      [app_channel, action = std::move(action)](Engine& /*engine*/, const Promise& promise) {
        if (AppControls* const socket = app_channel->controls) {
          socket->contain([&] { action(*socket, promise); });
        }
      });
}

FuturePtr Runtime::open_relay(std::int64_t id, ClientPolicy policy) {
  return shared_->ask([id, policy = std::move(policy)](Engine& engine) mutable {
    engine.open_relay(id, std::move(policy));
  });
}

FuturePtr Runtime::tell_relay(std::int64_t id, Message message) {
  return shared_->ask(
      [id, message = std::move(message)](Engine& engine) { engine.relay(id).receive(message); });
}

FuturePtr Runtime::pull_relay(std::int64_t id) {
  return shared_->begin(
      [id](Engine& engine, const Promise& promise) { engine.relay(id).pull(promise); });
}

void Runtime::close_relay(std::int64_t id) {
  shared_->post([id](Engine& engine) { engine.close_relay(id); });
}

std::optional<std::string> Runtime::check_origin(std::string_view origin,
                                                 std::string_view host) const {
  return shared_->origin_policy.check_origin(origin, host);
}

FuturePtr Runtime::start_consumer(std::int64_t id, ConsumerOptions options) {
  const auto wake = [id, shared = std::weak_ptr(shared_)] {
    if (const auto alive = shared.lock()) {
      alive->post([id](Engine& engine) {
        for (GroupConsumer& member : engine.consumers().consumers(id)) member.advance();
      });
    }
  };
  return shared_->begin(
      [id, wake, options = std::move(options)](Engine& engine, const Promise& promise) {
        engine.start_consumer(id, options, wake, promise);
      });
}

FuturePtr Runtime::stop_reading(std::int64_t id) {
  return shared_->ask([id](Engine& engine) {
    for (GroupConsumer& member : engine.consumers().consumers(id)) member.stop_reading();
  });
}

FuturePtr Runtime::stop_consumer(std::int64_t id) {
  return shared_->begin([id](Engine& engine, const Promise& promise) {
    engine.consumers().stop_consumer(id, promise);
  });
}

FuturePtr Runtime::consumer_stats(std::int64_t id) {
  return shared_->ask([id](Engine& engine) { return engine.consumers().stats(id); });
}

FuturePtr Runtime::with_consumers(std::function<void(Consumers&, const Promise&)> action) {
  return shared_->begin([action = std::move(action)](Engine& engine, const Promise& promise) {
    action(engine.consumers(), promise);
  });
}

FuturePtr Runtime::with_bookmark(std::function<void(Bookmark&, const Promise&)> action) {
  return shared_->begin([action = std::move(action)](Engine& engine, const Promise& promise) {
    if (Bookmark* const bookmark = engine.bookmark()) {
      action(*bookmark, promise);
    } else {
      promise->succeed();
    }
  });
}

FuturePtr Runtime::stats() {
  return shared_->ask([](Engine& engine) { return engine.stats(); });
}

const Settings& Runtime::settings() const { return shared_->settings; }

}  // namespace fanhub
