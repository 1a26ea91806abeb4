#include "hub/staging.hpp"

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

void Staging::add(const Record& record, std::span<Feed* const> feeds, const Context* context) {
  const std::size_t first = staged_.size();
  for (Feed* const feed : feeds) {
    if (feed->picks.empty()) feeds_.push_back(feed);
    feed->picks.push_back(stage(record, *feed, first));
    staged_.back().context = context;
  }
}

// Finds the record in the form that the feed asks for, among those from `first` on, or adds it.
std::uint32_t Staging::stage(const Record& record, const Feed& feed, std::size_t first) {
  const Interest& interest = *feed.interest;
  const std::string* const key_field = interest.latest ? &*interest.latest : nullptr;
  std::size_t index = first;
  for (; index < staged_.size(); ++index) {
    const Staged& staged = staged_[index];
    const bool same_key = key_field != nullptr && staged.key_field != nullptr
                              ? *key_field == *staged.key_field
                              : key_field == staged.key_field;
    if (staged.format == interest.format && same_key && staged.stem == feed.stem) {
      return static_cast<std::uint32_t>(index);
    }
  }
  const std::size_t begin = bytes_.size();
  position_.clear();
  if (feed.stem != nullptr) {
    position_ += *feed.stem;
    append_mark(position_, {.id = record.id, .count = record.count});
  }
  interest.format(bytes_, record, position_);
  std::string_view key;
  if (key_field != nullptr) {
    key_.clear();
    write_key(key_, record, *key_field);
    key = keys_.keep(key_.view());
  }
  staged_.push_back({.format = interest.format,
                     .begin = begin,
                     .end = bytes_.size(),
                     .id = record.id,
                     .count = record.count,
                     .context = nullptr,
                     .key_field = key_field,
                     .key = key,
                     .stem = feed.stem});
  return static_cast<std::uint32_t>(index);
}

std::span<const Slice> Staging::build(const Feed& feed, std::size_t stream) {
  slices_.clear();
  if (!feed.interest->latest) {
    slices_.push_back(gather(feed.picks, stream));
    return slices_;
  }
  boost::unordered_flat_set<std::string_view, TextHash> seen;
  std::vector<std::uint32_t> newest;
  for (auto pick = feed.picks.rbegin(); pick != feed.picks.rend(); ++pick) {
    if (seen.insert(staged_[*pick].key).second) newest.push_back(*pick);
  }
  for (auto pick = newest.rbegin(); pick != newest.rend(); ++pick) {
    slices_.push_back(gather({&*pick, 1}, stream));
  }
  return slices_;
}

Slice Staging::gather(std::span<const std::uint32_t> picks, std::size_t stream) {
  std::size_t size = 0;
  for (const std::uint32_t pick : picks) size += staged_[pick].end - staged_[pick].begin;

  auto run = std::make_shared<Run>(budget_);
  run->bytes = Bytes(size);
  run->items.reserve(picks.size());
  run->stream = stream;
  run->serial = ++serial_;
  run->key = staged_[picks.front()].key;
  for (const std::uint32_t pick : picks) {
    const Staged& staged = staged_[pick];
    if (staged.context != nullptr && *staged.context) {
      run->contexts.resize(picks.size());
      run->contexts[run->items.size()] = *staged.context;
    }
    run->bytes.append({bytes_.data() + staged.begin, staged.end - staged.begin});
    run->items.push_back({.end = run->bytes.size(), .id = staged.id, .count = staged.count});
  }
  run->charge.set(sizeof(Run) + size + run->key.size() + (picks.size() * sizeof(Run::Item)) +
                  (run->contexts.size() * sizeof(Context)));
  return {.run = std::move(run), .first = 0, .last = picks.size()};
}

void Staging::clear() {
  constexpr std::size_t kept_picks = 256;
  for (Feed* const feed : feeds_) {
    feed->picks.clear();
    feed->stem = nullptr;
    if (feed->picks.capacity() > kept_picks) feed->picks.shrink_to_fit();
  }
  feeds_.clear();
  slices_.clear();
  staged_.clear();
  bytes_.clear();
  keys_.clear();
}

}  // namespace fanhub
