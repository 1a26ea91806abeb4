#pragma once

#include <boost/intrusive/list.hpp>
#include <chrono>
#include <functional>

#include "base/asio.hpp"
#include "web/timeouts.hpp"

namespace fanhub::web {

/// A client's connection. Its own pending operations keep it alive.
class Peer : public boost::intrusive::list_base_hook<
                 boost::intrusive::link_mode<boost::intrusive::auto_unlink>> {
 public:
  virtual ~Peer() = default;

  /// Checks its deadlines. None of these may destroy a peer before it returns.
  virtual void tick(Clock::time_point now) = 0;
  /// Starts an orderly end.
  virtual void shut_down() = 0;
  /// Says goodbye now, whatever is still unsent.
  virtual void hurry() {}
  /// Ends now.
  virtual void abort() = 0;
};

/// The connections of one server. One timer serves them all.
class Peers {
 public:
  Peers(const Executor& executor, Timeouts timeouts) : timer_(executor), timeouts_(timeouts) {}

  void add(Peer& peer);
  /// Shuts each peer down, hurries it after half a second, and aborts it after one. `on_closed` is
  /// called when none is left; only after that may this be destroyed while its executor runs.
  void close(std::function<void()> on_closed);

  [[nodiscard]] const Timeouts& timeouts() const { return timeouts_; }
  [[nodiscard]] bool closing() const { return closing_; }

 private:
  void sweep();
  void await_end(Clock::time_point deadline, std::function<void()> on_closed);

  boost::intrusive::list<Peer, boost::intrusive::constant_time_size<false>> peers_;
  Timer timer_;
  Timeouts timeouts_;
  bool sweeping_ = false;
  bool closing_ = false;
};

}  // namespace fanhub::web
