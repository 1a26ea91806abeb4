#include "runtime/runtime.hpp"

#include <pthread.h>

#include <atomic>
#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/post.hpp>
#include <mutex>
#include <utility>

#include "base/thread.hpp"
#include "runtime/engine.hpp"

namespace fanhub {

/// What callers and the thread both hold. The thread releases `loop`, and so every descriptor.
struct Runtime::Shared {
  struct Loop {
    explicit Loop(Shared& shared)
        : engine(io, shared.settings, shared.hub, shared.guard, *shared.log) {}

    asio::io_context io{1};
    Engine engine;
  };

  Shared(Settings given, std::shared_ptr<Log> given_log)
      : settings(std::move(given)),
        log(std::move(given_log)),
        guard(settings.origins, settings.hosts, *log),
        hub(settings.hub, *log, [this] { loop->engine.wake_catch_up(); }),
        loop(std::make_unique<Loop>(*this)) {}

  /// Has the thread call `task(engine)`. Once the thread has ended, the task is dropped.
  template <class Task>
  void post(Task task) {
    birthplace.require_here();
    const std::scoped_lock lock(mutex);
    if (!loop) return;
    asio::post(loop->io,
               [&engine = loop->engine, task = std::move(task)]() mutable { task(engine); });
  }

  /// For `task(engine, promise)`, which answers now or later, or throws an Error.
  template <class Task>
  Answer begin(Task task) {
    birthplace.require_here();
    Answer answer = make_fork_safe<Outcome>();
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
  Answer ask(Task task) {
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
      const auto work = asio::make_work_guard(loop->io);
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

  Birthplace birthplace;
  const Settings settings;
  const std::shared_ptr<Log> log;
  const web::Guard guard;
  Hub hub;
  const std::shared_ptr<Inbox> inbox = make_fork_safe<Inbox>();
  const Answer stopped = make_fork_safe<Outcome>();
  /// It fails if an exception ends the thread, and then `failed` is set.
  const Answer failure = make_fork_safe<Outcome>();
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
  if (shared_->birthplace.here()) close();
}

Runtime::Answer Runtime::open() {
  return shared_->begin([](Engine& engine, const Promise& promise) { engine.open(promise); });
}

Runtime::Answer Runtime::start() {
  return shared_->ask([](Engine& engine) { engine.start(); });
}

Runtime::Answer Runtime::seal() {
  return shared_->ask([](Engine& engine) { engine.seal(); });
}

void Runtime::close() {
  shared_->birthplace.require_here();
  std::call_once(shared_->closing,
                 [this] { shared_->post([](Engine& engine) { engine.close(); }); });
}

Runtime::Answer Runtime::stopped() const { return shared_->stopped; }

void Runtime::throw_if_failed() const {
  if (shared_->failed) std::ignore = shared_->failure->result();
}

Runtime::Answer Runtime::subscribe(const std::shared_ptr<Mailbox>& mailbox,
                                   Subscription subscription) {
  mailbox->on_room([shared = std::weak_ptr(shared_), weak = std::weak_ptr(mailbox)] {
    if (const auto alive = shared.lock()) {
      alive->post([sink = weak.lock()](Engine& engine) { engine.hub().resume(*sink); });
    }
  });
  return shared_->ask([mailbox, subscription = std::move(subscription)](Engine& engine) mutable {
    engine.subscribe(mailbox, std::move(subscription));
  });
}

Runtime::Answer Runtime::await_warm() {
  return shared_->begin([](Engine& engine, const Promise& promise) { engine.await_warm(promise); });
}

Runtime::Answer Runtime::unsubscribe(const std::shared_ptr<Mailbox>& mailbox) {
  return shared_->ask([mailbox](Engine& engine) { engine.hub().unsubscribe(*mailbox); });
}

Runtime::Answer Runtime::unsubscribe(std::string name) {
  return shared_->ask(
      [name = std::move(name)](Engine& engine) { return engine.hub().unsubscribe(name); });
}

Runtime::Answer Runtime::position(const std::shared_ptr<Mailbox>& mailbox) {
  const auto& streams = shared_->settings.hub.streams;
  if (const auto known = mailbox->known_position(streams.size())) {
    Answer answer = make_fork_safe<Outcome>();
    answer->succeed(position_text(*known, streams));
    return answer;
  }
  return shared_->ask([mailbox, &streams](Engine& engine) {
    return position_text(mailbox->position(engine.hub().position(*mailbox), false), streams);
  });
}

std::size_t Runtime::reach(std::string_view topic, std::string_view sender) const {
  shared_->birthplace.require_here();
  throw_if_failed();
  return shared_->hub.reach(topic, sender);
}

Runtime::Answer Runtime::publish(redis::Commands commands) {
  return shared_->begin(
      [commands = std::move(commands)](Engine& engine, const Promise& promise) mutable {
        engine.publish(std::move(commands), promise);
      });
}

void Runtime::dispatch(const Parcel& parcel) {
  throw_if_failed();
  if (!shared_->inbox->add(parcel)) return;
  shared_->post([&inbox = *shared_->inbox](Engine& engine) {
    for (const Parcel& gathered : inbox.take()) engine.hub().dispatch(gathered);
    inbox.delivered();
  });
}

std::shared_ptr<Inbox> Runtime::inbox() const { return shared_->inbox; }

Runtime::Answer Runtime::sync() {
  return shared_->ask([](Engine& /*engine*/) {});
}

Runtime::Answer Runtime::listen(std::int64_t id, Descriptor socket, web::Site site) {
  return shared_->ask(
      [id, socket = std::move(socket), site = std::move(site)](Engine& engine) mutable {
        engine.listen(id, std::move(socket), std::move(site));
      });
}

void Runtime::admit(std::int64_t id, std::int64_t petition, std::optional<web::Grant> grant) {
  shared_->post([id, petition, grant = std::move(grant)](Engine& engine) {
    engine.admit(id, petition, grant);
  });
}

Runtime::Answer Runtime::close_server(std::int64_t id) {
  return shared_->begin(
      [id](Engine& engine, const Promise& promise) { engine.close_server(id, promise); });
}

Runtime::Answer Runtime::adopt(std::int64_t server, Descriptor socket, web::Upgrade upgrade) {
  return shared_->ask(
      [server, socket = std::move(socket), upgrade = std::move(upgrade)](Engine& engine) mutable {
        engine.adopt(server, std::move(socket), std::move(upgrade));
      });
}

Runtime::Answer Runtime::control(const std::shared_ptr<web::Conversation>& conversation,
                                 std::function<void(web::Controls&, const Promise&)> action) {
  return shared_->begin(
      [conversation, action = std::move(action)](Engine& /*engine*/, const Promise& promise) {
        if (web::Controls* const socket = conversation->controls) {
          socket->contain([&] { action(*socket, promise); });
        }
      });
}

Runtime::Answer Runtime::open_relay(std::int64_t id, web::Terms terms) {
  return shared_->ask([id, terms = std::move(terms)](Engine& engine) mutable {
    engine.open_relay(id, std::move(terms));
  });
}

Runtime::Answer Runtime::tell_relay(std::int64_t id, web::Message message) {
  return shared_->ask(
      [id, message = std::move(message)](Engine& engine) { engine.relay(id).hear(message); });
}

Runtime::Answer Runtime::pull_relay(std::int64_t id) {
  return shared_->begin(
      [id](Engine& engine, const Promise& promise) { engine.relay(id).pull(promise); });
}

void Runtime::close_relay(std::int64_t id) {
  shared_->post([id](Engine& engine) { engine.close_relay(id); });
}

std::optional<std::string> Runtime::check_origin(std::string_view origin,
                                                 std::string_view host) const {
  return shared_->guard.check_origin(origin, host);
}

Runtime::Answer Runtime::hire(std::int64_t id, Work work) {
  const auto summon = [id, shared = std::weak_ptr(shared_)] {
    if (const auto alive = shared.lock()) {
      alive->post([id](Engine& engine) {
        for (Member& member : engine.crew().members(id)) member.attend();
      });
    }
  };
  return shared_->begin(
      [id, summon, work = std::move(work)](Engine& engine, const Promise& promise) {
        engine.hire(id, work, summon, promise);
      });
}

Runtime::Answer Runtime::stop_reading(std::int64_t id) {
  return shared_->ask([id](Engine& engine) {
    for (Member& member : engine.crew().members(id)) member.stop_reading();
  });
}

Runtime::Answer Runtime::dismiss(std::int64_t id) {
  return shared_->begin(
      [id](Engine& engine, const Promise& promise) { engine.crew().dismiss(id, promise); });
}

Runtime::Answer Runtime::work_stats(std::int64_t id) {
  return shared_->ask([id](Engine& engine) { return engine.crew().stats(id); });
}

Runtime::Answer Runtime::with_crew(std::function<void(Crew&, const Promise&)> action) {
  return shared_->begin([action = std::move(action)](Engine& engine, const Promise& promise) {
    action(engine.crew(), promise);
  });
}

Runtime::Answer Runtime::with_bookmark(std::function<void(Bookmark&, const Promise&)> action) {
  return shared_->begin([action = std::move(action)](Engine& engine, const Promise& promise) {
    if (Bookmark* const bookmark = engine.bookmark()) {
      action(*bookmark, promise);
    } else {
      promise->succeed();
    }
  });
}

Runtime::Answer Runtime::stats() {
  return shared_->ask([](Engine& engine) { return engine.stats(); });
}

const Settings& Runtime::settings() const { return shared_->settings; }

}  // namespace fanhub
