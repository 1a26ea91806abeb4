#pragma once

#include <cstddef>
#include <cstdint>
#include <list>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "net/error_boundary.hpp"
#include "os/alarm.hpp"
#include "protocol/app_channel.hpp"
#include "protocol/health.hpp"
#include "protocol/topic_set.hpp"

namespace fanhub {

/// The `/ws` protocol for one client, whatever carries its messages. Events go through the
/// subscriptions.
class ProtocolSession : public std::enable_shared_from_this<ProtocolSession> {
 public:
  /// Owns the protocol session.
  class Host : public virtual ErrorBoundary {
   public:
    /// Sends messages ahead of the events that wait.
    virtual void send_replies(std::span<const std::string> messages) = 0;
    /// Whether earlier messages are still unsent.
    virtual bool backed_up() = 0;
    virtual void close(const CloseFrame& close_frame) = 0;
  };
  struct Parts {
    Host& host;
    Hub& hub;
    ClientSubscriptions& subscriptions;
    const Health& health;
    Executor executor;
  };

  ProtocolSession(const Parts& parts, ClientPolicy policy, EventFormats formats);

  void receive(const Message& message);
  /// Something has been sent, or is to be. This alone may be called in the middle of a batch.
  void on_progress();
  void tick(Clock::time_point now, Seconds position_interval);

 private:
  [[nodiscard]] bool admit(std::size_t bytes);
  void schedule(Clock::duration delay);
  /// Returns false if no subscription has a gap next.
  bool report_gap();
  void work();
  [[nodiscard]] bool may_answer();
  void subscribe(const ClientRequest& request);
  void unsubscribe(const ClientRequest& request);
  void refuse(const ClientRequest& request, const std::string& why);
  void close_for(const std::string& limit);
  /// Closes the socket if its subscriptions take too much, even once they are merged.
  bool close_if_crowded();
  void report_status();

  Parts parts_;
  Limits limits_;
  TopicSet topic_set_;
  std::list<ClientRequest> requests_;
  std::size_t queued_bytes_ = 0;
  double credit_;
  Clock::time_point credited_at_ = Clock::now();
  Clock::time_point worked_at_;
  /// Slices through this serial may hold topics that the client has dropped.
  std::uint64_t stale_through_ = 0;
  Alarm alarm_;
  bool scheduled_ = false;
  bool reporting_ = false;
};

}  // namespace fanhub
