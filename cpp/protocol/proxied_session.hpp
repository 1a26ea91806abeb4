#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "net/peers.hpp"
#include "os/alarm.hpp"
#include "protocol/protocol_session.hpp"

namespace fanhub {

/// A client of the `/ws` protocol whose socket another server keeps. The application passes on what
/// the client says, and pulls what is to be sent.
class ProxiedSession final : public Peer,
                             public SubscriptionWriter,
                             public ProtocolSession::Host,
                             public std::enable_shared_from_this<ProxiedSession> {
 public:
  static constexpr const char* noun = "socket";

  ProxiedSession(const Executor& executor, ClientPolicy policy, Hub& hub, const Health& health,
                 Peers& peers);

  void receive(const Message& message);
  /// The answer is the next messages, or at the end the `code` and `reason` to close with.
  void pull(const Promise& promise);
  /// Ends the subscriptions. The session must not be let go without this.
  void leave() { subscriptions_.leave(); }

  void tick(Clock::time_point now) override { protocol_->tick(now, timeouts_.position); }
  void shut_down() override { close(CloseFrame::shutdown()); }
  void abort() override { shut_down(); }

 private:
  std::shared_ptr<void> keep_alive() override { return shared_from_this(); }
  bool offer(ClientSubscription& subscription, std::span<const Slice> slices) override;
  [[nodiscard]] bool takes_records() const override { return !close_frame_; }
  void wake() override;
  void wake_at(Clock::time_point time) override;
  void drop() override {}
  void end(EndReason /*why*/) override { shut_down(); }

  void send_replies(std::span<const std::string> messages) override;
  bool backed_up() override { return close_frame_ || !messages_.empty(); }
  void close(const CloseFrame& close_frame) override;

  void take_events();

  const Executor executor_;
  const Timeouts timeouts_;
  Alarm alarm_;
  ClientSubscriptions subscriptions_;
  std::shared_ptr<ProtocolSession> protocol_;
  std::vector<std::string> messages_;
  Promise puller_;
  std::optional<CloseFrame> close_frame_;
};

}  // namespace fanhub
