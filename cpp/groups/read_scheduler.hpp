#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <list>
#include <optional>

#include "redis/connection.hpp"

namespace fanhub {

/// The one connection on which a worker's consumers read when there are many streams. None blocks
/// on it, and only a few have a request under way at a time, in the order in which they asked.
class ReadScheduler {
 public:
  static constexpr std::size_t most_under_way = 16;

  enum class Outcome : std::uint8_t {
    started,
    no_room,  ///< The queue, which all share, takes no more now. The whole line waits.
    not_now,  ///< This consumer leaves the line, and enters again when it has cause.
  };

  /// A consumer's place in line.
  class Ticket {
   public:
    /// `request` makes the consumer's request, if it can.
    explicit Ticket(std::function<Outcome()> request) : request_(std::move(request)) {}

   private:
    friend class ReadScheduler;
    std::function<Outcome()> request_;
    std::optional<std::list<Ticket*>::iterator> place_;
    bool started_ = false;
  };

  ReadScheduler(const Executor& executor, const redis::Address& address)
      : connection_(executor, address) {}

  [[nodiscard]] redis::Connection& connection() { return connection_; }

  /// A ticket that is in line keeps its place.
  void enter(Ticket& ticket);
  /// For a request that needs no room, and so must not wait behind those that do.
  void enter_first(Ticket& ticket);
  /// The ticket's request has ended, if it had one.
  void finish(Ticket& ticket);
  void withdraw(Ticket& ticket);
  /// Starts as many requests as there is room for.
  void serve();
  /// How many requests may soon be under way together, including one that is being made.
  [[nodiscard]] std::size_t contenders() const {
    return std::clamp<std::size_t>(under_way_ + line_.size(), 1, most_under_way);
  }

 private:
  redis::Connection connection_;
  std::list<Ticket*> line_;
  std::size_t under_way_ = 0;
};

}  // namespace fanhub
