#pragma once

#include <cstddef>
#include <cstdint>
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
#include "groups/group_commands.hpp"
#include "groups/progress.hpp"
#include "groups/redrive.hpp"
#include "groups/trial_log.hpp"
#include "position/continuity.hpp"
#include "stream/page_size.hpp"
#include "sync/future.hpp"

namespace fanhub {

/// One consumer of one stream's consumer group. It reads on a connection of its own, and
/// acknowledges on the hub's writer. Until it is `finished`, it must outlive the running of its
/// executor.
class GroupConsumer {
 public:
  GroupConsumer(const ConsumerDependencies& dependencies, const ConsumerOptions& options,
                std::size_t stream);

  /// Creates the group if need be, and starts.
  void open(const std::function<void()>& on_open, const stream::GroupCommands::Failure& on_error);
  /// Acknowledges what has been done, and reads on if there is room.
  void advance();
  void stop_reading();
  /// Holds the order until its dead letters are in the queue.
  void redrive(std::shared_ptr<Redrive::Call> call);
  /// Sends the last dead letters and acknowledgements, adds its stats to `last_stats`, and holds
  /// that until Redis has answered. With `hands_on`, others may then take over at once.
  void close(bool hands_on, std::shared_ptr<Stats> last_stats);
  [[nodiscard]] bool closed() const { return closed_; }
  /// It is closed, and no answer is due to it.
  [[nodiscard]] bool finished() const {
    return closed_ && !leasing_ && !dead_lettering_ && acknowledging_ == 0;
  }
  /// Adds to the stats of the other streams' consumers.
  void add_stats(Stats& stats) const;
  /// Why it is stuck, if it is.
  [[nodiscard]] std::optional<std::string> problem() const;

 private:
  void tick();
  void renew_lease();
  void keep_entries();
  void check_for_hang();
  void begin_tracker();
  void extend_tracker(queue::Time until);
  void end_lapsed_tracker(AckTracker& tracker);
  void advance_redrive();
  void acknowledge();
  void dead_letter();
  void finish_closing();
  void hand_on();

  void step();
  [[nodiscard]] std::size_t room() const;
  [[nodiscard]] std::chrono::milliseconds longest_block() const;
  void read(std::size_t count);
  void on_read(const stream::GroupCommands::ReadReply& reply, AckTracker& tracker);
  void take(std::span<const Entry> entries, DeliveryBuilder::Counts counts, AckTracker& tracker);
  void hand_over(const AckTracker& tracker);
  void claim(std::size_t count);
  void rejoin();
  void note_gap(const stream::GroupPlace& place, const Page& page);
  void report(Gap::Cause cause, EntryId after);
  /// Wraps what follows a read. It is skipped if the tracker that the read was for has ended.
  template <class Reply, class Body>
  std::function<void(const Reply&)> then(Body body);
  [[nodiscard]] stream::GroupCommands::Failure retry();
  void warn(const Error& error);

  ConsumerContext context_;
  ConsumerOptions& options_ = context_.options;
  const stream::GroupCommands& commands_ = context_.commands;
  redis::Connection connection_;
  KeyReader reader_;
  DeliveryBuilder builder_{options_, reader_};
  FitSearch search_{context_, reader_};
  TrialLog trials_{context_};
  Progress progress_;
  Timer timer_;
  stream::PageSize size_;

  /// Empty while a pipe stands by.
  std::optional<AckTracker> tracker_;
  std::uint64_t tracker_number_ = 0;
  std::deque<Poison> poison_;
  std::vector<EntryId> unsent_;
  /// Only while it has something to do.
  std::optional<Redrive> redrive_;
  /// They wait until a pipe has its lease and its pending entries.
  std::vector<std::shared_ptr<Redrive::Call>> calls_;

  /// The group's place, as of the last read.
  Cursor cursor_;
  /// For a pipe, every pending entry through this one is in hand, or is being claimed.
  EntryId last_given_;
  std::optional<EntryId> gap_told_at_;
  /// Where to look for pending entries next, while that is under way.
  std::optional<EntryId> claim_from_;
  Clock::time_point claim_at_;
  Clock::time_point keep_at_;
  Clock::time_point lease_at_;
  Clock::time_point acknowledge_at_;
  queue::Time valid_until_ = queue::Time::max();

  struct Closing {
    bool hand_on;
    std::shared_ptr<Stats> last_stats;
  };
  std::optional<Closing> closing_;

  /// A timer's handler may already be queued when the timer is cancelled.
  std::shared_ptr<bool> alive_ = std::make_shared<bool>();

  bool reading_ = false;
  /// The last request was a claim that got something.
  bool just_claimed_ = false;
  bool resting_ = false;
  /// One call of the handler, or one write, has taken longer than `claim_after`.
  bool hung_ = false;
  bool stopped_ = false;
  bool closed_ = false;
  bool leasing_ = false;
  bool dead_lettering_ = false;
  std::size_t acknowledging_ = 0;

  std::int64_t acknowledged_ = 0;
  std::int64_t claimed_ = 0;
  std::int64_t dead_ = 0;
  std::int64_t gaps_ = 0;
};

}  // namespace fanhub
