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
#include "groups/ack_tracker.hpp"
#include "groups/consumer_options.hpp"
#include "groups/group_commands.hpp"
#include "groups/key_reader.hpp"

namespace fanhub {

/// Turns a group's entries into keyed deliveries, and gathers them for the queue. It finds the
/// entries that are poison before any handler sees them.
class DeliveryBuilder {
 public:
  using Counts = std::span<const stream::GroupCommands::Pending>;

  DeliveryBuilder(const ConsumerOptions& options, KeyReader& reader)
      : options_(options), reader_(reader) {}

  /// Entries that do not fit, or whose attempts are spent, are poison from the start. Of records
  /// with one key only the last is queued: the others are superseded at once. New entries have no
  /// `counts`.
  void add(std::span<const Entry> entries, Counts counts, AckTracker& tracker,
           std::deque<Poison>& poison);
  /// Puts what has gathered into the queue in one step, so that none of it is written early.
  void hand_over();
  void clear();
  /// In the last entries that were added.
  [[nodiscard]] std::size_t records_per_entry() const { return records_per_entry_; }

 private:
  /// Returns whether the entry needs nothing more done than to be acknowledged in its turn.
  bool add(const Entry& entry, EntryId id, Attempts attempts, AckTracker& tracker,
           std::deque<Poison>& poison);
  /// Of the deliveries after the first `older`, each takes the place of an older one with its key.
  void drop_superseded(std::ptrdiff_t older);
  [[nodiscard]] AckTracker::Suspicion suspicion(Attempts attempts) const;

  const ConsumerOptions& options_;
  KeyReader& reader_;
  /// The keys that one call of `add` has met.
  boost::unordered_flat_set<std::string_view, TextHash> keys_;
  Arena key_texts_;
  std::vector<std::pair<std::string, std::unique_ptr<queue::Delivery>>> gathered_;
  /// Where the first `indexed_` of them are.
  TextMap<std::ptrdiff_t> by_key_;
  std::ptrdiff_t indexed_ = 0;
  std::size_t records_ = 0;
  std::size_t records_per_entry_ = 1;
};

}  // namespace fanhub
