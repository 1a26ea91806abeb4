#include "hub/backlog.hpp"

#include <algorithm>
#include <iterator>
#include <set>
#include <utility>

namespace fanhub {
namespace {

// Roughly what a list node and an index entry take, beside the batch that they point to.
constexpr std::size_t item_cost = 128;
// The rest of a begun record is copied, up to this size, so that its whole batch can go.
constexpr std::size_t max_copied_rest = std::size_t{16} << 10;

std::size_t weight_of(const Slice& slice) { return slice.bytes().size() + item_cost; }

}  // namespace

void Backlog::open(std::shared_ptr<Budget> budget, std::size_t limit) {
  charge_.emplace(std::move(budget));
  limit_ = limit;
}

bool Backlog::wants_more() {
  // The other half stays free for dispatched events, which cannot wait in Redis.
  owes_notice_ = parked_ || weight_ > limit_ / 2;
  return !owes_notice_;
}

bool Backlog::progressed() {
  parked_ = false;
  return weight_ <= limit_ / 2 && std::exchange(owes_notice_, false);
}

void Backlog::put(std::span<const Slice> slices) {
  for (const Slice& slice : slices) {
    weight_ += weight_of(slice);
    const std::string_view key = slice.batch->key;
    auto older = key.empty() ? decltype(by_key_)::node_type() : by_key_.extract(key);
    if (older) {
      weight_ -= weight_of(std::get<Slice>(*older.mapped()));
      *older.mapped() = slice;
      older.key() = key;
      by_key_.insert(std::move(older));
    } else {
      items_.emplace_back(slice);
      if (!key.empty()) by_key_.emplace(key, std::prev(items_.end()));
    }
  }
  account();
}

bool Backlog::put(const Gap& gap) {
  for (auto item = items_.rbegin(); item != items_.rend(); ++item) {
    Gap* const earlier = std::get_if<Gap>(&*item);
    if (earlier == nullptr) break;
    if (earlier->stream == gap.stream) {
      earlier->absorb(gap);
      return false;
    }
  }
  by_key_.clear();
  items_.emplace_back(gap);
  account();
  return true;
}

Backlog::Shed Backlog::shed() {
  Shed shed;
  by_key_.clear();
  for (const Item& item : std::exchange(items_, {})) {
    if (const auto* const slice = std::get_if<Slice>(&item)) {
      const EncodedBatch& batch = *slice->batch;
      if (batch.stream == no_stream) {
        shed.gaps += put(Gap{}) ? 1 : 0;
      } else if (!batch.key.empty()) {
        shed.gaps += put(Gap{.stream = batch.stream, .since = slice->start()}) ? 1 : 0;
      } else {
        shed.rewinds.try_emplace(batch.stream, slice->start());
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
  if (begun() && rest_.size() <= max_copied_rest && rest_.size() < rest_owner_->bytes.size()) {
    auto copy = std::make_shared<EncodedBatch>(rest_owner_->charge.budget());
    copy->bytes = Bytes(rest_.size());
    copy->bytes.append(rest_);
    rest_ = copy->bytes.view();
    rest_owner_ = std::move(copy);
  }
  weight_ = 0;
  parked_ = true;
  account();
  return shed;
}

std::optional<std::uint64_t> Backlog::oldest_batch() const {
  // A copied rest has no serial, and is too small to count.
  if (begun() && rest_owner_->serial != 0) return rest_owner_->serial;
  for (const Item& item : items_) {
    if (const auto* const slice = std::get_if<Slice>(&item)) return slice->batch->serial;
  }
  return std::nullopt;
}

std::optional<std::pair<std::uint64_t, std::uint64_t>> Backlog::waiting_batches() const {
  std::optional<std::pair<std::uint64_t, std::uint64_t>> range;
  for (const Item& item : items_) {
    if (const auto* const slice = std::get_if<Slice>(&item)) {
      const std::uint64_t serial = slice->batch->serial;
      const auto [first, last] = range.value_or(std::pair(serial, serial));
      range = {std::min(first, serial), std::max(last, serial)};
    }
  }
  return range;
}

void Backlog::hold_back(Position& position) const {
  std::set<std::size_t> settled;
  std::set<std::size_t> seen;
  for (const Item& item : items_) {
    if (settled.size() == position.size()) break;
    const auto* const slice = std::get_if<Slice>(&item);
    const std::size_t stream = slice != nullptr ? slice->batch->stream : std::get<Gap>(item).stream;
    if (stream == no_stream || settled.contains(stream)) continue;
    const Mark mark = slice != nullptr ? slice->start() : std::get<Gap>(item).since;
    if (seen.insert(stream).second || mark.id < position[stream].id) position[stream] = mark;
    // Only records kept for `latest` can be followed by earlier ones.
    if (slice == nullptr || slice->batch->key.empty()) settled.insert(stream);
  }
}

void Backlog::clear() {
  by_key_.clear();
  items_.clear();
  weight_ = 0;
  account();
}

const Gap* Backlog::next_gap() const {
  return begun() || items_.empty() ? nullptr : std::get_if<Gap>(&items_.front());
}

std::optional<Gap> Backlog::take_gap() {
  if (next_gap() == nullptr) return std::nullopt;
  const Gap gap = *next_gap();
  items_.pop_front();
  account();
  return gap;
}

std::optional<Slice> Backlog::take(std::size_t most) {
  if (items_.empty() || next_gap() != nullptr) return std::nullopt;
  sort_round();
  auto& front = std::get<Slice>(items_.front());
  Slice taken = front;
  if (front.size() <= most) {
    pop_front();
  } else {
    front.first = taken.last = taken.first + most;
    weight_ -= taken.bytes().size();
  }
  return taken;
}

std::size_t Backlog::peek(std::span<std::string_view> out, bool begun_only) {
  std::size_t count = 0;
  if (begun()) out[count++] = rest_;
  if (begun_only) return count;
  sort_round();
  for (const Item& item : items_) {
    const auto* const slice = std::get_if<Slice>(&item);
    if (slice == nullptr || count == out.size()) break;
    out[count++] = slice->bytes();
  }
  return count;
}

void Backlog::consume(std::size_t bytes) {
  const std::size_t from_rest = std::min(bytes, rest_.size());
  rest_.remove_prefix(from_rest);
  bytes -= from_rest;
  while (bytes > 0) {
    auto& front = std::get<Slice>(items_.front());
    const std::size_t size = front.bytes().size();
    if (bytes >= size) {
      bytes -= size;
      pop_front();
      continue;
    }
    const EncodedBatch& batch = *front.batch;
    const std::size_t stop = batch.offset(front.first) + std::exchange(bytes, 0);
    const auto cut = std::ranges::lower_bound(batch.items, stop, {}, &EncodedBatch::Item::end);
    rest_ = batch.bytes.view().substr(stop, cut->end - stop);
    rest_owner_ = front.batch;
    const auto next = static_cast<std::size_t>(cut - batch.items.begin()) + 1;
    if (next == front.last) {
      pop_front();
    } else {
      weight_ -= batch.offset(next) - batch.offset(std::exchange(front.first, next));
    }
  }
  if (!begun()) rest_owner_.reset();
}

void Backlog::pop_front() {
  const auto& front = std::get<Slice>(items_.front());
  if (const auto keyed = by_key_.find(front.batch->key);
      keyed != by_key_.end() && keyed->second == items_.begin()) {
    by_key_.erase(keyed);
  }
  if (left_in_round_ > 0) --left_in_round_;
  weight_ -= weight_of(front);
  items_.pop_front();
  account();
}

// Replacing records in place disturbs their order, so each pass over the keys starts by mending it.
void Backlog::sort_round() {
  if (left_in_round_ > 0 || by_key_.size() != items_.size()) return;
  items_.sort([](const Item& a, const Item& b) {
    return std::get<Slice>(a).batch->serial < std::get<Slice>(b).batch->serial;
  });
  left_in_round_ = items_.size();
}

void Backlog::account() {
  if (charge_) charge_->set(items_.size() * item_cost);
}

}  // namespace fanhub
