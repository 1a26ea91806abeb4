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
/// failed alone both before and after another write succeeded. While nothing succeeds, nothing can
/// be poison, and attempts slow down.
class Triage {
 public:
  /// `attempts` is how often, at least, an item must fail alone to be poison.
  explicit Triage(int attempts) : attempts_(attempts) {}

  std::optional<Lot> next(Time now);
  /// When `next` will have something.
  [[nodiscard]] std::optional<Time> due() const;
  /// Whether there is nothing but poison.
  [[nodiscard]] bool hopeless() const;
  /// How long to leave the sink alone.
  [[nodiscard]] Duration delay() const;

  void succeeded(Time now);
  /// Takes the lot, or returns false if it is poison.
  bool failed(const Lot& lot, Time now);
  /// Takes poison that must stay queued. It is tried again now and then.
  void condemn(ItemPtr item, Time now);
  /// Makes everything due.
  void hurry(Time now);

 private:
  void split(Lot lot);

  int attempts_;
  std::uint64_t successes_ = 0;
  /// Failures since the last success, not counting those on the way down to a single item.
  int streak_ = 0;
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
