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
#include "hub/settings.hpp"
#include "record/decoder.hpp"
#include "runtime/ledger.hpp"
#include "runtime/work.hpp"

namespace fanhub {

/// Turns a group's entries into keyed deliveries, and gathers them for the queue.
class Intake {
 public:
  Intake(const Work& work, const HubSettings& hub, std::size_t stream)
      : work_(work), decoder_(hub.layout), stream_(hub.streams[stream]), serial_(stream << 48U) {}

  /// Entries that cannot be decoded, or lack part of their key, are poison from the start. Of those
  /// with one key only the last is queued: the others are superseded at once.
  void add(std::span<const Entry> entries, Ledger& ledger, std::deque<Poison>& poison);
  /// Puts what has gathered into the queue in one step, so that none of it is written early.
  void hand_over();
  void clear() { gathered_.clear(); }

 private:
  /// Returns whether the entry needs nothing more done than to be acknowledged in its turn.
  bool add(const Entry& entry, EntryId id, Ledger& ledger, std::deque<Poison>& poison);
  /// Returns what is wrong, if anything.
  std::optional<std::string> write_key(const Record& record);

  const Work& work_;
  Decoder decoder_;
  std::string stream_;
  /// Unique among the streams that share a queue.
  std::uint64_t serial_;
  Bytes key_;
  /// The keys that one call of `add` has met.
  boost::unordered_flat_set<std::string_view, TextHash> keys_;
  Arena key_texts_;
  std::vector<std::pair<std::string, std::unique_ptr<queue::Delivery>>> gathered_;
};

}  // namespace fanhub
