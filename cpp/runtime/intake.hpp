#pragma once

#include <boost/unordered/unordered_flat_set.hpp>
#include <deque>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "base/arena.hpp"
#include "base/text_map.hpp"
#include "runtime/key_reader.hpp"
#include "runtime/ledger.hpp"
#include "runtime/work.hpp"
#include "stream/membership.hpp"

namespace fanhub {

/// Turns a group's entries into keyed deliveries, and gathers them for the queue.
class Intake {
 public:
  using Counts = std::span<const stream::Membership::Pending>;

  Intake(const Work& work, KeyReader& reader) : work_(work), reader_(reader) {}

  /// Entries that do not fit, or whose attempts are spent, are poison from the start. Of those
  /// with one key only the last is queued: the others are superseded at once. New entries have no
  /// `counts`.
  void add(std::span<const Entry> entries, Counts counts, Ledger& ledger,
           std::deque<Poison>& poison);
  /// Puts what has gathered into the queue in one step, so that none of it is written early.
  void hand_over();
  void clear() { gathered_.clear(); }

 private:
  /// Returns whether the entry needs nothing more done than to be acknowledged in its turn.
  bool add(const Entry& entry, EntryId id, Attempts attempts, Ledger& ledger,
           std::deque<Poison>& poison);
  [[nodiscard]] Ledger::Suspicion suspicion(Attempts attempts) const;

  const Work& work_;
  KeyReader& reader_;
  /// The keys that one call of `add` has met.
  boost::unordered_flat_set<std::string_view, TextHash> keys_;
  Arena key_texts_;
  std::vector<std::pair<std::string, std::unique_ptr<queue::Delivery>>> gathered_;
};

}  // namespace fanhub
