#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <variant>

#include "net/error_boundary.hpp"
#include "position/gap.hpp"
#include "sync/future.hpp"
#include "sync/signal.hpp"

namespace fanhub {

struct Message {
  std::string bytes;
  bool binary = false;
};

struct CloseFrame {
  enum Code : std::uint16_t {
    normal = 1000,
    going_away = 1001,
    no_status = 1005,
    abnormal = 1006,
    expired = 1008,
    too_big = 1009,
    try_again_later = 1013,
  };
  static CloseFrame shutdown() {
    return {.code = going_away, .reason = "the server is shutting down"};
  }

  std::uint16_t code = 0;
  std::string reason;
};

/// What an application can do with a socket that it has handed over. Only for the I/O thread.
class AppControls : public virtual ErrorBoundary {
 public:
  /// The promise is kept when the kernel has the message.
  virtual void send(const Message& message, const Promise& promise) = 0;
  virtual void close(const CloseFrame& close_frame) = 0;
  /// Ends the subscription, and leaves the socket open.
  virtual void leave() = 0;
  /// The application has taken messages, so more may be read.
  virtual void read_on() = 0;
  /// The application has dealt with the gap, so the records after it may follow.
  virtual void pass_gap() = 0;
};

/// What a socket that was handed over has to tell its application. Thread-safe.
class AppChannel final : public Signal {
 public:
  using Item = std::variant<Message, Gap, CloseFrame>;

  /// Returns whether there is room for more.
  bool push(Item item);
  /// A close frame is the last item, and is never used up. `wants_room` is set if the socket has
  /// stopped reading, and must now be told to `read_on`.
  std::optional<Item> take(bool& wants_room);

  /// Null once the socket has gone. Only for the I/O thread.
  AppControls* controls = nullptr;

 private:
  [[nodiscard]] bool ready() const override { return !items_.empty(); }

  std::deque<Item> items_;
  std::size_t weight_ = 0;
  bool full_ = false;
};

}  // namespace fanhub
