#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "groups/ack_tracker.hpp"
#include "groups/consumer_context.hpp"
#include "groups/delivery_builder.hpp"
#include "groups/fit_search.hpp"
#include "groups/group_cursor.hpp"
#include "groups/redrive.hpp"
#include "groups/trial_log.hpp"
#include "hub/live_streams.hpp"
#include "stream/page_size.hpp"
#include "sync/future.hpp"

namespace fanhub {

/// The state machine of one consumer in one stream's group. SharingConsumer (`consume`) and
/// OrderedConsumer (`pipe`) say what it may take, and when.
///
/// An entry's way: XREADGROUP or XCLAIM brings it, and DeliveryBuilder puts it into the queue as a
/// delivery. When Python has written it, the delivery tells the AckTracker, which has `advance`
/// called, which sends XACK. If it is poison, `advance` copies it to the dead letters first. If the
/// process dies before that, the entry is still pending, and another consumer claims it.
///
/// It writes on the hub's connection. It reads on one of its own, or among many streams through a
/// ReadScheduler, and then only when the live reader has seen entries. Until it is `finished`, it
/// must outlive the running of its executor.
class GroupConsumer {
 public:
  virtual ~GroupConsumer() = default;

  /// Creates the group at `since` if need be, and starts.
  void open(const std::optional<Mark>& since, const std::function<void()>& on_open,
            const stream::GroupCommands::Failure& on_error);
  /// In its place, for a stream that has just appeared.
  void open_new();

  // These are only for a consumer with a scheduler.
  /// The stream has new entries, or has appeared again.
  void on_grown();
  /// Once it is done with what it has in hand, it closes by itself, unless the stream is back by
  /// then.
  void on_ended(const EndedStream& ended, std::shared_ptr<Stats> last_stats);
  /// Acknowledges what has been done, and reads
  /// on if there is room.
  void advance();
  void stop_reading();
  /// Holds the call until its dead letters are in the queue.
  void redrive(std::shared_ptr<Redrive::Call> call);
  /// Sends the last dead letters and acknowledgements, adds its stats to `last_stats`, and holds
  /// that until Redis has answered. With `hands_on`, others may then take over at once.
  void close(bool hands_on, std::shared_ptr<Stats> last_stats);

  [[nodiscard]] bool stopped() const { return stopped_; }
  [[nodiscard]] bool closed() const { return closed_; }
  /// It is closed, and no answer is due to it.
  [[nodiscard]] virtual bool finished() const {
    return closed_ && !(context_.scheduler != nullptr && reading_) && !dead_lettering_ &&
           acknowledging_ == 0;
  }
  /// Adds to the stats of the other streams' consumers.
  virtual void add_stats(Stats& stats) const;
  /// Why it is stuck, if it is.
  [[nodiscard]] virtual std::optional<std::string> problem() const;

 protected:
  using ClaimReply = stream::GroupCommands::ClaimReply;
  using Pending = stream::GroupCommands::Pending;

  /// More would no longer be in the processor's cache by the time that they are decoded.
  static constexpr std::size_t most_at_a_time = 2000;

  /// `name` is the consumer's in Redis.
  GroupConsumer(const ConsumerDependencies& dependencies, const ConsumerOptions& options,
                const std::string& stream, std::string name);

  // What the two consumers do differently.

  /// Called once the group exists, and then several times in each `claim_after`.
  virtual void on_tick() = 0;
  /// Calls `claim` or `read`, if there is anything to do. No request is under way.
  virtual void request(const queue::Queue::Load& load, AckTracker& tracker) = 0;
  /// Whether the queue should get more. The answer is the same for all of a worker's consumers.
  [[nodiscard]] virtual bool wants_more(const queue::Queue::Load& load) const;
  /// For the entries that XREADGROUP or XCLAIM has brought. They are to be taken or left pending.
  virtual void on_read(const Page& page, bool older_copy, AckTracker& tracker) = 0;
  virtual void on_claimed(const ClaimReply& reply, AckTracker& tracker) = 0;
  /// Whether an entry that is being claimed was given to this consumer, and not to another.
  [[nodiscard]] virtual bool is_own(const Pending& entry) const = 0;
  /// Whether it is claiming entries that it must all have, room or not, before it queues any.
  [[nodiscard]] virtual bool is_gathering() const { return false; }
  virtual void on_group_recreated() {}
  /// A request has failed that Redis may have carried out.
  virtual void on_unanswered() {}
  [[nodiscard]] virtual bool may_acknowledge() const { return true; }
  /// Which entries must not be pending once these have been acknowledged, if any.
  struct DoneRange {
    EntryId before;
    AckTracker::Ids except;
  };
  virtual std::optional<DoneRange> done_with(std::span<const EntryId> /*ids*/) {
    return std::nullopt;
  }
  [[nodiscard]] virtual bool may_redrive() const { return true; }
  /// Lets other consumers take over at once.
  virtual void hand_on(stream::GroupCommands::Done on_done) = 0;

