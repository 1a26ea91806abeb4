#include "hub/backlog.hpp"

#include <algorithm>
#include <iterator>
#include <set>
#include <utility>

#include "hub/splice_buffer.hpp"

namespace fanhub {
namespace {

// Roughly what a list node takes, beside the batch that it points to; and an index entry for its
// key.
constexpr std::size_t item_cost = 128;
constexpr std::size_t key_cost = 96;

thread_local SpliceBuffer spliced;

std::size_t weight_of(const Slice& slice) { return slice.bytes().size() + item_cost; }

}  // namespace

void Backlog::open(std::shared_ptr<BufferedBytes> budget, std::size_t limit) {
  charge_.emplace(std::move(budget));
  limit_ = limit;
  account();
}

void Backlog::throttle(Clock::duration period) {
  period_ = period;
  released_ = period == Clock::duration::zero() ? any_number : 0;
}

bool Backlog::available() const {
  return begun() || (!items_.empty() && (released_ > 0 || next_gap() != nullptr));
}

bool Backlog::release_is_due() const {
  if (released_ > 0 || items_.empty()) return false;
  const auto* const first = std::get_if<Slice>(&items_.front());
  return (first != nullptr && first->batch->snapshot) || is_pressed() ||
         Clock::now() >= release_at_;
}

void Backlog::release(Clock::time_point now) {
  released_ = items_.size();
  release_at_ = now + period_;
}

bool Backlog::has_room_or_notify() {
  // The other half stays free for dispatched events, which cannot wait in Redis.
  return is_within_or_notify(limit_ / 2);
}

bool Backlog::is_drained_or_notify() { return is_within_or_notify(0); }

bool Backlog::is_within_or_notify(std::size_t weight) {
  resume_at_ = parked_ || weight_ > weight ? std::optional(weight) : std::nullopt;
  return !resume_at_;
}

bool Backlog::progressed() {
  parked_ = false;
  return resume_at_ && is_within_or_notify(*resume_at_);
}

void Backlog::put(std::span<const Slice> slices) {
  for (const Slice& slice : slices) {
    weight_ += weight_of(slice);
    const std::string_view key = slice.key ? slice.key->text : std::string_view();
    if (!key.empty() && !by_key_) by_key_ = std::make_unique<KeyIndex>();
    auto older = key.empty() ? KeyIndex::node_type() : by_key_->extract(key);
    if (older) {
      weight_ -= weight_of(std::get<Slice>(*older.mapped()));
      *older.mapped() = slice;
      older.key() = key;
      by_key_->insert(std::move(older));
    } else {
      items_.emplace_back(slice);
      if (!key.empty()) by_key_->emplace(key, std::prev(items_.end()));
    }
  }
  account();
}

bool Backlog::put(Gap gap) {
  // When a flush takes thousands of streams, one gap of no stream stands for all but the first.
  constexpr std::size_t most_in_a_row = 64;
  std::size_t in_a_row = 0;
  for (auto item = items_.rbegin(); item != items_.rend(); ++item, ++in_a_row) {
    Gap* const earlier = std::get_if<Gap>(&*item);
    if (earlier == nullptr) break;
    if (earlier->stream == gap.stream) {
      earlier->absorb(gap);
      return false;
    }
  }
  if (in_a_row > most_in_a_row) return false;
  if (in_a_row == most_in_a_row) gap = {.cause = gap.cause};
  by_key_.reset();
  items_.emplace_back(gap);
  account();
  return true;
}

Backlog::Shed Backlog::shed() {
  Shed shed;
  // With `latest`, a record may have overtaken older ones. Reading those again would repeat it.
  const bool overtaken = waiting_slices().value_or(std::pair(0, 0)).first < newest_taken_;
  by_key_.reset();
  for (const Item& item : std::exchange(items_, {})) {
    if (const auto* const slice = std::get_if<Slice>(&item)) {
      const EncodedBatch& batch = *slice->batch;
      if (batch.snapshot) {
        const std::int64_t serial = batch.items[slice->first].count;
        shed.snapshot_serial = std::min(serial, shed.snapshot_serial.value_or(serial));
      } else if (batch.stream == no_stream) {
        shed.gaps += put(Gap{}) ? 1 : 0;
      } else if (slice->key && overtaken) {
        shed.gaps += put(Gap{.stream = batch.stream, .since = slice->start()}) ? 1 : 0;
      } else {
        Mark& rewind = shed.rewinds.try_emplace(batch.stream, slice->start()).first->second;
        if (slice->key && slice->start().precedes(rewind)) rewind = slice->start();
      }
      continue;
    }
    // Reading again finds a loss in Redis again. The gap of an older copy moves ahead of
    // the records. No other gap can be read across, so it takes in the records before it.
    Gap gap = std::get<Gap>(item);
    const bool in_redis = gap.cause == Gap::Cause::trimmed || gap.cause == Gap::Cause::deleted ||
                          gap.cause == Gap::Cause::unsure;
    if (in_redis && shed.rewinds.contains(gap.stream)) continue;
    if (const auto before = shed.rewinds.find(gap.stream); before != shed.rewinds.end()) {
      gap.since = before->second;
      if (!gap.older_copy) shed.rewinds.erase(before);
    }
    put(gap);
  }
  if (rest_.size() <= max_copied_bytes) {
    rest_copy_ += std::exchange(rest_, {});
    rest_owner_.reset();
  }
  throttle(period_);
  hurry();
  weight_ = 0;
  parked_ = true;
  account();
  return shed;
}

std::optional<std::uint64_t> Backlog::oldest_slice() const {
  if (rest_owner_) return rest_serial_;
  for (const Item& item : items_) {
    if (const auto* const slice = std::get_if<Slice>(&item)) return slice->serial;
  }
  return std::nullopt;
}

std::optional<std::pair<std::uint64_t, std::uint64_t>> Backlog::waiting_slices() const {
  std::optional<std::pair<std::uint64_t, std::uint64_t>> range;
  for (const Item& item : items_) {
    if (const auto* const slice = std::get_if<Slice>(&item)) {
      const std::uint64_t serial = slice->serial;
      const auto [first, last] = range.value_or(std::pair(serial, serial));
      range = {std::min(first, serial), std::max(last, serial)};
    }
  }
  return range;
}

void Backlog::hold_back(Position& position, std::size_t streams) const {
  std::set<StreamTag> settled;
  std::set<StreamTag> seen;
  for (const Item& item : items_) {
    if (settled.size() == streams) break;
    const auto* const slice = std::get_if<Slice>(&item);
    const StreamTag stream = slice != nullptr ? slice->batch->stream : std::get<Gap>(item).stream;
    if (stream == no_stream || settled.contains(stream)) continue;
    const Mark mark = slice != nullptr ? slice->start() : std::get<Gap>(item).since;
    if (seen.insert(stream).second || mark.precedes(position[stream])) position[stream] = mark;
    // Only records kept for `latest` can be followed by earlier ones.
    if (slice == nullptr || !slice->key) settled.insert(stream);
  }
}

void Backlog::clear() {
  by_key_.reset();
  items_.clear();
  throttle(period_);
  weight_ = 0;
  account();
}

const Gap* Backlog::next_gap() const {
  return begun() || items_.empty() ? nullptr : std::get_if<Gap>(&items_.front());
}

std::optional<Gap> Backlog::take_gap() {
  if (next_gap() == nullptr) return std::nullopt;
  const Gap gap = *next_gap();
  remove_front();
  return gap;
}

std::optional<Slice> Backlog::take(std::size_t most) {
  if (items_.empty() || released_ == 0 || next_gap() != nullptr) return std::nullopt;
  sort_round();
  Slice taken = std::get<Slice>(items_.front());
  taken.last = taken.first + std::min(most, taken.size());
  drop_records(taken.size());
  return taken;
}

std::size_t Backlog::peek(std::span<std::string_view> out, bool begun_only) {
  std::size_t count = 0;
  const auto add = [&](std::string_view piece) {
    if (!piece.empty()) out[count++] = piece;
  };
  add(rest_copy_);
  add(rest_);
  if (begun_only || items_.empty() || released_ == 0) return count;
  sort_round();
  // One write has slices that need a prefix, or slices that do not.
  const auto* const first = std::get_if<Slice>(&items_.front());
  const bool splices = first != nullptr && first->prefix;
  if (splices) spliced.clear();
  for (std::size_t left = released_; const Item& item : items_) {
    const auto* const slice = std::get_if<Slice>(&item);
    if (left-- == 0) break;
    if (slice == nullptr || count == out.size() || (slice->prefix != nullptr) != splices) break;
    if (!splices) {
      add(slice->bytes());
    } else if (!spliced.add(*slice)) {
      break;
    }
  }
  if (splices) {
    add(spliced.copied());
    add(spliced.tail());
  }
  return count;
}

void Backlog::consume(std::size_t bytes) {
  const std::size_t from_copy = std::min(bytes, rest_copy_.size());
  if (from_copy > 0 && rest_copy_.erase(0, from_copy).empty()) rest_copy_.shrink_to_fit();
  const std::size_t from_rest = std::min(bytes - from_copy, rest_.size());
  rest_.remove_prefix(from_rest);
  if (const std::size_t left = bytes - from_copy - from_rest; left > 0) {
    if (std::get<Slice>(items_.front()).prefix) {
      consume_spliced(left);
    } else {
      consume_stored(left);
    }
  }
  if (rest_.empty()) rest_owner_.reset();
}

void Backlog::consume_stored(std::size_t bytes) {
  while (bytes > 0) {
    const auto& front = std::get<Slice>(items_.front());
    if (const std::size_t size = front.bytes().size(); bytes >= size) {
      bytes -= size;
      pop_front();
      continue;
    }
    const EncodedBatch& batch = *front.batch;
    const std::size_t stop = batch.offset(front.first) + std::exchange(bytes, 0);
    const auto cut = std::ranges::lower_bound(batch.items, stop, {}, &EncodedBatch::Item::end);
    rest_ = batch.bytes.view().substr(stop, cut->end - stop);
    rest_owner_ = front.batch;
    rest_serial_ = front.serial;
    drop_records(static_cast<std::size_t>(cut - batch.items.begin()) + 1 - front.first);
  }
}

void Backlog::consume_spliced(std::size_t bytes) {
  const SpliceBuffer::Cut cut = spliced.cut(bytes);
  rest_copy_ = cut.copied;
  rest_ = cut.tail;
  for (std::size_t left = cut.records; left > 0;) {
    const auto& front = std::get<Slice>(items_.front());
    rest_owner_ = front.batch;
    rest_serial_ = front.serial;
    const std::size_t count = std::min(left, front.size());
    drop_records(count);
    left -= count;
  }
}

void Backlog::drop_records(std::size_t count) {
  auto& front = std::get<Slice>(items_.front());
  if (count == front.size()) {
    pop_front();
  } else {
    weight_ -= front.batch->offset(front.first + count) - front.batch->offset(front.first);
    front.first += count;
  }
}

void Backlog::pop_front() {
  const auto& front = std::get<Slice>(items_.front());
  if (front.key && by_key_) {
    const auto keyed = by_key_->find(front.key->text);
    if (keyed != by_key_->end() && keyed->second == items_.begin()) by_key_->erase(keyed);
  }
  if (left_in_round_ > 0) --left_in_round_;
  newest_taken_ = std::max(newest_taken_, front.serial);
  weight_ -= weight_of(front);
  remove_front();
}

void Backlog::remove_front() {
  items_.pop_front();
  if (released_ > 0 && released_ != any_number) --released_;
  account();
}

// Replacing records in place disturbs their order, so each pass over the keys starts by mending it.
void Backlog::sort_round() {
  if (left_in_round_ > 0 || keys() != items_.size()) return;
  items_.sort([](const Item& a, const Item& b) {
    return std::get<Slice>(a).serial < std::get<Slice>(b).serial;
  });
  left_in_round_ = items_.size();
}

void Backlog::account() {
  if (charge_) charge_->set((items_.size() * item_cost) + (keys() * key_cost));
}

}  // namespace fanhub
