#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <variant>

#include "base/outcome.hpp"
#include "base/signal.hpp"
#include "hub/gap.hpp"
#include "web/fallible.hpp"

namespace fanhub::web {

struct Message {
  std::string bytes;
  bool binary = false;
};

struct Goodbye {
  enum Code : std::uint16_t {
    normal = 1000,
    going_away = 1001,
    no_status = 1005,
    abnormal = 1006,
    expired = 1008,
    too_big = 1009,
    try_again_later = 1013,
  };
  static Goodbye shutdown() {
    return {.code = going_away, .reason = "the server is shutting down"};
  }

  std::uint16_t code = 0;
  std::string reason;
};

/// What an application can do with a socket that it has handed over. Only for the I/O thread.
class Controls : public virtual Fallible {
 public:
  /// The promise is kept when the kernel has the message.
  virtual void send(const Message& message, const Promise& promise) = 0;
  virtual void close(const Goodbye& goodbye) = 0;
  /// Ends the subscription, and leaves the socket open.
  virtual void leave() = 0;
  /// The application has taken messages, so more may be read.
  virtual void read_on() = 0;
  /// The application has dealt with the gap, so the records after it may follow.
  virtual void pass_gap() = 0;
};

/// What a socket that was handed over has to tell its application. Thread-safe.
class Conversation final : public Signal {
 public:
  using News = std::variant<Message, Gap, Goodbye>;

  /// Returns whether there is room for more.
  bool tell(News news);
  /// A goodbye is the last news, and is never used up. `wants_room` is set if the socket has
  /// stopped reading, and must now be told to `read_on`.
  std::optional<News> take(bool& wants_room);

  /// Null once the socket has gone. Only for the I/O thread.
  Controls* controls = nullptr;

 private:
  [[nodiscard]] bool ready() const override { return !news_.empty(); }

  std::deque<News> news_;
  std::size_t weight_ = 0;
  bool full_ = false;
};

}  // namespace fanhub::web
