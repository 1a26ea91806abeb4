#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "bus/flags.hpp"
#include "bus/listeners.hpp"
#include "bus/publishes.hpp"
#include "bus/zookeeper_session.hpp"
#include "os/asio.hpp"

namespace fanhub::bus {

/// Wires the state machines to ZooKeeper, Redis and the clock. Bus documents the calls.
///
/// One lock guards the state, so callers and the client's callbacks act at once, without a hop to
/// another thread. The thread in `run` has the timer and Redis. A second makes and
/// destroys sessions, which may block.
class BusCore final : Backend, ZooKeeperSession::Observer {
 public:
  BusCore(Settings settings, const std::optional<redis::Address>& redis, std::shared_ptr<Log> log);

  /// Returns once the bus has closed.
  void run();

  FuturePtr open();
  void listen(const PendingReply& pending);
  void cancel(const PendingReply& pending);
  void publish(Publish publish);
  Stats stats();
  FuturePtr close();

 private:
  enum class Phase : std::uint8_t { open, closing, closed };
  using SessionPtr = std::shared_ptr<ZooKeeperSession>;
  /// What holds descriptors, which are released as soon as the bus has closed.
  struct Loops;

  [[nodiscard]] bool connected() const override { return connected_; }
  void send(Call call, const std::string& id, std::string_view data) override;
  bool raise_flag(const PendingReply& pending, bool replace) override;
  void lower_flag(const std::string& id, bool remove) override;

  void on_state(const ZooKeeperSession& session, ZooKeeperSession::State state) override;
  void on_result(const ZooKeeperSession& session, const std::string& id,
                 const Result& result) override;
  void on_change(const ZooKeeperSession& session, const std::string& id) override;

  /// Runs `step` under the lock, and then whatever it has made due.
  template <class Step>
  void locked(Step step);
  void on_time();
  void make_session();

  // With the lock held.
  void require_open() const;
  void run_due();
  void sweep();
  void check(bool sent);
  void on_connected();
  void on_expired();
  void give_up();
  void finish();
  void replace_session();
  void dispose(SessionPtr& session);
  void end_all(const Error& armed, const Error& unarmed);
  [[nodiscard]] Error unreachable() const;

  const Settings settings_;
  const std::shared_ptr<Log> log_;
  const FuturePtr stopped_ = make_fork_safe<Future>();
  std::mutex mutex_;
  std::shared_ptr<Loops> loops_;
  Listeners listeners_{settings_, *this};
  Publishes publishes_{settings_, *this};
  std::vector<FuturePtr> openings_;
  Phase phase_ = Phase::open;

  SessionPtr session_;
  /// A session that was given up, but that a restarted ZooKeeper would keep, with its nodes, for
  /// another timeout. It is closed as soon as it reconnects.
  SessionPtr abandoned_;
  bool making_session_ = false;
  Time next_session_at_;
  /// Why the last session could not be made.
  std::string problem_;
  bool connected_ = false;
  bool rooted_ = false;
  /// Of the present session, or 0 until it has connected.
  std::int64_t session_id_ = 0;
  Seconds session_timeout_;
  std::int64_t sessions_ = 0;
  std::int64_t outages_ = 0;

  // When things are due. The one timer is set to the earliest of these and the listeners'.
  Time give_up_at_ = Time::max();
  Time remake_at_ = Time::max();
  Time forget_at_ = Time::max();
  Time finish_at_ = Time::max();
  Time sweep_at_ = Time::max();
  Time wake_at_ = Time::max();
  Time last_sweep_;
  Time last_wake_;
};

}  // namespace fanhub::bus
