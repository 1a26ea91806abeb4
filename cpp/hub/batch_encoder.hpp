#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "hub/encoded_batch.hpp"
#include "hub/live_streams.hpp"
#include "hub/subscriber.hpp"
#include "sync/log.hpp"

namespace fanhub {

/// Encodes the records of one page, each once for each format, and makes every feed's slices.
///
/// An *audience* is a set of feeds with one format, and the records that go to exactly those. It
/// has one batch, which its feeds share. A feed in several audiences gets slices of theirs, and a
/// batch of its own only for stretches that are too short to be worth a slice.
///
/// Say 2,000 sockets each want "all" and a topic of their own. The records of "all" have one
/// audience of 2,000 feeds, and are stored once. A socket whose own topic has a record in the page
/// gets three slices: "all" before it, that record, and "all" after it.
class BatchEncoder {
 public:
  using Audiences = std::vector<std::uint32_t>;

  BatchEncoder(const LiveStreams& streams, std::shared_ptr<BufferedBytes> budget, Log& log);

  /// Starts a page of `stream`, which is `no_stream` for dispatched records and snapshots.
  void begin(StreamTag stream, bool snapshot = false);
  /// Replaces `audiences` with those of a record that goes to these feeds, which it reorders.
  void find_audiences(std::span<Feed*> feeds, Audiences& audiences);
  /// `context` must last until `end`.
  void add(const Record& record, const Audiences& audiences, const Context* context = nullptr);
  /// The feeds that are in an audience.
  [[nodiscard]] std::span<Feed* const> feeds() const { return feeds_; }
  /// The feed's records; for `latest`, a slice for the newest of each key. They last until the next
  /// call.
  std::span<Slice> slices_for(const Feed& feed);
  /// Whether the feed's slices must be given each subscriber's position prefix.
  [[nodiscard]] bool needs_prefix(const Feed& feed) const {
    return positions_of(feed) == Positions::spliced;
  }
  /// About how many nanoseconds of this page have gone into work for single feeds.
  [[nodiscard]] std::size_t unshared_work() const { return unshared_work_; }
  void end();

 private:
  /// A record's number in `encoded_`.
  using Index = std::uint32_t;

  struct Encoded {
    [[nodiscard]] std::size_t size() const { return item.end - begin; }
    [[nodiscard]] bool large() const { return size() > max_copied_bytes; }

    /// These two are offsets into `bytes_`.
    std::size_t begin;
    EncodedBatch::Item item;
    const Context* context;
    /// Its offset in `packed_`, if its audience is selective.
    std::size_t packed;
    std::uint32_t audience;
    /// Its index in the audience's batch, unless it is large.
    std::uint32_t place;
  };

  /// What a feed's records say of their place, as in RecordPosition.
  enum class Positions : std::uint8_t { none, whole, spliced, mark_only };

  struct Audience {
    Positions positions = Positions::none;
    std::vector<Feed*> feeds;
    std::vector<Index> records;
    /// How many of the records are not large, and so are in the batch.
    std::uint32_t batched = 0;
    /// Some feed picks among the records, with `latest`, exclusions or a filter of its own.
    bool selective = false;
    /// The filter of all of its feeds, if they have the same. It then has only records that match.
    const Filter* where = nullptr;
    std::shared_ptr<const EncodedBatch> batch;
  };
  [[nodiscard]] Positions positions_of(const Feed& feed) const;
  std::uint32_t audience_of(std::span<Feed* const> feeds);

  RecordPosition position_of(const Record& record, Positions positions);
  void pick(const Feed& feed);
  void drop_unmatched(const Filter& where);
  void slice_newest(const std::string& field);
  void slice_in_order();
  void add_slice(std::shared_ptr<const EncodedBatch> batch, std::size_t first, std::size_t count);

  const std::shared_ptr<const EncodedBatch>& batch_of(Audience& audience);
  const std::shared_ptr<const EncodedBatch>& batch_of(Index record);
  [[nodiscard]] std::shared_ptr<const EncodedBatch> copy(std::span<const Index> records) const;
  std::shared_ptr<const EncodedBatch> share_large(std::shared_ptr<const EncodedBatch> batch);

  const LiveStreams& streams_;
  std::shared_ptr<BufferedBytes> budget_;
  Log& log_;
  std::uint64_t serial_ = 0;
  /// The large records that subscribers hold, so that one that is read again is not held twice.
  std::multimap<RecordId, std::weak_ptr<const EncodedBatch>> large_;
  std::size_t sweep_large_at_ = 0;

  // The page in hand.
  StreamTag stream_ = no_stream;
  /// What comes before the mark in a position of this stream alone. Made when it is first needed.
  std::string only_prefix_;
  bool snapshot_ = false;
  Bytes bytes_;
  Bytes packed_;
  std::vector<Encoded> encoded_;
  /// Those past `audience_count_` are spare, and keep their memory for the next page.
  std::vector<Audience> audiences_;
  std::uint32_t audience_count_ = 0;
  std::vector<Feed*> feeds_;
  /// By record, for those that have a batch to themselves.
  std::vector<std::shared_ptr<const EncodedBatch>> singles_;
  std::size_t unshared_work_ = 0;

  // The feed in hand.
  std::vector<Index> picks_;
  std::vector<std::uint64_t> picked_bits_;
  std::vector<Slice> slices_;
  std::string position_;
};

}  // namespace fanhub
