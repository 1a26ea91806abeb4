#include "bus/bus_core.hpp"

#include <algorithm>
#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/post.hpp>
#include <thread>
#include <utility>

namespace fanhub::bus {
namespace {

constexpr Seconds close_timeout(2);
constexpr Seconds remake_delay(0.5);
// Each transaction costs ZooKeeper a write to its disk, so deletions share them. Nobody waits for
// an answered request's node to go, and timeouts that are this close together may as well be one.
constexpr std::chrono::milliseconds sweep_period(10);
constexpr std::chrono::milliseconds least_sleep(2);

Time from_now(Seconds delay) { return Clock::now() + std::chrono::ceil<Clock::duration>(delay); }

Error closed() { return {Fault::closed, "the bus is closed"}; }

}  // namespace

struct BusCore::Loops {
  // What is posted under the lock must run in that order. With a concurrency hint of 1, another
  // thread's posts could overtake those of the loop's own.
  asio::io_context io;
  asio::io_context sessions_io;
  Timer timer{io.get_executor()};
  std::unique_ptr<Flags> flags;
};

BusCore::BusCore(Settings settings, const std::optional<redis::Address>& redis,
                 std::shared_ptr<Log> log)
    : settings_(std::move(settings)),
      log_(std::move(log)),
      loops_(std::make_shared<Loops>()),
      session_timeout_(settings_.session_timeout) {
  if (redis) {
    loops_->flags = std::make_unique<Flags>(loops_->io.get_executor(), *redis, settings_, *log_);
  }
}

template <class Step>
void BusCore::locked(Step step) {
  const std::scoped_lock lock(mutex_);
  step();
  run_due();
}

void BusCore::run() {
  {
    std::jthread sessions_thread;
    const auto work = asio::make_work_guard(loops_->io);
    const auto sessions_work = asio::make_work_guard(loops_->sessions_io);
    try {
      sessions_thread = std::jthread([this] { loops_->sessions_io.run(); });
      locked([this] { replace_session(); });
      loops_->io.run();
    } catch (const std::exception& error) {
      log_->write(Level::error, "fatal", [&] {
        return std::string("the bus has failed and is closing: ") + error.what();
      });
      locked([this] { finish(); });
    }
  }
  locked([this] { loops_.reset(); });
  stopped_->succeed();
}

FuturePtr BusCore::open() {
  FuturePtr answer = make_fork_safe<Future>();
  locked([&] {
    require_open();
    openings_.push_back(answer);
  });
  return answer;
}

void BusCore::listen(const PendingReply& pending) {
  locked([&] {
    require_open();
    listeners_.add(pending);
  });
}

void BusCore::cancel(const PendingReply& pending) {
  locked([&] { listeners_.cancel(pending); });
}

void BusCore::publish(Publish publish) {
  locked([&] {
    require_open();
    if (!settings_.trust_flag || !loops_->flags) {
      publishes_.add(std::move(publish));
      return;
    }
    asio::post(loops_->io, [this, publish = std::make_shared<Publish>(std::move(publish))] {
      loops_->flags->check(publish->id, [this, publish](bool missing) {
        locked([&] {
          if (missing) {
            publishes_.reject(*publish);
          } else if (phase_ == Phase::closed) {
            publish->answer->fail(closed());
          } else {
            publishes_.add(std::move(*publish));
          }
        });
      });
    });
  });
}

Stats BusCore::stats() {
  const std::scoped_lock lock(mutex_);
  require_open();
  Stats stats{{"connected", connected_},
              {"session_id", session_id_},
              {"sessions", sessions_},
              {"outages", outages_},
              {"flagging", loops_->flags && loops_->flags->healthy()}};
  listeners_.report(stats);
  publishes_.report(stats);
  return stats;
}

FuturePtr BusCore::close() {
  locked([this] {
    if (phase_ != Phase::open) return;
    phase_ = Phase::closing;
    finish_at_ = from_now(close_timeout);
    listeners_.close();
  });
  return stopped_;
}

void BusCore::send(Call call, const std::string& id, std::string_view data) {
  if (call == Call::withdraw) {
    session_->gather(call, id);
  } else if (call == Call::clear) {
    session_->gather(call, id);
    sweep_at_ = last_sweep_ + sweep_period;
  } else {
    check(session_->send(call, id, data));
  }
}

void BusCore::sweep() {
  if (!session_) return;
  check(session_->flush(Call::withdraw));
  if (sweep_at_ == Time::max() || sweep_at_ > Clock::now()) return;
  check(session_->flush(Call::clear));
  last_sweep_ = Clock::now();
  sweep_at_ = Time::max();
}

void BusCore::check(bool sent) {
  if (sent) return;
  // The session's end is normally announced anyway, but this call must not be left hanging.
  asio::post(loops_->io, [this, number = sessions_] {
    locked([&] {
      if (sessions_ == number && session_id_ != 0) on_expired();
    });
  });
}

bool BusCore::raise_flag(const PendingReply& pending, bool replace) {
  if (!loops_->flags) return false;
  asio::post(loops_->io, [this, pending, replace] {
    loops_->flags->raise(pending.id, 2 * pending.timeout, replace, [this, pending](bool no) {
      locked([&] { listeners_.on_flag(pending, no); });
    });
  });
  return true;
}

void BusCore::lower_flag(const std::string& id, bool remove) {
  if (!loops_->flags) return;
  asio::post(loops_->io, [this, id, remove] { loops_->flags->lower(id, remove); });
}

void BusCore::on_state(const ZooKeeperSession& session, ZooKeeperSession::State state) {
  locked([&] {
    if (&session == abandoned_.get() && state != ZooKeeperSession::State::cut_off)
      dispose(abandoned_);
    if (&session != session_.get()) return;
    if (state == ZooKeeperSession::State::connected) {
      on_connected();
    } else if (state == ZooKeeperSession::State::expired) {
      on_expired();
    } else if (std::exchange(connected_, false)) {
      ++outages_;
      give_up_at_ = from_now(session_timeout_);
      log_->write(Level::warning, "outage", [this] {
        return "lost the connection to ZooKeeper at " + settings_.name + "; reconnecting";
      });
    }
  });
}

void BusCore::on_result(const ZooKeeperSession& session, const std::string& id,
                        const Result& result) {
  locked([&] {
    if (&session != session_.get()) return;
    if (result.call == Call::make_root && result.status != Status::lost) rooted_ = true;
    if (result.call == Call::set) {
      publishes_.on_result(result);
    } else {
      listeners_.on_result(id, result);
    }
  });
}

void BusCore::on_change(const ZooKeeperSession& session, const std::string& id) {
  locked([&] {
    if (&session == session_.get()) listeners_.on_change(id);
  });
}

void BusCore::on_time() {
  locked([this] {
    const Time now = Clock::now();
    const auto due = [now](Time& time) {
      if (time > now) return false;
      time = Time::max();
      return true;
    };
    wake_at_ = Time::max();
    last_wake_ = now;
    listeners_.expire(now);
    if (due(finish_at_)) finish();
    if (due(give_up_at_)) give_up();
    if (due(remake_at_)) replace_session();
    if (due(forget_at_)) dispose(abandoned_);
  });
}

void BusCore::make_session() {
  SessionPtr session;
  std::string problem;
  try {
    session = std::make_shared<ZooKeeperSession>(
        settings_, static_cast<ZooKeeperSession::Observer&>(*this), *log_);
  } catch (const std::exception& error) {
    problem = error.what();
  }
  locked([&] {
    making_session_ = false;
    problem_ = problem;
    if (session) session->begin();
    if (phase_ == Phase::closed) return;
    session_ = std::move(session);
    if (session_) return;
    replace_session();
    // A name that is unknown from the start is most likely a mistake.
    if (sessions_ == 0) {
      for (const FuturePtr& opening : std::exchange(openings_, {})) opening->fail(unreachable());
    }
  });
}

void BusCore::require_open() const {
  if (phase_ != Phase::open) throw closed();
}

void BusCore::run_due() {
  if (phase_ == Phase::closing && listeners_.idle() && publishes_.idle()) finish();
  if (phase_ == Phase::closed) return;
  if (rooted_ && !openings_.empty()) {
    for (const FuturePtr& opening : std::exchange(openings_, {})) opening->succeed();
  }
  sweep();
  // The timer is only ever brought forward, so most requests never touch it.
  const Time next =
      std::max(last_wake_ + least_sleep,
               std::min({listeners_.next_deadline().value_or(Time::max()), give_up_at_, remake_at_,
                         forget_at_, finish_at_, sweep_at_}));
  if (next >= wake_at_) return;
  wake_at_ = next;
  asio::post(loops_->io, [this, next] {
    loops_->timer.expires_at(next);
    loops_->timer.async_wait([this](const ErrorCode& cancelled) {
      if (!cancelled) on_time();
    });
  });
}

void BusCore::on_connected() {
  connected_ = true;
  give_up_at_ = Time::max();
  session_timeout_ = session_->timeout();
  if (std::exchange(session_id_, session_->id()) == 0) ++sessions_;
  if (abandoned_) forget_at_ = from_now(session_timeout_);
  if (outages_ > 0) {
    log_->write(Level::info, "recovery",
                [this] { return "connected to ZooKeeper at " + settings_.name + " again"; });
  }
  if (!rooted_) send(Call::make_root, {}, {});
  listeners_.on_connected();
  publishes_.on_connected();
}

void BusCore::on_expired() {
  const std::string what = "the session with ZooKeeper at " + settings_.name + " expired";
  log_->write(Level::warning, "expiry", [&] { return what + "; starting another"; });
  give_up_at_ = Time::max();
  replace_session();
  listeners_.on_session_end(Error(Fault::bus, what + " before a reply came"), std::nullopt);
  publishes_.on_session_end(std::nullopt);
}

void BusCore::give_up() {
  if (session_id_ != 0) {
    dispose(abandoned_);
    abandoned_ = std::move(session_);
    forget_at_ = Time::max();
  }
  // A server that has lost its data turns the old session away for ever, and never says why.
  replace_session();
  end_all(Error(Fault::bus, "ZooKeeper at " + settings_.name +
                                " was out of reach for the whole session timeout, before a reply "
                                "came"),
          unreachable());
}

void BusCore::finish() {
  if (std::exchange(phase_, Phase::closed) == Phase::closed) return;
  connected_ = false;
  session_id_ = 0;
  give_up_at_ = Time::max();
  end_all(closed(), closed());
  dispose(session_);
  dispose(abandoned_);
  asio::post(loops_->io, [&loops = *loops_] {
    const auto stop = [&loops] { loops.io.stop(); };
    if (loops.flags) {
      loops.flags->flush(stop);
    } else {
      stop();
    }
  });
}

void BusCore::replace_session() {
  if (phase_ == Phase::closed) return;
  connected_ = false;
  session_id_ = 0;
  sweep_at_ = Time::max();
  if (give_up_at_ == Time::max()) give_up_at_ = from_now(session_timeout_);
  dispose(session_);
  if (making_session_) return;
  // Sessions that fail or end at once must not be made in a tight loop.
  const bool early = Clock::now() < next_session_at_;
  remake_at_ = early ? next_session_at_ : Time::max();
  if (early) return;
  making_session_ = true;
  next_session_at_ = from_now(remake_delay);
  asio::post(loops_->sessions_io, [this] { make_session(); });
}

void BusCore::dispose(SessionPtr& session) {
  if (session) asio::post(loops_->sessions_io, [last = std::move(session)] {});
}

void BusCore::end_all(const Error& armed, const Error& unarmed) {
  listeners_.on_session_end(armed, unarmed);
  publishes_.on_session_end(unarmed);
  for (const FuturePtr& opening : std::exchange(openings_, {})) opening->fail(unarmed);
}

Error BusCore::unreachable() const {
  return {Fault::connection,
          "cannot connect to ZooKeeper at " + settings_.name + ": " +
              (problem_.empty() ? "no server accepted a session in `session_timeout`" : problem_)};
}

}  // namespace fanhub::bus
