#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "net/client_socket.hpp"
#include "net/error_boundary.hpp"
#include "os/alarm.hpp"
#include "protocol/client_subscriptions.hpp"

namespace fanhub {

/// A socket's only write queue: records from the hub, and control frames, which overtake them at
/// a frame boundary. It writes live records at once and without blocking. What is left over, and
/// older records, wait for its turn.
class Outbox final : public SubscriptionWriter {
 public:
  /// Told of events from within the outbox's own calls.
  class Owner : public virtual ErrorBoundary {
   public:
    virtual std::shared_ptr<void> keep_alive() = 0;
    /// All that was given to `send_message` has been written.
    virtual void on_messages_sent() {}
    /// Some has been written, and the rest must wait.
    virtual void on_partly_flushed() {}
    /// Everything that may be written has been.
    virtual void on_flushed() = 0;
    /// Throttled records have been written, so for a moment the socket may have had everything.
    virtual void on_released() = 0;
    /// As `SubscriptionWriter::drop` and `SubscriptionWriter::end`.
    virtual void on_drop() = 0;
    virtual void on_end(EndReason why) = 0;
  };

  /// `paced` is for subscriptions with `latest`. The kernel's buffers would hold minutes of stale
  /// records for a slow reader, so each round of them ends with a ping, and the next waits for the
  /// pong.
  Outbox(ClientSocket socket, Hub& hub, Owner& owner, bool paced);

  std::shared_ptr<void> keep_alive() override { return owner_.keep_alive(); }
  bool offer(ClientSubscription& subscription, std::span<const Slice> slices) override;
  bool defer(ClientSubscription& subscription, std::span<const Slice> slices) override;
  [[nodiscard]] bool takes_records() const override { return !closed_ && !sealed_; }
  void wake() override;
  void wake_at(Clock::time_point time) override;
  void drop() override { owner_.on_drop(); }
  void end(EndReason why) override { owner_.on_end(why); }

  /// A whole frame or the handshake's answer. Too many of these end the connection.
  void send_control(std::string_view bytes);
  /// Whole frames, with no limit. The caller must wait for `on_messages_sent` before it sends more.
  void send_message(std::string_view frames);
  void ping();
  void on_pong();
  /// Records wait until the handshake has been answered.
  void open();
  void flush();
  /// What waits is still sent, and nothing more is taken.
  void seal();
  /// Ends the sending half once the control frames are out.
  void finish();
  void stop_pacing();
  /// Lets the kernel take the close frame of a stalled peer, to deliver after we have gone.
  void remove_unsent_limit();
  /// Closes the socket, which fails the pending read.
  void abort();

  [[nodiscard]] ClientSocket& socket() { return socket_; }
  [[nodiscard]] ClientSubscriptions& subscriptions() { return subscriptions_; }
  /// The end has been queued, so no record may follow.
  [[nodiscard]] bool closed() const { return closed_; }
  /// Whether anything waits that only `flush` is sure to send.
  [[nodiscard]] bool needs_flush() const {
    return (blocked_since_ || deferred_) && !awaiting_turn_;
  }
  [[nodiscard]] bool has_messages() const { return message_bytes_ > 0; }
  /// Since when the socket has refused bytes, if it does.
  [[nodiscard]] std::optional<Clock::time_point> blocked_since() const { return blocked_since_; }
  /// When a socket that had been refusing bytes last took some. That shows that the peer reads.
  [[nodiscard]] Clock::time_point unblocked_at() const { return unblocked_at_; }

 private:
  [[nodiscard]] bool is_paced(const ClientSubscription& subscription) const {
    return paced_ && subscription.feed_key().latest;
  }
  [[nodiscard]] bool flows(const ClientSubscription& subscription) const;
  /// The one whose bytes go next. Null if the control frames do, or nothing does.
  ClientSubscription* next_subscription();
  void write_all();
  /// Returns whether to try again.
  bool write_once();
  std::size_t write(std::span<const std::string_view> pieces);
  void await_room();
  void await_turn();

  ClientSocket socket_;
  Owner& owner_;
  ClientSubscriptions subscriptions_;
  Alarm alarm_;
  std::size_t next_index_ = 0;
  std::string control_;
  /// How much of `control_`, at most, is messages.
  std::size_t message_bytes_ = 0;
  std::optional<Clock::time_point> blocked_since_;
  Clock::time_point unblocked_at_;
  bool paced_;
  bool in_round_ = false;
  bool awaiting_pong_ = false;
  bool awaiting_room_ = false;
  bool awaiting_turn_ = false;
  bool deferred_ = false;
  bool open_ = false;
  bool sealed_ = false;
  bool closed_ = false;
  bool finishing_ = false;
};

}  // namespace fanhub
