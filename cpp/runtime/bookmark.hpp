#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "hub/hub.hpp"
#include "hub/mailbox.hpp"
#include "redis/connection.hpp"
#include "runtime/settings.hpp"

namespace fanhub {

/// Keeps the hub's place in a consumer group, so that it survives a restart.
///
/// The place is that of the slowest mailbox; sockets and subscribers with a `since` of their own
/// resume for themselves. The first mailboxes, those within a second of the very first, start from
/// the place that was loaded. A mailbox that ends may be part of a shutdown, so its place counts
/// for a while longer, and for as long as there is no other.
class Bookmark {
 public:
  /// `serving` says whether the hub has a server. Until it has that or a mailbox, entries that
  /// came while it was down keep the place from moving.
  Bookmark(const Executor& executor, redis::Connection& connection, const Settings& settings,
           Hub& hub, Log& log, std::function<bool()> serving);

  /// Reads the group's place in one stream, or creates the group at the live reader's.
  void load(std::size_t stream, const std::function<void()>& on_done,
            const std::function<void(const Error&)>& on_error);
  void start();
  /// For a mailbox that is about to subscribe.
  void follow(std::shared_ptr<Mailbox> mailbox, Subscription& subscription);
  /// Stops saving by itself.
  void stop();
  void save();

 private:
  void tick();
  [[nodiscard]] Start place() const;

  redis::Connection& connection_;
  std::string group_;
  Hub& hub_;
  Log& log_;
  std::function<bool()> serving_;
  Timer timer_;

  Start loaded_;
  bool backlog_ = false;
  std::optional<Clock::time_point> first_followed_;
  std::vector<std::shared_ptr<Mailbox>> mailboxes_;
  /// When mailboxes ended, and where.
  std::deque<std::pair<Clock::time_point, Start>> ended_;

  Start saved_;
  int saving_ = 0;
  bool stopped_ = false;
};

}  // namespace fanhub
