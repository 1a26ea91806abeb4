#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>
#include <span>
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
///
/// With a prefix, each reader also has a place in the *roster*, which is of no stream, and is
/// the time when it was last there. A reader that is found there has missed all of any stream in
/// which it has no place.
class Bookmark {
 public:
  /// `serving` says whether the hub has a server. Until it has that or a mailbox, entries that
  /// came while it was down keep the group's own place from moving.
  Bookmark(const Executor& executor, redis::Connection& connection,
           const BookmarkSettings& settings, Hub& hub, Log& log, std::function<bool()> serving);
  /// Reads the places in each stream, or creates the
  /// group at the live reader's.
  void load(const Promise& promise);
  void start();
  /// For a mailbox that is about to subscribe.
  void follow(std::shared_ptr<Mailbox> mailbox, SubscriptionSpec& spec);
  /// Answers once the mailbox's place is stored.
  void store(const Mailbox& mailbox, const Promise& promise);
  /// Answers once other hubs' places have been read afresh, if that is worth waiting for.
  void refresh(const Promise& promise);
  /// As in StreamListener.
  void on_added(const std::string& key);
  void on_ended(const std::string& key);

  /// Stops saving by itself.
  void stop();
  /// Saves for the last time.
  void save();

 private:
  struct Reader {
    std::shared_ptr<Mailbox> mailbox;
    Places::Number number;
    std::string name;
    Selector topics;
    /// The streams in which it has a place.
    std::set<StreamTag> streams{};
  };

  PlaceKeeper& add_keeper(const std::string& key, PlaceKeeper::Kind kind);
  void load_keepers(const Promise& promise);
  void finish_loading();
  /// Gives the reader its places, and returns where it starts.
  Start join(Reader& reader);

  void tick();
  /// Tells Places where every reader stands in these streams.
  void survey(std::span<const StreamTag> streams);
  /// The same for one reader, in all of its streams.
  void observe(Reader& reader, bool leaves);
  void observe(Reader& reader, std::span<const StreamTag> streams, bool leaves);
  [[nodiscard]] std::vector<StreamTag> all_streams() const;
  void observe_ended();
  /// Returns a callback for each of so many rounds, which answers when the
  /// last has ended.
  [[nodiscard]] static PlaceKeeper::OnSaved answering(const Promise& promise, std::size_t rounds);

  redis::Connection& connection_;
  std::string group_;
  Places::Options options_;
  Log& log_;
  Hub& hub_;
  std::function<bool()> serving_;
  Timer timer_;
  /// The roster's is among these.
  std::map<StreamTag, PlaceKeeper> keepers_;
  std::optional<StreamTag> roster_;
  /// The hub's own place there.
  Mark roster_mark_;
  /// The last whose turn it was for a regular round.
  StreamTag ticked_through_ = 0;
  std::optional<Places::Time> first_followed_;
  /// The group was at work before this hub started.
  bool known_ = false;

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
