#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <unordered_map>
#include <variant>

#include "hub/encoded_batch.hpp"
#include "os/clock.hpp"

namespace fanhub {

/// What one subscriber has been given and has not consumed: records and gaps, in order.
/// Mailboxes consume it by the record, sockets by the byte. Not thread-safe.
class Backlog {
 public:
  static constexpr std::size_t any_number = std::numeric_limits<std::size_t>::max();

  /// It takes whole batches, so it can pass `limit` by one of them.
  void open(std::shared_ptr<BufferedBytes> budget, std::size_t limit);
  /// The consumer gets records only by a *release* of all that wait, at most once in this period,
  /// or sooner if they press on the limit or are a snapshot. With zero it gets each at once.
  void throttle(Clock::duration period);
  [[nodiscard]] Clock::duration period() const { return period_; }

  // For the hub.

  [[nodiscard]] bool has_room() const { return !parked_ && weight_ < limit_; }
  [[nodiscard]] std::size_t weight() const { return weight_; }
  /// Whether there is room for catching up. If not, `progressed` will say when there is.
  bool has_room_or_notify();
  /// Whether no record is left. If one is, `progressed` will say when none is.
  bool is_drained_or_notify();
  void put(std::span<const Slice> slices);
  /// Returns false if the gap only widened one that already waits.
  bool put(Gap gap);

  struct Shed {
    /// Where each stream must be read from again.
    std::map<StreamTag, Mark> rewinds;
    /// The first retained record that must be given again, if any.
    std::optional<std::int64_t> snapshot_serial;
    /// New gaps, for what cannot be read again.
    std::int64_t gaps = 0;
  };
  /// Gives up every record, and has no room until the consumer shows life.
  Shed shed();
  /// The serial of the oldest slice that this keeps alive.
  [[nodiscard]] std::optional<std::uint64_t> oldest_slice() const;
  /// The serials of the first and the last slice of those that wait, if any does.
  [[nodiscard]] std::optional<std::pair<std::uint64_t, std::uint64_t>> waiting_slices() const;
  /// Moves `position` back to before everything that waits here.
  /// A caller that knows how many `streams` there can be spares it the rest of a long backlog.
  void hold_back(Position& position, std::size_t streams = any_number) const;
  /// Forgets everything but the rest of a begun record.
  void clear();

  // For the consumer.

  [[nodiscard]] bool empty() const { return items_.empty() && !begun(); }
  /// Whether the consumer can take something now, if need be after a `release`.
  [[nodiscard]] bool ready() const { return available() || release_is_due(); }
  /// The same without one.
  [[nodiscard]] bool available() const;
  [[nodiscard]] bool release_is_due() const;
  [[nodiscard]] bool is_pressed() const { return resume_at_ || weight_ > limit_ / 2; }
  void release(Clock::time_point now);
  /// When the period since the last release ends.
  [[nodiscard]] Clock::time_point release_at() const { return release_at_; }
  void set_release_at(Clock::time_point time) { release_at_ = time; }
  /// Makes the next release due now.
  void hurry() { release_at_ = {}; }
  /// It has been shed, and gets nothing until the consumer calls `progressed`.
  [[nodiscard]] bool parked() const { return parked_; }
  /// Whether the consumer has part of a record.
  [[nodiscard]] bool begun() const { return !rest_copy_.empty() || !rest_.empty(); }
  /// The gap that comes next, if one does.
  [[nodiscard]] const Gap* next_gap() const;
  std::optional<Gap> take_gap();
  /// Up to `most` records, unless a gap comes first.
  std::optional<Slice> take(std::size_t most);
  /// Fills `out` with bytes from before the next gap, or with the rest of a begun record alone.
  /// Returns how many pieces there are.
  std::size_t peek(std::span<std::string_view> out, bool begun_only);
  /// For bytes that the last `peek` on this thread has shown.
  void consume(std::size_t bytes);
  void abandon_begun() { consume(rest_copy_.size() + rest_.size()); }
  /// To be called after consuming, or trying to. True if the hub must be told to resume.
  bool progressed();

 private:
  using Item = std::variant<Slice, Gap>;
  using Items = std::list<Item>;
  using KeyIndex = std::unordered_map<std::string_view, Items::iterator>;

  [[nodiscard]] std::size_t keys() const { return by_key_ ? by_key_->size() : 0; }
  bool is_within_or_notify(std::size_t weight);
  void consume_stored(std::size_t bytes);
  void consume_spliced(std::size_t bytes);
  /// Removes some or all of the first slice's records.
  void drop_records(std::size_t count);
  void pop_front();
  void remove_front();
  void sort_round();
  void account();

  Items items_;
  std::size_t weight_ = 0;
  std::size_t limit_ = 0;
  std::optional<Charge> charge_;

  /// The rest of a begun record: bytes of its own, and then bytes of a batch.
  std::string rest_copy_;
  std::string_view rest_;
  std::shared_ptr<const EncodedBatch> rest_owner_;
  std::uint64_t rest_serial_ = 0;

  /// For `latest`: the items after the last gap, by key, or null. A newer record takes the older
  /// one's place in line, so a busy key cannot be put off forever.
  std::unique_ptr<KeyIndex> by_key_;
  std::size_t left_in_round_ = 0;
  /// The greatest serial that has been consumed.
  std::uint64_t newest_taken_ = 0;

  Clock::duration period_{};
  Clock::time_point release_at_;
  /// How many of the first items the consumer may take.
  std::size_t released_ = any_number;

  bool parked_ = false;
  /// The weight at or below which the hub wants to be told to resume, if it does.
  std::optional<std::size_t> resume_at_;
};

}  // namespace fanhub
