#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/outcome.hpp"
#include "hub/continuity.hpp"
#include "runtime/fit_search.hpp"
#include "runtime/intake.hpp"
#include "runtime/ledger.hpp"
#include "runtime/member_context.hpp"
#include "runtime/progress.hpp"
#include "runtime/redrive.hpp"
#include "runtime/trial_record.hpp"
#include "stream/membership.hpp"
#include "stream/page_size.hpp"

namespace fanhub {

/// One member of one stream's consumer group. It reads on a connection of its own, and
/// acknowledges on the hub's writer. Until it is `finished`, it must outlive the running of its
/// executor.
class Member {
 public:
  Member(const Surroundings& around, const Work& work, std::size_t stream);

  /// Creates the group if need be, and starts.
  void open(const std::function<void()>& on_open, const stream::Membership::Failure& on_error);
  /// Acknowledges what has been done, and reads on if there is room.
  void attend();
  void stop_reading();
  /// Holds the order until its dead letters are in the queue.
  void redrive(std::shared_ptr<Redrive::Order> order);
  /// Sends the last dead letters and acknowledgements, adds its figures to `last_stats`, and holds
  /// that until Redis has answered. With `hands_on`, others may then take over at once.
  void close(bool hands_on, std::shared_ptr<Figures> last_stats);
  [[nodiscard]] bool closed() const { return closed_; }
  /// It is closed, and no answer is due to it.
  [[nodiscard]] bool finished() const {
    return closed_ && !leasing_ && !burying_ && acknowledging_ == 0;
  }
  /// Adds to the figures of the other streams' members.
  void add_stats(Figures& figures) const;
  /// Why it is stuck, if it is.
  [[nodiscard]] std::optional<std::string> problem() const;

 private:
  void tick();
  void renew_lease();
  void keep_entries();
  void check_for_hang();
  void begin_ledger();
  void extend_ledger(queue::Time until);
  void end_lapsed_ledger(Ledger& ledger);
  void attend_redrive();
  void acknowledge();
  void bury();
  void finish_closing();
  void hand_on();

  void step();
  [[nodiscard]] std::size_t room() const;
  [[nodiscard]] std::chrono::milliseconds longest_block() const;
  void read(std::size_t count);
  void on_reading(const stream::Membership::Reading& reading, Ledger& ledger);
  void take(std::span<const Entry> entries, Intake::Counts counts, Ledger& ledger);
  void hand_over(const Ledger& ledger);
  void claim(std::size_t count);
  void rejoin();
  void note_gap(const stream::GroupPlace& place, const Page& page);
  void report(Gap::Cause cause, EntryId after);
  /// Wraps what follows a read. It is skipped if the ledger that the read was for has ended.
  template <class Answer, class Body>
  std::function<void(const Answer&)> then(Body body);
  [[nodiscard]] stream::Membership::Failure retry();
  void warn(const Error& error);

  MemberContext context_;
  Work& work_ = context_.work;
  const stream::Membership& membership_ = context_.membership;
  redis::Connection connection_;
  KeyReader reader_;
  Intake intake_{work_, reader_};
  FitSearch search_{context_, reader_};
  TrialRecord trials_{context_};
  Progress progress_;
  Timer timer_;
  stream::PageSize size_;

  /// Empty while a pipe stands by.
  std::optional<Ledger> ledger_;
  std::uint64_t ledger_number_ = 0;
  std::deque<Poison> poison_;
  std::vector<EntryId> unsent_;
  /// Only while it has something to do.
  std::optional<Redrive> redrive_;
  /// They wait until a pipe has its lease and its pending entries.
  std::vector<std::shared_ptr<Redrive::Order>> orders_;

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
    std::shared_ptr<Figures> last_stats;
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
  bool burying_ = false;
  std::size_t acknowledging_ = 0;

  std::int64_t acknowledged_ = 0;
  std::int64_t claimed_ = 0;
  std::int64_t dead_ = 0;
  std::int64_t gaps_ = 0;
};

}  // namespace fanhub
