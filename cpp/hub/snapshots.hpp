#pragma once

#include <span>

#include "hub/batch_encoder.hpp"
#include "hub/retained.hpp"
#include "hub/subscriber_registry.hpp"
#include "record/decoder.hpp"

namespace fanhub {

/// Keeps the retained records, and gives them to subscribers that ask for a snapshot: a step at a
/// time, and to a socket only as fast as it reads. A subscriber is held in its streams meanwhile,
/// and then catches up.
class Snapshots {
 public:
  Snapshots(const HubSettings& settings, SubscriberRegistry& registry, BatchEncoder& encoder,
            Log& log);

  /// Only for a hub with `retain`.
  void retain(const Record& record);

  /// *Warming* is reading a stream backwards for its retained records. Snapshots wait until every
  /// stream's has ended.
  void begin_warming() { ++warming_; }
  /// Takes entries, newest first. Returns false once there is no room for more.
  bool warm(std::string_view stream, std::span<const Entry> entries);
  void end_warming();
  [[nodiscard]] bool warming() const { return warming_ > 0; }

  /// For a new subscriber. A snapshot that takes only one step is given at once.
  void begin(Subscriber& subscriber);
  /// Whether `step` has something to do. The Engine calls that, in turns, for as long as this
  /// holds.
  [[nodiscard]] bool due() const { return warming_ == 0 && registry_.has_snapshot_turn(); }
  /// Gives the next subscriber in line its next records.
  void step();

  void add_stats(Stats& stats) const;

 private:
  /// It lasts until the next call.
  std::string_view key_of(const Record& record);
  /// Returns whether there may be more.
  bool give_some(Subscriber& subscriber);
  void warn_of_full_cache();

  SubscriberRegistry& registry_;
  BatchEncoder& encoder_;
  Log& log_;
  Decoder decoder_;
  std::string key_field_;
  Retained retained_;
  Bytes key_;
  std::size_t warming_ = 0;
  std::int64_t evicted_ = 0;
};

}  // namespace fanhub
