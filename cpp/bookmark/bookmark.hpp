#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "bookmark/place_keeper.hpp"
#include "hub/hub.hpp"
#include "hub/mailbox.hpp"
#include "redis/connection.hpp"
#include "sync/future.hpp"

namespace fanhub {

struct BookmarkSettings {
  std::string group;
  /// How long the group keeps a place that has no reader.
  std::chrono::milliseconds abandon_after{};
};

/// Keeps the places of a hub's readers in a group, so that they survive a restart. It watches the
/// mailboxes that have an identity. Sockets, and subscribers with a `since` or a snapshot, say for
/// themselves where they start. Places has the rules, and PlaceKeeper the I/O.
class Bookmark {
 public:
  /// `serving` says whether the hub has a server. Until it has that or a mailbox, entries that
  /// came while it was down keep the group's own place from moving.
  Bookmark(const Executor& executor, redis::Connection& connection,
           const BookmarkSettings& settings, Hub& hub, Log& log, std::function<bool()> serving);

  /// Reads the places in each stream from this one on, or creates the group at the live reader's.
  void load(const Promise& promise, std::size_t stream = 0);
  void start();
  /// For a mailbox that is about to subscribe.
  void follow(std::shared_ptr<Mailbox> mailbox, SubscriptionSpec& spec);
  /// Answers once the mailbox's place is stored.
  void store(const Mailbox& mailbox, const Promise& promise);
  /// Answers once other hubs' places have been read afresh, if that is worth waiting for.
  void refresh(const Promise& promise);
  /// Stops saving by itself.
  void stop();
  /// Saves for the last time.
  void save();

 private:
  struct Reader {
    std::shared_ptr<Mailbox> mailbox;
    Places::Number number;
    std::string name;
  };

  void tick();
  /// Tells Places where every reader stands.
  void survey();
  void observe(const Reader& reader, bool leaves);
  void observe_ended();
  /// Returns a callback for each stream's round, which answers when the last has ended.
  [[nodiscard]] PlaceKeeper::OnSaved answering(const Promise& promise) const;

  Hub& hub_;
  std::function<bool()> serving_;
  Timer timer_;
  /// By stream.
  std::deque<PlaceKeeper> keepers_;

  std::unordered_map<const Mailbox*, Reader> readers_;
  std::map<std::string, const Mailbox*> named_;
  /// The mailboxes that have ended since `observe_ended`. They share it, and may outlive this.
  std::shared_ptr<std::vector<const Mailbox*>> ended_;
  Places::Number last_number_ = 0;

  bool backlog_ = false;
  bool followed_ = false;
  bool stopped_ = false;
};

}  // namespace fanhub
