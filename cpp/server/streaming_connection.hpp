#pragma once

#include <memory>
#include <optional>

#include "net/peers.hpp"
#include "server/outbox.hpp"

namespace fanhub {

/// A connection that gets records through an outbox, and its deadlines.
class StreamingConnection : public Peer,
                            public Outbox::Owner,
                            public std::enable_shared_from_this<StreamingConnection> {
 public:
  void tick(Clock::time_point now) final;

 protected:
  StreamingConnection(ClientSocket socket, Hub& hub, Peers& peers, bool paced);

  /// Has `expire` called after that long, if it is given.
  void limit_life(std::optional<Seconds> lifetime);
  /// Ends the subscriptions.
  void stop();

  virtual void expire() = 0;
  /// When the peer was last known to be there.
  virtual Clock::time_point heard_at(Clock::time_point now) = 0;
  /// For an open connection, on each tick. `ping` says that one is due.
  virtual void keep_up(Clock::time_point now, bool ping) = 0;

  [[nodiscard]] Outbox& outbox() { return outbox_; }
  [[nodiscard]] ClientSubscriptions& subscriptions() { return outbox_.subscriptions(); }
  [[nodiscard]] const Timeouts& timeouts() const { return timeouts_; }

 private:
  std::shared_ptr<void> keep_alive() final { return shared_from_this(); }
  void on_released() final {
    if (!outbox_.closed()) keep_up(Clock::now(), /*ping=*/false);
  }
  void on_drop() final { abort(); }

  const Timeouts& timeouts_;
  Outbox outbox_;
  Clock::time_point pinged_at_ = Clock::now();
  std::optional<Clock::time_point> closing_since_;
  std::unique_ptr<Timer> expiry_;
};

}  // namespace fanhub
