#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <set>
#include <span>
#include <string_view>
#include <vector>

#include "base/log.hpp"
#include "hub/parcel.hpp"
#include "hub/retained.hpp"
#include "hub/roster.hpp"
#include "hub/staging.hpp"

namespace fanhub {

/// Carries a batch to those who want it: decodes what is watched, formats it, and hands it over.
class Courier {
 public:
  Courier(const HubSettings& settings, Roster& roster, Log& log);

  /// Entries of one stream. `base` is as in a Verdict.
  struct Batch {
    std::size_t stream;
    std::span<const Entry> entries;
    std::int64_t base;
    /// The entries are new, so live subscribers get them as well as the feeds' takers.
    bool live;
    /// The stream has more, which is being read already.
    bool more = false;
  };
  /// Each taker's trail must have `taking` set; afterwards it stands there, or has rejoined.
  void deliver(const Batch& batch, std::span<Subscriber* const> takers);
  void deliver(const Parcel& parcel);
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

  void stage(const Batch& batch);
  void find_feeds(std::string_view topic, std::size_t stream, EntryId id, bool takers_only);
  void give_stem(Feed& feed, std::size_t stream);
  void reject(const Batch& batch, const Entry& entry);
  void add(const Record& record, const Context* context = nullptr);
  void check_key(const Record& record, const char* option, const std::optional<std::string>& field);
  void retain(const Record& record);
  void warn_of_full_cache();
  void offer_live(const Feed& feed, const Batch& batch, std::span<const Slice> slices);
  void settle_deferred(const Batch& batch);
  void serve(Subscriber& taker, std::size_t stream, std::span<const Slice> slices);

  const HubSettings& settings_;
  Roster& roster_;
  Log& log_;
  Decoder decoder_;
  Staging staging_;
  std::optional<Retained> retained_;
  Counts counts_;
  std::vector<Fit> fits_;
  std::vector<Feed*> matches_;
  std::vector<const Sink*> deferring_;
  std::size_t deferred_entries_ = 0;
  std::vector<Field> fields_;
  /// Those of the batch in hand. Feeds with equal ones share their records' bytes.
  std::set<std::string> stems_;
  const std::string* shared_stem_ = nullptr;
};

}  // namespace fanhub
