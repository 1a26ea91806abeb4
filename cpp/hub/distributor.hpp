#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <set>
#include <span>
#include <string_view>
#include <vector>

#include "hub/batch_encoder.hpp"
#include "hub/local_batch.hpp"
#include "hub/retained.hpp"
#include "hub/subscriber_registry.hpp"
#include "sync/log.hpp"

namespace fanhub {

/// Carries a batch to those who want it: decodes what is watched, formats it, and hands it over.
class Distributor {
 public:
  Distributor(const HubSettings& settings, SubscriberRegistry& registry, Log& log);

  /// Entries of one stream. `base` is as in a Continuity.
  struct EntryBatch {
    std::size_t stream;
    std::span<const Entry> entries;
    std::int64_t base;
    /// The entries are new, so live subscribers get them as well as the feeds' subscribers that
    /// catch up.
    bool live;
    /// The stream has more, which is being read already.
    bool more = false;
  };
  /// Each subscriber's catch-up must have `after_page` set; afterwards it stands there, or has
  /// rejoined.
  void deliver(const EntryBatch& batch, std::span<Subscriber* const> catching_up);
  void deliver(const LocalBatch& local_batch);
  /// Leaves out records that were retained after `serial`, which the subscriber gets otherwise.
  void deliver_snapshot(Subscriber& subscriber, std::int64_t serial);
  [[nodiscard]] std::int64_t retained_serial() const { return retained_ ? retained_->serial() : 0; }
  /// Offers entries, newest first, to the retained cache. Returns false once that is full.
  bool warm(std::size_t stream, std::span<const Entry> entries);

  struct Counts {
    std::int64_t unwatched = 0;
    std::int64_t rejected = 0;
    std::int64_t evicted = 0;
  };
  /// Why the stream's first entry was rejected, while none of its entries has been accepted.
  [[nodiscard]] const std::optional<std::string>& misfit(std::size_t stream) const {
    return fits_[stream].problem;
  }
  void count_unwatched(std::int64_t entries) { counts_.unwatched += entries; }
  [[nodiscard]] const Counts& counts() const { return counts_; }
  [[nodiscard]] std::size_t retained() const { return retained_ ? retained_->size() : 0; }

 private:
  struct Fit {
    bool seen = false;
    std::optional<std::string> problem;
  };

  void stage(const EntryBatch& batch);
  void find_feeds(std::string_view topic, std::size_t stream, EntryId id, bool catching_up_only);
  void give_prefix(Feed& feed, std::size_t stream);
  void reject(const EntryBatch& batch, const Entry& entry);
  void add(const Record& record, const Context* context = nullptr);
  void check_key(const Record& record, const char* option, const std::optional<std::string>& field);
  void retain(const Record& record);
  void warn_of_full_cache();
  void offer_live(const Feed& feed, const EntryBatch& batch, std::span<const Slice> slices);
  void settle_deferred(const EntryBatch& batch);
  void serve(Subscriber& subscriber, std::size_t stream, std::span<const Slice> slices);

  const HubSettings& settings_;
  SubscriberRegistry& registry_;
  Log& log_;
  Decoder decoder_;
  BatchEncoder encoder_;
  std::optional<Retained> retained_;
  Counts counts_;
  std::vector<Fit> fits_;
  std::vector<Feed*> matches_;
  std::vector<const Sink*> deferring_;
  std::size_t deferred_entries_ = 0;
  std::vector<Field> fields_;
  /// Those of the batch in hand. Feeds with equal ones share their records' bytes.
  std::set<std::string> prefixes_;
  const std::string* shared_prefix_ = nullptr;
};

}  // namespace fanhub
