#pragma once

#include <array>
#include <boost/intrusive/list.hpp>
#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <utility>

#include "net/error_boundary.hpp"
#include "net/timeouts.hpp"
#include "os/asio.hpp"
#include "sync/log.hpp"

namespace fanhub {

/// A client's connection. Its own pending operations keep it alive.
class Peer : public virtual ErrorBoundary,
             public boost::intrusive::list_base_hook<
                 boost::intrusive::link_mode<boost::intrusive::auto_unlink>> {
 public:
  void fail(const std::exception& error) override;

  /// Checks its deadlines. None of these may destroy a peer before it returns.
  virtual void tick(Clock::time_point now) = 0;
  /// Starts an orderly end.
  virtual void shut_down() = 0;
  /// Sends its last message now, whatever is still unsent.
  virtual void hurry() {}
  /// Ends now.
  virtual void abort() = 0;

 private:
  friend class Peers;
  std::shared_ptr<void> ticket_;
  Log* log_ = nullptr;
};

/// The connections of one server. One timer serves them all.
class Peers {
 public:
  Peers(const Executor& executor, Timeouts timeouts, Log& log)
      : timer_(executor), timeouts_(timeouts), log_(log) {}

  /// A request is a peer while it is being answered, and a client is one that gets records. A
  /// reservation stands for a WebSocket that an app has still to accept.
  enum class Kind : std::uint8_t { request, client, reservation };
  void add(Peer& peer, Kind kind);
  /// Counts as one of its kind while it is held, even if it outlives this.
  [[nodiscard]] const std::shared_ptr<void>& ticket(Kind kind) const {
    return tickets_.at(std::to_underlying(kind));
  }
  [[nodiscard]] std::size_t count(Kind kind) const;
  /// Shuts each peer down, hurries it after half a second, and aborts it after one. `on_closed` is
  /// called when none is left; only after that may this be destroyed while its executor runs.
  void close(std::function<void()> on_closed);

  [[nodiscard]] const Timeouts& timeouts() const { return timeouts_; }
  [[nodiscard]] bool closing() const { return closing_; }

 private:
  void sweep();
  void await_end(Clock::time_point deadline, std::function<void()> on_closed);

  boost::intrusive::list<Peer, boost::intrusive::constant_time_size<false>> peers_;
  std::array<std::shared_ptr<void>, 3> tickets_{std::make_shared<char>(), std::make_shared<char>(),
                                                std::make_shared<char>()};
  Timer timer_;
  Timeouts timeouts_;
  Log& log_;
  bool sweeping_ = false;
  bool closing_ = false;
};

}  // namespace fanhub
