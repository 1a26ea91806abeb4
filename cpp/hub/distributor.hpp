#pragma once

#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "hub/batch_encoder.hpp"
#include "hub/local_batch.hpp"
#include "hub/snapshots.hpp"
#include "hub/subscriber_registry.hpp"
#include "record/decoder.hpp"

namespace fanhub {

/// Takes a page to those who want it: decodes the entries that are watched, has them encoded, and
/// offers each subscriber its slices.
class Distributor {
 public:
  Distributor(const HubSettings& settings, SubscriberRegistry& registry, BatchEncoder& encoder,
              Snapshots& snapshots, Log& log);

  /// The part of a page that is to be distributed. `base` is as in Continuity.
  struct Entries {
    StreamTag stream;
    std::span<const Entry> entries;
    std::int64_t base;
    /// The entries are new, so live subscribers get them as well as those that catch up.
    bool live;
    /// The stream has more, which is being read already.
    bool more = false;
  };

  /// Each subscriber that is `catching_up` must have its `step` set. Afterwards it has taken that
  /// step, or waits for another page if this one has cost too much.
  void distribute(const Entries& page, std::span<Subscriber* const> catching_up);
  void distribute(const LocalBatch& dispatched);

  struct Counts {
    std::int64_t unwatched = 0;
    std::int64_t rejected = 0;
  };
  /// By stream, why its first entry was rejected, while none of its entries has been accepted.
  [[nodiscard]] const std::map<StreamTag, std::string>& misfits() const { return misfits_; }
  void forget(StreamTag stream);
  void count_unwatched(std::int64_t entries) { counts_.unwatched += entries; }
  [[nodiscard]] const Counts& counts() const { return counts_; }

 private:
  void begin(StreamTag stream);
  void encode(const Entries& page);
  /// Null if nobody takes the topic's records from this page.
  const BatchEncoder::Audiences* audiences_of(std::string_view topic, bool live);
  void reject(const Entries& page, const Entry& entry);

  void serve(const Feed& feed, const Entries& page);
  /// Returns false if the subscriber has no room.
  bool offer_live(Subscriber& subscriber, const Entries& page, std::span<const Slice> slices);
  void take_step(Subscriber& subscriber, StreamTag stream, std::span<Slice> slices);
  void set_prefix(const Subscriber& subscriber, StreamTag stream, std::span<Slice> slices);
  void settle_deferred(const Entries& page);

  const HubSettings& settings_;
  SubscriberRegistry& registry_;
  BatchEncoder& encoder_;
  Snapshots& snapshots_;
  Log& log_;
  Decoder decoder_;
  Counts counts_;
  /// The streams of which an entry has been accepted.
  std::set<StreamTag> fitting_;
  std::map<StreamTag, std::string> misfits_;
  std::vector<const Sink*> deferring_;
  std::size_t deferred_entries_ = 0;

  // The page in hand.
  std::uint64_t page_ = 0;
  /// About how many nanoseconds have gone into queueing slices for `latest`.
  std::size_t latest_work_ = 0;
  /// The position prefix of those who are live in every other stream, once it is needed.
  std::shared_ptr<const ChargedText> live_prefix_;
  std::vector<Feed*> matches_;
  std::vector<const TopicFeeds*> pattern_matches_;
  /// Holds the audiences of topics that match patterns, by all that they match.
  boost::unordered_flat_map<std::vector<const TopicFeeds*>, TopicFeeds> by_matches_;
  std::vector<Field> fields_;
};

}  // namespace fanhub
