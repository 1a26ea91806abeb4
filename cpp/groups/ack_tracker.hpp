#pragma once

#include <atomic>
#include <boost/unordered/unordered_flat_set.hpp>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "groups/attempts.hpp"
#include "queue/item.hpp"
#include "record/record.hpp"

namespace fanhub {

/// An entry that belongs in the dead letters.
struct Poison {
  EntryId id;
  std::string reason;
  /// The record as JSON, or an array of them, in case the entry has been trimmed by then.
  std::string json;
};

/// A change to a pending entry's delivery count (XCLAIM RETRYCOUNT) that marks the start or the end
/// of its trial. The queue writes nothing until Redis has it, which `hold` ensures.
struct TrialNote {
  EntryId id;
  /// Its count outside a trial.
  Attempts before;
  /// Its count during this one, unless that has ended.
  std::optional<Attempts> during;
  queue::Delivery::Hold hold;
};

/// Which of a group's entries a consumer holds, and which it may acknowledge. It belongs to the I/O
/// thread. The deliveries that it issues report to it from any thread, and the queue drops them
/// once it is destroyed.
class AckTracker {
 public:
  /// What a consumer may hold.
  static constexpr std::size_t max_entries = 200'000;
  static constexpr std::size_t max_bytes = std::size_t{128} << 20;

  enum class Mode : std::uint8_t {
    any_order,
    /// An entry is acknowledged only after all earlier ones, except those that have failed alone
    /// and are set aside. None of those has a newer value that is written: that would supersede it.
    /// That holds only for an entry with one record, so one with several is never set aside.
    in_order,
    /// In any order, and an entry that fails alone is poison at once.
    one_try,
  };
  struct Hash {
    std::size_t operator()(EntryId id) const { return (id.ms * 1'000'003) + id.sequence; }
  };
  using Ids = boost::unordered_flat_set<EntryId, Hash>;

  /// `on_news` is called, from any thread, when `collect` has something to do.
  AckTracker(Mode mode, std::function<void()> on_news);
  AckTracker(const AckTracker&) = delete;
  AckTracker& operator=(const AckTracker&) = delete;
  ~AckTracker();

  /// Sets when a pipe's lease runs out. Its deliveries are then not `valid`, and the queue drops
  /// them.
  void extend(queue::Time until);
  [[nodiscard]] bool valid() const;

  [[nodiscard]] bool holds(EntryId id) const { return open_.contains(id); }
  /// For an entry that it does not hold, in the order in which they were read.
  void enter(EntryId id, bool settled);
  using Suspicion = queue::Delivery::Suspicion;
  /// What the deliveries of an entry with several records share. The entry is done, or poison, only
  /// when the last of them has left the queue.
  struct Siblings {
    std::size_t unfinished = 0;
    /// Set if any record is poison or does not fit.
    std::optional<Poison> poison;
  };
  /// `siblings` must be the same for all of an entry's records, and null before the first. All of
  /// them must be issued before any is queued.
  std::unique_ptr<queue::Delivery> issue(const Record& record, std::shared_ptr<Siblings>& siblings,
                                         Attempts attempts = {},
                                         Suspicion suspicion = Suspicion::none);
  void settle(EntryId id);
  /// Lets go of an entry that is not done. Not in order.
  void forget(EntryId id) { open_.erase(id); }
  /// Applies what the deliveries have reported since the last call. Appends those that are poison
  /// to `poison`, and returns the starts and ends of trials.
  std::vector<TrialNote> collect(std::deque<Poison>& poison);
  /// Appends the entries that may be acknowledged now, and forgets them.
  void take_settled(std::vector<EntryId>& ids);

  /// In order: the first that `take_settled` has yet to give or set aside.
  [[nodiscard]] std::optional<EntryId> oldest() const {
    return order_.empty() ? std::nullopt : std::optional(order_.front());
  }
  [[nodiscard]] const Ids& aside() const { return aside_; }
  [[nodiscard]] std::vector<EntryId> held() const { return {open_.begin(), open_.end()}; }
  [[nodiscard]] std::size_t unacknowledged() const {
    return in_order_ ? order_.size() + aside_.size() + returned_.size() : open_.size();
  }
  /// Of the records that are still queued.
  [[nodiscard]] std::size_t bytes() const;
  /// Deliveries that have failed alone, and are neither done nor poison yet.
  [[nodiscard]] std::size_t failing() const;
  /// Suspects that have not been tried yet.
  [[nodiscard]] std::size_t suspects() const;

 private:
  struct Shared;
  class TrackedDelivery;

  bool in_order_;
  std::shared_ptr<Shared> shared_;
  Ids open_;
  /// With `in_order`, all that wait to be acknowledged, by id. Otherwise those that are settled.
  std::deque<EntryId> order_;
  /// In order, an entry that fails is in `failed_` until its turn, then in `aside_` until it is
  /// settled, and then in `returned_`.
  Ids failed_;
  Ids aside_;
  std::vector<EntryId> returned_;
};

}  // namespace fanhub
