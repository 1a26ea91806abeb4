#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "base/log.hpp"
#include "base/outcome.hpp"
#include "hub/continuity.hpp"
#include "runtime/intake.hpp"
#include "runtime/ledger.hpp"
#include "runtime/settings.hpp"
#include "runtime/work.hpp"
#include "stream/membership.hpp"
#include "stream/pace.hpp"

namespace fanhub {

/// One member of one stream's consumer group. It reads on a connection of its own, and
/// acknowledges on the hub's writer. Until it is `finished`, it must outlive the running of its
/// executor.
class Member {
 public:
  struct Surroundings {
    Executor executor;
    const Settings& settings;
    const redis::Address& address;
    redis::Connection& writer;
    Log& log;
    /// Has `attend` called on the I/O thread. Thread-safe.
    std::function<void()> summon;
  };

  Member(const Surroundings& around, Work work, std::size_t stream);

  /// Creates the group if need be, and starts.
  void open(const std::function<void()>& on_open, const stream::Membership::Failure& on_error);
  /// Acknowledges what has been done, and reads on if there is room.
  void attend();
  void stop_reading();
  /// Sends the last dead letters and acknowledgements, and holds `until_done` until Redis has
  /// answered them. With `hands_on`, others may then take over at once.
  void close(bool hands_on, std::shared_ptr<void> until_done);
  [[nodiscard]] bool closed() const { return closed_; }
  /// It is closed, and no answer is due to it.
  [[nodiscard]] bool finished() const {
    return closed_ && !leasing_ && !burying_ && acknowledging_ == 0;
  }
  /// Adds to the figures of the other streams' members.
  void add_stats(Figures& figures) const;

 private:
  void tick();
  void renew_lease();
  void keep_entries();
  void begin_ledger();
  void acknowledge();
  void bury();
  void finish_closing();
  void hand_on();

  void step();
  [[nodiscard]] std::size_t room() const;
  void read(std::size_t count);
  void on_reading(const stream::Membership::Reading& reading, Ledger& ledger);
  void note_older_copy(const Page& page);
  void take(std::span<const Entry> entries, Ledger& ledger);
  void claim(std::size_t count);
  void rejoin();
  void note_gap(const stream::GroupPlace& place, const Page& page);
  void report(Gap::Cause cause, EntryId after);
  /// Wraps what follows a read. It is skipped if the ledger that the read was for has ended.
  template <class Answer, class Body>
  std::function<void(const Answer&)> then(Body body);
  [[nodiscard]] stream::Membership::Failure retry();
  void warn(const Error& error);

  Surroundings around_;
  Work work_;
  std::size_t stream_;
  stream::Membership membership_;
  redis::Connection connection_;
  Intake intake_;
  Timer timer_;
  stream::PageSize size_;

  /// Empty while a pipe stands by.
  std::optional<Ledger> ledger_;
  std::uint64_t ledger_number_ = 0;
  std::deque<Poison> poison_;
  std::vector<EntryId> unsent_;

  /// The group's place, as of the last read.
  Cursor cursor_;
  /// The link that the last read came over.
  std::uint64_t link_ = 0;
  /// For a pipe, every pending entry through this one is in hand, or is being claimed.
  EntryId last_given_;
  /// For a pipe: entries through this one come from an older copy of Redis, and have been had.
  EntryId had_through_;
  std::optional<EntryId> gap_told_at_;
  /// Where to look for pending entries next, while that is under way.
  std::optional<EntryId> claim_from_;
  Clock::time_point claim_at_;
  Clock::time_point keep_at_;
  Clock::time_point lease_at_;

  struct Closing {
    bool hand_on;
    std::shared_ptr<void> until_done;
  };
  std::optional<Closing> closing_;

  /// A timer's handler may already be queued when the timer is cancelled.
  std::shared_ptr<bool> alive_ = std::make_shared<bool>();

  bool reading_ = false;
  bool resting_ = false;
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
