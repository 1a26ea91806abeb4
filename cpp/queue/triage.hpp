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
/// A lot that fails twice is halved until its bad items are alone. An item is poison once it has
/// failed alone both before and after another write succeeded, often enough and for long enough.
/// While nothing succeeds, nothing can be poison, that time stands still, and attempts slow down.
class Triage {
 public:
  /// `attempts` is how often, at least, an item must fail alone to be poison, and
  /// `give_up_after` for how long.
  Triage(int attempts, Duration give_up_after)
      : attempts_(attempts), give_up_after_(give_up_after) {}

  std::optional<Lot> next(Time now);
  /// When `next` will have something.
  [[nodiscard]] std::optional<Time> due() const;
  /// Whether there is nothing but poison, and items that this flush does not wait for.
  [[nodiscard]] bool hopeless(std::uint64_t flush) const;
  /// Whether the item has failed while others succeeded, and is being given time.
  [[nodiscard]] static bool aging(const Item& item) {
    return item.failing && item.failing->age > Duration::zero();
  }
  /// About how many items have failed alone, and wait for another try.
  [[nodiscard]] std::size_t failing() const { return accused_.size() + suspects_.size(); }
  /// How long to leave the sink alone.
  [[nodiscard]] Duration delay() const;

  void succeeded(Time now);
  /// Takes the lot, or returns false if it is poison. Unless `patient`, attempts alone decide.
  bool failed(const Lot& lot, Time now, bool patient);
  /// The item has a new value, which must not wait out a long pause.
  void renew(const ItemPtr& item);
  /// Takes poison that must stay queued. It is tried again now and then.
  void condemn(ItemPtr item, Time now);
  /// Makes everything due.
  void hurry(Time now);

 private:
  std::optional<Lot> next_timed(Time now);
  std::optional<Lot> next_in_turn(Time now);
  void split(Lot lot);
  /// Notes that the item has failed alone. Returns false if that may be part of an outage.
  bool note_failure(Item& item, Time now) const;
  /// The most that one failure adds to an item's age.
  [[nodiscard]] Duration longest_step() const;
  void accuse(ItemPtr item, Time due);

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
  std::deque<Lot> lots_;
  /// Held back from a split, so that some write is left to succeed after a suspect has failed.
  std::deque<Lot> witnesses_;
  /// They have failed alone, and nothing has succeeded since.
  std::deque<Lot> suspects_;
  /// Something has succeeded since. Each has a time of its own.
  std::multimap<Time, ItemPtr> accused_;
  std::multimap<Time, ItemPtr> condemned_;
};

}  // namespace fanhub::queue
