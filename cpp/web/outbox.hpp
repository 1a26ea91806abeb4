#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/asio.hpp"
#include "hub/backlog.hpp"

namespace fanhub::web {

/// A socket's only write queue: records from the hub, and control frames, which overtake them at
/// a frame boundary. It writes at once and without blocking, and queues only what is left over.
class Outbox {
 public:
  /// Told of events from within the outbox's own calls.
  class Owner {
   public:
    virtual ~Owner() = default;
    virtual std::shared_ptr<void> keep_alive() = 0;
    /// The hub may resume feeding the backlog.
    virtual void on_room() = 0;
    /// All that was given to `send_message` has been written.
    virtual void on_messages_sent() = 0;
    /// Everything that may be written has been.
    virtual void on_flushed() = 0;
  };

  /// `paced` is for `latest`. The kernel's buffers would hold minutes of stale records for a slow
  /// reader, so each round of records ends with a ping, and the next waits for the pong.
  Outbox(Socket socket, Owner& owner, bool paced);

  /// As `Sink::offer`.
  bool offer(std::span<const Slice> slices);
  /// A whole frame or the handshake's answer. Too many of these end the connection.
  void send_control(std::string_view bytes);
  /// A whole frame from the application, which limits itself by waiting for `on_messages_sent`.
  void send_message(std::string_view frame);
  void ping();
  void on_pong();
  /// Records wait until the handshake has been answered.
  void open();
  void flush();
  /// Ends the sending half once the control frames are out.
  void finish();
  void stop_pacing();
  /// Lets the kernel take the close frame of a stalled peer, to deliver after we have gone.
  void lift_bound();
  /// Closes the socket, which fails the pending read.
  void abort();

  [[nodiscard]] Socket& socket() { return socket_; }
  [[nodiscard]] Backlog& backlog() { return backlog_; }
  /// A close frame has been queued, so no record may follow.
  [[nodiscard]] bool closed() const { return closed_; }
  /// Since when the socket has refused bytes, if it does.
  [[nodiscard]] std::optional<Clock::time_point> blocked_since() const { return blocked_since_; }
  /// When a socket that had been refusing bytes last took some. That shows that the peer reads.
  [[nodiscard]] Clock::time_point unblocked_at() const { return unblocked_at_; }

 private:
  [[nodiscard]] bool records_flow() const { return open_ && !closed_ && !awaiting_pong_; }
  /// Returns whether to try again.
  bool write_once();
  std::size_t write(std::span<const std::string_view> pieces);
  void await_room();

  Socket socket_;
  Owner& owner_;
  Backlog backlog_;
  std::string control_;
  /// How much of `control_`, at most, is messages.
  std::size_t message_bytes_ = 0;
  std::optional<Clock::time_point> blocked_since_;
  Clock::time_point unblocked_at_;
  bool paced_;
  bool in_round_ = false;
  bool awaiting_pong_ = false;
  bool awaiting_room_ = false;
  bool open_ = false;
  bool closed_ = false;
  bool finishing_ = false;
};

}  // namespace fanhub::web
