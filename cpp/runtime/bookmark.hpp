#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "hub/hub.hpp"
#include "hub/mailbox.hpp"
#include "redis/connection.hpp"

namespace fanhub {

/// Keeps the hub's place in a consumer group, so that it survives a restart. The place is that of
/// the slowest mailbox. Sockets do not hold it back: their clients resume for themselves.
///
/// The place is *held* at the start if entries have come since, and when the last subscriber has
/// left. New mailboxes resume from a held place until the hub has been in use for a second.
class Bookmark {
 public:
  /// `serving` says whether the hub has a server, which counts as use.
  Bookmark(const Executor& executor, redis::Connection& connection, std::string group, Hub& hub,
           Log& log, std::function<bool()> serving);

  /// Reads the group's place in one stream, or creates the group at the live reader's.
  void load(std::size_t stream, const std::function<void()>& on_done,
            const std::function<void(const Error&)>& on_error);
  void start();
  /// For a mailbox that is about to subscribe.
  void follow(std::shared_ptr<Mailbox> mailbox, Subscription& subscription);
  /// Stops saving by itself. Mailboxes that end after this still count, as they can be drained.
  void stop();
  void save();

 private:
  void tick();
  void collect_ended();

  redis::Connection& connection_;
  std::string group_;
  Hub& hub_;
  Log& log_;
  std::function<bool()> serving_;
  Timer timer_;
  std::vector<std::shared_ptr<Mailbox>> mailboxes_;
  Start held_;
  int ticks_in_use_ = 0;
  Start saved_;
  int saving_ = 0;
  bool stopped_ = false;
};

}  // namespace fanhub
