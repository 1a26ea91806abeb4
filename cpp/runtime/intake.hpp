#pragma once

#include <deque>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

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

  /// Entries that cannot be decoded, or lack part of their key, are poison from the start.
  void add(std::span<const Entry> entries, Ledger& ledger, std::deque<Poison>& poison);
  /// Puts what has gathered into the queue in one step, so that none of it is written early.
  void hand_over();
  void clear() { gathered_.clear(); }

 private:
  /// Returns what is wrong, if anything.
  std::optional<std::string> write_key(const Record& record);

  const Work& work_;
  Decoder decoder_;
  std::string stream_;
  /// Unique among the streams that share a queue.
  std::uint64_t serial_;
  Bytes key_;
  std::vector<std::pair<std::string, std::unique_ptr<queue::Delivery>>> gathered_;
};

}  // namespace fanhub
