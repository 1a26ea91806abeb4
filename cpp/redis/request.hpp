#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>

#include "base/error.hpp"
#include "redis/commands.hpp"
#include "redis/replies.hpp"

namespace fanhub::redis {

/// A Cluster shares its keys out by slot.
using Slot = std::uint16_t;

/// The link broke after a request was sent, so Redis may have carried it out.
class Unanswered : public Error {
 public:
  using Error::Error;
};

struct Request {
  Commands commands;
  /// Gets the replies to all of the commands. An Error that it throws goes to `on_error`.
  std::function<void(ReplyReader replies)> on_replies;
  std::function<void(const Error& error)> on_error;
  /// The commands up to one that blocks, if any does.
  struct Blocking {
    /// How long Redis is asked to block, which is added to the timeout.
    std::chrono::duration<double> time{};
    std::size_t commands = 0;
    std::size_t bytes = 0;
  };
  Blocking blocking{};
  /// The commands are writes, each with one key, whose order must hold even while a Cluster moves
  /// that key. None of them may be part of a transaction.
  bool ordered = false;
  /// For commands with no key: on a Cluster, they go to the master of this slot.
  std::optional<Slot> slot{};

  /// Says that the command that was added last may block for so long.
  void note_blocking(std::chrono::duration<double> time) {
    blocking = {.time = time, .commands = commands.count(), .bytes = commands.bytes().size()};
  }

  void answer(ReplyReader replies) const {
    try {
      on_replies(replies);
    } catch (const Error& error) {
      on_error(error);
    }
  }
};

}  // namespace fanhub::redis
