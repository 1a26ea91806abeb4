#include "hub/batch_encoder.hpp"

#include <algorithm>
#include <bit>
#include <boost/unordered/unordered_flat_set.hpp>
#include <ranges>

#include "base/text_map.hpp"
#include "record/key.hpp"
#include "record/packed.hpp"

namespace fanhub {

namespace {

// A shorter stretch of records takes less time to copy than to queue and write as a slice.
constexpr std::size_t min_shared_bytes = std::size_t{4} << 10;

// Nanoseconds for a record, roughly.
constexpr std::size_t pick_cost = 5;
constexpr std::size_t select_cost = 100;
// How many of a record's bytes are searched for a path in a nanosecond, roughly.
constexpr std::size_t bytes_searched = 4;
// Nanoseconds for a copied byte, most of which the kernel takes to provide fresh memory.
constexpr std::size_t copy_cost = 1;

/// Empties a list that lives on, and frees it if an unusual page has left it large.
template <class Item>
void recycle(std::vector<Item>& list) {
  constexpr std::size_t kept = 256;
  list.clear();
  if (list.capacity() > kept) list.shrink_to_fit();
}

}  // namespace

BatchEncoder::BatchEncoder(const LiveStreams& streams, std::shared_ptr<BufferedBytes> budget,
                           Log& log)
    : streams_(streams), budget_(std::move(budget)), log_(log) {}

BatchEncoder::Positions BatchEncoder::positions_of(const Feed& feed) const {
  // Records that wait for `latest` can overtake each other, so none is a place to resume from.
  const FeedKey& key = *feed.feed_key;
  if (!key.format.positioned() || key.latest || stream_ == no_stream) return Positions::none;
  const std::size_t named = streams_.count_named_for(feed);
  if (named == 1) return Positions::whole;
  return named <= few_streams ? Positions::spliced : Positions::mark_only;
}

RecordPosition BatchEncoder::position_of(const Record& record, Positions positions) {
  if (positions == Positions::none) return {};
  position_.clear();
  if (positions == Positions::whole) {
    if (only_prefix_.empty()) only_prefix_ = position_prefix(streams_.new_position(), stream_);
    position_ = only_prefix_;
  } else if (positions == Positions::mark_only) {
    append_tag(position_, stream_);
  }
  append_mark(position_, Mark::after(record));
  return {.text = position_,
          .lacks_prefix = positions == Positions::spliced,
          .mark_only = positions == Positions::mark_only};
}

void BatchEncoder::begin(StreamTag stream, bool snapshot) {
  only_prefix_.clear();
  stream_ = stream;
  snapshot_ = snapshot;
}

void BatchEncoder::find_audiences(std::span<Feed*> feeds, Audiences& audiences) {
  audiences.clear();
  while (!feeds.empty()) {
    const Format format = feeds.front()->feed_key->format;
    const Positions positions = positions_of(*feeds.front());
    const auto others = std::ranges::partition(feeds, [&](const Feed* feed) {
      return feed->feed_key->format == format && positions_of(*feed) == positions;
    });
    audiences.push_back(audience_of({feeds.begin(), others.begin()}));
    feeds = others;
  }
}

std::uint32_t BatchEncoder::audience_of(std::span<Feed* const> feeds) {
  // An equal audience that is missed here costs only some copying, so the search is kept short.
  constexpr std::size_t most_tried = 4;
  for (const std::uint32_t known :
       feeds.front()->audiences | std::views::reverse | std::views::take(most_tried)) {
    if (std::ranges::equal(audiences_[known].feeds, feeds)) return known;
  }
  if (audience_count_ == audiences_.size()) audiences_.emplace_back();
  Audience& audience = audiences_[audience_count_];
  audience.positions = positions_of(*feeds.front());
  audience.feeds.assign(feeds.begin(), feeds.end());
  const Filter& where = feeds.front()->feed_key->where;
  const bool one_filter = std::ranges::all_of(
      feeds, [&where](const Feed* feed) { return feed->feed_key->where == where; });
  audience.where = one_filter ? &where : nullptr;
  audience.selective = !one_filter;
  for (Feed* const feed : feeds) {
    if (feed->audiences.empty()) feeds_.push_back(feed);
    feed->audiences.push_back(audience_count_);
    audience.selective |= feed->feed_key->latest || feed->feed_key->exclusions != nullptr;
  }
  return audience_count_++;
}

void BatchEncoder::add(const Record& record, const Audiences& audiences, const Context* context) {
  const std::size_t packed = packed_.size();
  for (const std::uint32_t number : audiences) {
    Audience& audience = audiences_[number];
    if (audience.where != nullptr && !audience.where->matches(record)) continue;
    if (audience.selective && packed_.size() == packed) pack(packed_, record);
    const FeedKey& key = *audience.feeds.front()->feed_key;
    const std::size_t begin = bytes_.size();
    const std::size_t tail = key.format(bytes_, record, position_of(record, audience.positions));
    audience.records.push_back(static_cast<Index>(encoded_.size()));
    encoded_.push_back({.begin = begin,
                        .item = {.end = bytes_.size(),
                                 .tail = tail,
                                 .id = record.record_id(),
                                 .count = record.count},
                        .context = context != nullptr && *context ? context : nullptr,
                        .packed = packed,
                        .audience = number,
                        .place = audience.batched});
    if (!encoded_.back().large()) ++audience.batched;
  }
}

std::span<Slice> BatchEncoder::slices_for(const Feed& feed) {
  slices_.clear();
  const FeedKey& key = *feed.feed_key;
  Audience& first = audiences_[feed.audiences.front()];
  if (feed.audiences.size() == 1 && first.batched == first.records.size() && !key.latest &&
      !key.exclusions && (key.where.empty() || first.where != nullptr)) {
    if (first.batched > 0) add_slice(batch_of(first), 0, first.batched);
    return slices_;
  }
  pick(feed);
  if (key.latest) {
    slice_newest(*key.latest);
  } else {
    slice_in_order();
  }
  return slices_;
}

// Lists the feed's records in `picks_`, in order. A bitmap merges its audiences without a sort.
void BatchEncoder::pick(const Feed& feed) {
  constexpr Index width = 64;
  picked_bits_.resize((encoded_.size() / width) + 1);
  for (const std::uint32_t audience : feed.audiences) {
    for (const Index record : audiences_[audience].records) {
      picked_bits_[record / width] |= std::uint64_t{1} << (record % width);
    }
  }
  picks_.clear();
  for (Index word = 0; word < picked_bits_.size(); ++word) {
    for (auto& bits = picked_bits_[word]; bits != 0; bits &= bits - 1) {
      picks_.push_back((word * width) + static_cast<Index>(std::countr_zero(bits)));
    }
  }
  unshared_work_ += picks_.size() * pick_cost;
  if (!feed.feed_key->where.empty()) drop_unmatched(feed.feed_key->where);

  // A snapshot's records are from any stream, so they are checked before they are added.
  const auto& exclusions = feed.feed_key->exclusions;
  if (!exclusions || snapshot_) return;
  unshared_work_ += picks_.size() * select_cost;
  std::erase_if(picks_, [&](Index record) {
    const Packed packed(packed_.data() + encoded_[record].packed);
    return exclusions->contain(packed.topic(), stream_, packed.record_id(), false);
  });
}

void BatchEncoder::drop_unmatched(const Filter& where) {
  std::vector<Field> fields;
  std::erase_if(picks_, [&](Index record) {
    if (audiences_[encoded_[record].audience].where != nullptr) return false;
    const Packed packed(packed_.data() + encoded_[record].packed);
    unshared_work_ += select_cost + (where.size() * packed.size() / bytes_searched);
    return !where.matches(packed.unpack(fields));
  });
}

void BatchEncoder::slice_newest(const std::string& field) {
  unshared_work_ += picks_.size() * select_cost;
  boost::unordered_flat_set<std::string_view, TextHash> seen;
  std::vector<std::pair<Index, std::shared_ptr<const ChargedText>>> newest;
  std::vector<Field> fields;
  Bytes key;
  bool warned = false;
  for (const Index index : std::views::reverse(picks_)) {
    const Record record = Packed(packed_.data() + encoded_[index].packed).unpack(fields);
    key.clear();
    if (!write_key(key, record, field) && !std::exchange(warned, true)) {
      log_.write(Level::warning, "latest",
                 [&] { return describe_missing_key(record, "latest", field); });
    }
    if (seen.contains(key.view())) continue;
    newest.emplace_back(index, std::make_shared<ChargedText>(budget_, key.view()));
    seen.insert(newest.back().second->text);
  }
  for (auto& [index, its_key] : std::views::reverse(newest)) {
    add_slice(batch_of(index), 0, 1);
    slices_.back().key = std::move(its_key);
  }
}

void BatchEncoder::slice_in_order() {
  const std::span<const Index> picks = picks_;
  // The picks from here to the stretch in hand are in no slice yet.
  std::size_t loose = 0;
  const auto copy_loose = [&](std::size_t end) {
    if (end == loose) return;
    add_slice(copy(picks.subspan(loose, end - loose)), 0, end - loose);
    unshared_work_ += slices_.back().batch->bytes.size() * copy_cost;
  };
  for (std::size_t begin = 0, end = 0; begin < picks.size(); begin = end) {
    const Encoded& first = encoded_[picks[begin]];
    std::size_t bytes = first.size();
    for (end = begin + 1; end < picks.size() && !first.large(); ++end) {
      const Encoded& next = encoded_[picks[end]];
      if (next.audience != first.audience || next.large() ||
          next.place != first.place + end - begin)
        break;
      bytes += next.size();
    }
    if (bytes < min_shared_bytes) continue;
    copy_loose(begin);
    loose = end;
    if (first.large()) {
      add_slice(batch_of(picks[begin]), 0, 1);
    } else {
      add_slice(batch_of(audiences_[first.audience]), first.place, end - begin);
    }
  }
  copy_loose(picks.size());
}

void BatchEncoder::add_slice(std::shared_ptr<const EncodedBatch> batch, std::size_t first,
                             std::size_t count) {
  slices_.push_back(
      {.batch = std::move(batch), .first = first, .last = first + count, .serial = ++serial_});
}

const std::shared_ptr<const EncodedBatch>& BatchEncoder::batch_of(Audience& audience) {
  if (audience.batch) return audience.batch;
  if (audience.batched == audience.records.size()) return audience.batch = copy(audience.records);
  std::vector<Index> small = audience.records;
  std::erase_if(small, [this](Index record) { return encoded_[record].large(); });
  return audience.batch = copy(small);
}

const std::shared_ptr<const EncodedBatch>& BatchEncoder::batch_of(Index record) {
  singles_.resize(encoded_.size());
  auto& single = singles_[record];
  if (single) return single;
  single = copy({&record, 1});
  if (encoded_[record].large() && single->contexts.empty()) single = share_large(single);
  return single;
}

std::shared_ptr<const EncodedBatch> BatchEncoder::copy(std::span<const Index> records) const {
  std::size_t size = 0;
  for (const Index record : records) size += encoded_[record].size();
  auto batch = std::make_shared<EncodedBatch>(budget_);
  batch->bytes = Bytes(size);
  batch->items.reserve(records.size());
  batch->format = audiences_[encoded_[records.front()].audience].feeds.front()->feed_key->format;
  batch->stream = stream_;
  batch->snapshot = snapshot_;
  for (const Index record : records) {
    const Encoded& encoded = encoded_[record];
    if (encoded.context != nullptr) {
      batch->contexts.resize(records.size());
      batch->contexts[batch->items.size()] = *encoded.context;
    }
    batch->bytes.append({bytes_.view().data() + encoded.begin, encoded.size()});
    batch->items.emplace_back(encoded.item).end = batch->bytes.size();
  }
  batch->charge.set(sizeof(EncodedBatch) + size + (records.size() * sizeof(EncodedBatch::Item)) +
                    (batch->contexts.size() * sizeof(Context)));
  return batch;
}

std::shared_ptr<const EncodedBatch> BatchEncoder::share_large(
    std::shared_ptr<const EncodedBatch> batch) {
  // A dispatched record comes only once, unless it is retained.
  if (stream_ == no_stream && !snapshot_) return batch;
  const RecordId id = batch->items.front().id;
  for (auto [at, end] = large_.equal_range(id); at != end; ++at) {
    auto held = at->second.lock();
    if (held && held->stream == stream_ && held->format == batch->format &&
        held->items == batch->items && held->bytes.view() == batch->bytes.view()) {
      return held;
    }
  }
  if (large_.size() >= sweep_large_at_) {
    std::erase_if(large_, [](const auto& each) { return each.second.expired(); });
    sweep_large_at_ = 2 * (large_.size() + 1);
  }
  large_.emplace(id, batch);
  return batch;
}

void BatchEncoder::end() {
  for (Feed* const feed : feeds_) recycle(feed->audiences);
  for (Audience& audience : std::span(audiences_).first(std::exchange(audience_count_, 0))) {
    recycle(audience.feeds);
    recycle(audience.records);
    audience.batched = 0;
    audience.selective = false;
    audience.batch.reset();
  }
  feeds_.clear();
  slices_.clear();
  singles_.clear();
  encoded_.clear();
  bytes_.clear();
  packed_.clear();
  unshared_work_ = 0;
}

}  // namespace fanhub
