#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <optional>

#include "queue/item.hpp"

namespace fanhub::queue {

/// Decides when what has failed is tried again, and tells poison from an outage.
///
/// A batch that fails twice is halved until its bad items are alone. An item is poison once it has
/// failed alone both before and after another write succeeded, often enough and for long enough.
/// While nothing succeeds, nothing can be poison, that time stands still, and attempts slow down.
class RetryPolicy {
 public:
  /// `attempts` is how often, at least, an item must fail alone to be poison, and
  /// `give_up_after` for how long.
  RetryPolicy(int attempts, Duration give_up_after)
      : attempts_(attempts), give_up_after_(give_up_after) {}

  std::optional<Batch> next(Time now);
  /// When `next` will have something.
  [[nodiscard]] std::optional<Time> due() const;
  /// Whether there is nothing but poison, and items that this flush does not wait for.
  [[nodiscard]] bool only_poison_left(std::uint64_t flush) const;
  /// Whether the item has failed while others succeeded, and is being given time.
  [[nodiscard]] static bool aging(const Item& item) {
    return item.failing && item.failing->age > Duration::zero();
  }
  /// About how many items have failed alone, and wait for another try.
  [[nodiscard]] std::size_t failing() const { return retry_alone_.size() + failed_alone_.size(); }
  /// How long to leave the sink alone.
  [[nodiscard]] Duration delay() const;

  void succeeded(Time now);
  /// Takes the batch, or returns false if it is poison. Unless `patient`, attempts alone decide.
  bool failed(const Batch& batch, Time now, bool patient);
  /// The item has a new value, which must not wait out a long pause.
  void renew(const ItemPtr& item);
  /// Takes poison that must stay queued. It is tried again now and then.
  void keep_poison(ItemPtr item, Time now);
  /// Makes everything due.
  void hurry(Time now);

 private:
  std::optional<Batch> next_timed(Time now);
  std::optional<Batch> next_in_turn(Time now);
  void split(Batch batch);
  /// Notes that the item has failed alone. Returns false if that may be part of an outage.
  bool note_failure(Item& item, Time now) const;
  /// The most that one failure adds to an item's age.
  [[nodiscard]] Duration longest_step() const;
  void retry_alone(ItemPtr item, Time due);

  int attempts_;
  Duration give_up_after_;
  bool timed_first_ = false;
  std::uint64_t successes_ = 0;
  /// Failures since the last success, not counting those on the way down to a single item.
  int streak_ = 0;
  /// Something new has failed since the last success, so this may be an outage.
  bool in_doubt_ = false;
  /// How many more bad items the halving may find in a row before that counts in `streak_`.
  int allowance_ = 0;
  Time retry_at_;
  /// Tried first to last, when `retry_at_` allows.
  std::deque<Batch> batches_;
  /// Held back from a split, so that some write is left to succeed after a suspect has failed.
  std::deque<Batch> canaries_;
  /// They have failed alone, and nothing has succeeded since.
  std::deque<Batch> failed_alone_;
  /// Something has succeeded since. Each has a time of its own.
  std::multimap<Time, ItemPtr> retry_alone_;
  std::multimap<Time, ItemPtr> poisoned_;
};

}  // namespace fanhub::queue
