#pragma once

#include <cstdint>
#include <functional>
#include <list>

#include "redis/connection.hpp"

namespace fanhub {

/// The one connection on which a worker's consumers read when there are many streams. None blocks
/// on it, and only a few have a request under way at a time, in the order in which they asked.
class ReadScheduler {
 public:
  enum class Outcome : std::uint8_t { started, no_room, nothing_to_do };

  /// A consumer's place in line.
  class Ticket {
   public:
    /// `request` makes the consumer's request, if it can.
    explicit Ticket(std::function<Outcome()> request) : request_(std::move(request)) {}

   private:
    friend class ReadScheduler;
    std::function<Outcome()> request_;
    /// The list that it is in, if any, and where.
    std::list<Ticket*>* line_ = nullptr;
    std::list<Ticket*>::iterator place_;
    bool started_ = false;
  };

  ReadScheduler(const Executor& executor, const redis::Address& address)
      : connection_(executor, address) {}

  [[nodiscard]] redis::Connection& connection() { return connection_; }

  void enter(Ticket& ticket);
  /// The ticket's request has ended, if it had one.
  void finish(Ticket& ticket);
  static void withdraw(Ticket& ticket);
  /// There may be room now for those who had none.
  void retry();

 private:
  static void move(Ticket& ticket, std::list<Ticket*>& line);
  /// Has the ticket make its request. Returns false if there is no room for that.
  bool start(Ticket& ticket);
  void serve();

  redis::Connection connection_;
  std::list<Ticket*> waiting_;
  std::list<Ticket*> without_room_;
  int under_way_ = 0;
};

}  // namespace fanhub