  // What they do it with.

  /// Starts with no entry in hand, and by claiming those that are pending.
  void begin_tracking(AckTracker::Mode mode);
  /// Invalidates the deliveries in the queue, and holds `until_done` until Redis has been told what
  /// it must.
  void end_tracking(const std::shared_ptr<void>& until_done);
  /// Entries that it has been given, and that Redis has not acknowledged.
  [[nodiscard]] std::size_t held() const;
  [[nodiscard]] bool has_room(const queue::Queue::Load& load, const AckTracker& tracker) const;
  /// Whether a read may bring entries, as far as a consumer with a scheduler has been told.
  [[nodiscard]] bool unread() const { return unread_; }
  /// `idle` is as in GroupCommands.
  void claim(std::size_t count, std::optional<std::chrono::milliseconds> idle);
  /// Reads at most `count` new entries. While no entry has fitted, it searches for one instead.
  void read(std::size_t count);
  void warn(const Error& error);

  ConsumerContext context_;
  ConsumerOptions& options_ = context_.options;
  const stream::GroupCommands& commands_ = context_.commands;
  KeyReader reader_;
  DeliveryBuilder builder_{options_, reader_};
  GroupCursor cursor_{context_};
  stream::PageSize size_;

  /// Empty while a pipe stands by.
  std::optional<AckTracker> tracker_;
  /// When the tracker's deliveries become invalid.
  queue::Time valid_until_ = queue::Time::max();
  std::deque<Poison> poison_;
  /// Entries that are done, and whose XACK has not been sent; and how many await its answer.
  std::vector<EntryId> unsent_;
  std::size_t acknowledging_ = 0;
  /// Where to look for pending entries next, while that is under way.
  std::optional<EntryId> claim_from_;
  /// Only while it has something to do. Calls wait until `may_redrive`.
  std::optional<Redrive> redrive_;
  std::vector<std::shared_ptr<Redrive::Call>> redrive_calls_;
  /// One call of the handler, or one write, has taken longer than `claim_after`.
  bool hung_ = false;
  bool stopped_ = false;

 private:
  void tick();
  [[nodiscard]] bool may_request() const;
  ReadScheduler::Outcome take_turn();
  /// Returns whether it has begun to close.
  bool see_to_end();
  void check_for_hang();
  void linger();
  /// Calls `action` after the delay, unless this has gone.
  void later(Timer& timer, Clock::duration delay, void (GroupConsumer::*action)());
  void advance_redrive();
  void acknowledge();
  void dead_letter();
  void recreate_group();
  void finish_closing();
  void release();
  /// Wraps what follows a read. It is skipped if the tracker that the read was for has ended.
  template <class Reply, class Body>
  std::function<void(const Reply&)> then(Body body);
  [[nodiscard]] stream::GroupCommands::Failure retry();

  std::optional<redis::Connection> own_connection_;
  redis::Connection& connection_;
  ReadScheduler::Ticket ticket_{[this] { return take_turn(); }};
  /// The group may have entries to give.
  bool unread_ = true;
  int ticks_ = 0;
  bool opened_ = false;
  /// The stream's end, until any gap has been reported.
  std::optional<EndedStream> end_;
  /// Set while there is no stream.
  std::shared_ptr<Stats> stats_at_end_;
  FitSearch search_{context_, reader_};
  TrialLog trials_{context_};
  Timer timer_;
  Timer linger_timer_;
  Clock::time_point linger_until_;
  /// A timer's handler may already be queued when the timer is cancelled.
  std::shared_ptr<bool> alive_ = std::make_shared<bool>();
  std::uint64_t tracker_number_ = 0;

  struct Closing {
    bool hand_on;
    std::shared_ptr<Stats> last_stats;
  };
  std::optional<Closing> closing_;
  bool closed_ = false;
  bool reading_ = false;
  bool dead_lettering_ = false;
  /// A request has failed, so none is made until the next tick.
  bool resting_ = false;

  std::int64_t acknowledged_ = 0;
  std::int64_t claimed_ = 0;
  std::int64_t dead_ = 0;
};

}  // namespace fanhub
