#pragma once

#include <atomic>
#include <boost/asio/post.hpp>
#include <memory>
#include <mutex>
#include <string_view>

#include "hub/inbox.hpp"
#include "hub/mailbox.hpp"
#include "runtime/engine.hpp"

namespace fanhub {

/// A hub's I/O thread, and the one entrance to its Engine. Every call is thread-safe, returns
/// without waiting, and takes effect in the order of the calls. The thread keeps this alive until
/// `close` has ended it.
class Runtime {
 public:
  /// Starts the thread. It is closed, without waiting, when the last copy of the result has gone.
  static std::shared_ptr<Runtime> launch(Settings settings, std::shared_ptr<Log> log);
  /// Only for `launch`.
  Runtime(Settings settings, std::shared_ptr<Log> log);

  /// Has the thread call `task(engine)`. Once the thread has ended, the task is dropped.
  template <class Task>
  void post(Task task) {
    fork_guard_.require_same_process();
    const std::scoped_lock lock(mutex_);
    if (!loop_) return;
    asio::post(loop_->io,
               [&engine = loop_->engine, task = std::move(task)]() mutable { task(engine); });
  }

  /// For `task(engine, promise)`, which answers now or later, or throws an Error.
  template <class Task>
  FuturePtr begin(Task task) {
    fork_guard_.require_same_process();
    FuturePtr answer = make_fork_safe<Future>();
    post([task = std::move(task), promise = promise_of(answer, failure_)](Engine& engine) mutable {
      try {
        std::invoke(task, engine, promise);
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
      answer_with(promise, task, engine);
    });
  }

  void close();
  /// Answered when everything has been released and the thread is ending.
  [[nodiscard]] FuturePtr stopped() const { return stopped_; }
  /// Throws the cause if an exception has ended the thread. Every answer then fails with it too.
  void throw_if_failed() const;

  FuturePtr subscribe(const std::shared_ptr<Mailbox>& mailbox, SubscriptionSpec spec);
  /// The answer is a position's text.
  FuturePtr position(const std::shared_ptr<Mailbox>& mailbox);
  [[nodiscard]] std::optional<std::string> stream_key(StreamTag stream) const;
  [[nodiscard]] std::size_t count_subscribers(std::string_view topic,
                                              std::string_view sender) const;
  /// The caller should first wait for room in `inbox()`.
  void dispatch(const LocalBatch& local_batch);

  /// A reference that does not keep it open.
  [[nodiscard]] std::shared_ptr<Runtime> share() const { return self_.lock(); }
  [[nodiscard]] std::shared_ptr<Inbox> inbox() const { return inbox_; }
  [[nodiscard]] const Settings& settings() const { return settings_; }
  [[nodiscard]] const OriginPolicy& origin_policy() const { return origin_policy_; }

 private:
  /// What holds descriptors. The thread releases it as it ends.
  struct Loop {
    explicit Loop(Runtime& runtime)
        : engine(io, runtime.settings_, runtime.hub_, runtime.origin_policy_, *runtime.log_) {}

    asio::io_context io{1};
    Engine engine;
  };

  void run();

  std::weak_ptr<Runtime> self_;
  ForkGuard fork_guard_;
  const Settings settings_;
  const std::shared_ptr<Log> log_;
  const OriginPolicy origin_policy_;
  Hub hub_;
  const std::shared_ptr<Inbox> inbox_ = make_fork_safe<Inbox>();
  const FuturePtr stopped_ = make_fork_safe<Future>();
  /// It fails if an exception ends the thread, and then `failed_` is set.
  const FuturePtr failure_ = make_fork_safe<Future>();
  std::atomic<bool> failed_ = false;
  std::mutex mutex_;
  std::unique_ptr<Loop> loop_;
  std::once_flag closing_;
};

}  // namespace fanhub
