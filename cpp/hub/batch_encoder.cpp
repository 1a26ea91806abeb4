#include "hub/batch_encoder.hpp"

#include <algorithm>
#include <boost/unordered/unordered_flat_set.hpp>

#include "base/text_map.hpp"

namespace fanhub {

void write_key(Bytes& out, const Record& record, std::string_view field) {
  const std::size_t size = record.topic.size();
  out.append({reinterpret_cast<const char*>(&size), sizeof size});
  out.append(record.topic);
  if (const Field* const found = field.empty() ? nullptr : find_any_case(record.fields, field)) {
    out.append(found->value);
  }
}

void BatchEncoder::add(const Record& record, std::span<Feed* const> feeds, const Context* context) {
  const std::size_t first = encoded_.size();
  for (Feed* const feed : feeds) {
    if (feed->picks.empty()) feeds_.push_back(feed);
    feed->picks.push_back(stage(record, *feed, first));
    encoded_.back().context = context;
  }
}

// Finds the record in the form that the feed asks for, among those from `first` on, or adds it.
std::uint32_t BatchEncoder::stage(const Record& record, const Feed& feed, std::size_t first) {
  const FeedKey& feed_key = *feed.feed_key;
  const std::string* const key_field = feed_key.latest ? &*feed_key.latest : nullptr;
  std::size_t index = first;
  for (; index < encoded_.size(); ++index) {
    const Encoded& encoded = encoded_[index];
    const bool same_key = key_field != nullptr && encoded.key_field != nullptr
                              ? *key_field == *encoded.key_field
                              : key_field == encoded.key_field;
    if (encoded.format == feed_key.format && same_key && encoded.prefix == feed.prefix) {
      return static_cast<std::uint32_t>(index);
    }
  }
  const std::size_t begin = bytes_.size();
  position_.clear();
  if (feed.prefix != nullptr) {
    position_ += *feed.prefix;
    append_mark(position_, {.id = record.id, .count = record.count});
  }
  feed_key.format(bytes_, record, position_);
  std::string_view key;
  if (key_field != nullptr) {
    key_.clear();
    write_key(key_, record, *key_field);
    key = keys_.keep(key_.view());
  }
  encoded_.push_back({.format = feed_key.format,
                      .begin = begin,
                      .end = bytes_.size(),
                      .id = record.id,
                      .count = record.count,
                      .context = nullptr,
                      .key_field = key_field,
                      .key = key,
                      .prefix = feed.prefix});
  return static_cast<std::uint32_t>(index);
}

std::span<const Slice> BatchEncoder::build(const Feed& feed, std::size_t stream) {
  slices_.clear();
  if (!feed.feed_key->latest) {
    slices_.push_back(gather(feed.picks, stream));
    return slices_;
  }
  boost::unordered_flat_set<std::string_view, TextHash> seen;
  std::vector<std::uint32_t> newest;
  for (auto pick = feed.picks.rbegin(); pick != feed.picks.rend(); ++pick) {
    if (seen.insert(encoded_[*pick].key).second) newest.push_back(*pick);
  }
  for (auto pick = newest.rbegin(); pick != newest.rend(); ++pick) {
    slices_.push_back(gather({&*pick, 1}, stream));
  }
  return slices_;
}

Slice BatchEncoder::gather(std::span<const std::uint32_t> picks, std::size_t stream) {
  std::size_t size = 0;
  for (const std::uint32_t pick : picks) size += encoded_[pick].end - encoded_[pick].begin;

  auto batch = std::make_shared<EncodedBatch>(budget_);
  batch->bytes = Bytes(size);
  batch->items.reserve(picks.size());
  batch->stream = stream;
  batch->serial = ++serial_;
  batch->key = encoded_[picks.front()].key;
  for (const std::uint32_t pick : picks) {
    const Encoded& encoded = encoded_[pick];
    if (encoded.context != nullptr && *encoded.context) {
      batch->contexts.resize(picks.size());
      batch->contexts[batch->items.size()] = *encoded.context;
    }
    batch->bytes.append({bytes_.data() + encoded.begin, encoded.end - encoded.begin});
    batch->items.push_back({.end = batch->bytes.size(), .id = encoded.id, .count = encoded.count});
  }
  batch->charge.set(sizeof(EncodedBatch) + size + batch->key.size() +
                    (picks.size() * sizeof(EncodedBatch::Item)) +
                    (batch->contexts.size() * sizeof(Context)));
  return {.batch = std::move(batch), .first = 0, .last = picks.size()};
}

void BatchEncoder::clear() {
  constexpr std::size_t kept_picks = 256;
  for (Feed* const feed : feeds_) {
    feed->picks.clear();
    feed->prefix = nullptr;
    if (feed->picks.capacity() > kept_picks) feed->picks.shrink_to_fit();
  }
  feeds_.clear();
  slices_.clear();
  encoded_.clear();
  bytes_.clear();
  keys_.clear();
}

}  // namespace fanhub
