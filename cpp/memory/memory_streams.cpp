#include "memory/memory_streams.hpp"

#include <algorithm>
#include <utility>

#include "base/error.hpp"
#include "record/timestamp.hpp"

namespace fanhub::memory {
namespace {

// Enough for an id of any time that a clock shows, and any likely sequence number.
constexpr std::size_t id_room = 24;

}  // namespace

StoredEntry::StoredEntry(const Entry& entry) : size_(entry.size) {
  // The views below rely on the text staying where it is.
  bytes_.reserve(size_ + id_room);
  words_.reserve(entry.words.size());
  for (const std::string_view word : entry.words) {
    bytes_ += word;
    words_.push_back(std::string_view(bytes_).substr(bytes_.size() - word.size()));
  }
}

std::size_t StoredEntry::cost() const {
  constexpr std::size_t allocations = 80;
  return sizeof(StoredEntry) + allocations + bytes_.capacity() +
         (words_.size() * sizeof(std::string_view));
}

std::vector<std::string> MemoryStreams::add(std::span<const Addition> additions) {
  std::vector<std::string> ids;
  ids.reserve(additions.size());
  const auto now_ms = static_cast<std::uint64_t>(now() / millisecond);
  const std::scoped_lock lock(mutex_);
  require_room(additions);
  for (const Addition& addition : additions) {
    append(addition, now_ms);
    ids.emplace_back(addition.entry->id_text_);
    for (Watcher& watcher : watchers_) {
      if (watcher.changed.empty()) watcher.wake();
      watcher.changed.insert(addition.key);
    }
  }
  trim();
  return ids;
}

void MemoryStreams::require_room(std::span<const Addition> additions) const {
  std::set<std::string_view> new_keys;
  for (const Addition& addition : additions) {
    if (!streams_.contains(addition.key)) new_keys.insert(addition.key);
  }
  if (streams_.size() + new_keys.size() <= max_streams) return;
  throw Error(Fault::invalid_value, "memory:// holds at most " + std::to_string(max_streams) +
                                        " streams; nothing was written");
}

void MemoryStreams::append(const Addition& addition, std::uint64_t now_ms) {
  Stream& stream = streams_[addition.key];
  StoredEntry& entry = *addition.entry;
  entry.id_ = stream.last =
      std::max(EntryId{.ms = addition.ms.value_or(now_ms)}, stream.last.next());
  EntryId::Digits digits;
  const std::size_t words_end = entry.bytes_.size();
  entry.bytes_ += entry.id_.text(digits);
  entry.id_text_ = std::string_view(entry.bytes_).substr(words_end);
  entry.serial_ = ++serial_;

  if (stream.entries.empty()) by_age_.emplace(entry.serial_, &stream);
  stream.entries.push_back(addition.entry);
  ++stream.added;
  bytes_ += entry.cost();
  if (addition.maxlen && std::ssize(stream.entries) > *addition.maxlen)
    overlong_[&stream] = static_cast<std::size_t>(*addition.maxlen);
}

void MemoryStreams::trim() {
  while (bytes_ > max_bytes) remove_first(*by_age_.begin()->second);
  std::uint64_t read = serial_;
  for (const Watcher& watcher : watchers_) read = std::min(read, watcher.read_through);
  std::erase_if(overlong_, [&](const auto& each) {
    const auto& [stream, maxlen] = each;
    while (stream->entries.size() > maxlen && stream->entries.front()->serial_ <= read)
      remove_first(*stream);
    return stream->entries.size() <= maxlen;
  });
}

void MemoryStreams::remove_first(Stream& stream) {
  auto age = by_age_.extract(stream.entries.front()->serial_);
  bytes_ -= stream.entries.front()->cost();
  stream.entries.pop_front();
  if (stream.entries.empty()) return;
  age.key() = stream.entries.front()->serial_;
  by_age_.insert(std::move(age));
}

StreamInfo MemoryStreams::info_of(const Stream& stream) {
  StreamInfo info;
  info.exists = true;
  info.length = std::ssize(stream.entries);
  info.added = stream.added;
  info.last = stream.last;
  if (stream.entries.empty()) return info;
  info.first = stream.entries.front()->id_;
  info.first_bytes = stream.entries.front()->size_;
  info.last_bytes = stream.entries.back()->size_;
  return info;
}

template <class Iterator>
OwnedPage MemoryStreams::page_of(const Stream& stream, Iterator next, const Iterator& end,
                                 std::size_t count) {
  constexpr std::size_t page_bytes = std::size_t{2} << 20;
  OwnedPage owned;
  for (std::size_t bytes = 0; next != end && owned.entries.size() < count && bytes < page_bytes;
       ++next) {
    owned.entries.push_back(owned.owners.emplace_back(*next)->view());
    bytes += owned.entries.back().size;
  }
  owned.page.info = info_of(stream);
  owned.page.entries = owned.entries;
  owned.page.at_end = next == end;
  return owned;
}

OwnedPage MemoryStreams::read(std::string_view key, EntryId after, std::size_t count) const {
  OwnedPage owned;
  owned.page.at_end = true;
  const std::scoped_lock lock(mutex_);
  if (const auto found = streams_.find(key); found != streams_.end()) {
    const auto& entries = found->second.entries;
    const auto next = std::ranges::upper_bound(entries, after, {}, &StoredEntry::id_);
    owned = page_of(found->second, next, entries.end(), count);
  }
  owned.page.stream = tag_of(key);
  owned.page.after = after;
  return owned;
}

OwnedPage MemoryStreams::read_backwards(std::string_view key, EntryId from,
                                        std::size_t count) const {
  const std::scoped_lock lock(mutex_);
  const auto found = streams_.find(key);
  if (found == streams_.end()) return {};
  const auto& entries = found->second.entries;
  const auto past = std::ranges::upper_bound(entries, from, {}, &StoredEntry::id_);
  return page_of(found->second, std::make_reverse_iterator(past), entries.rend(), count);
}

std::vector<std::string> MemoryStreams::keys(std::string_view prefix) const {
  std::vector<std::string> keys;
  const std::scoped_lock lock(mutex_);
  for (auto at = streams_.lower_bound(prefix);
       at != streams_.end() && at->first.starts_with(prefix); ++at)
    keys.push_back(at->first);
  return keys;
}

MemoryStreams::Watching MemoryStreams::watch(std::function<void()> wake) {
  const std::scoped_lock lock(mutex_);
  return watchers_.insert(watchers_.end(), {.wake = std::move(wake), .read_through = serial_});
}

void MemoryStreams::unwatch(Watching watcher) {
  const std::scoped_lock lock(mutex_);
  watchers_.erase(watcher);
}

std::set<std::string, std::less<>> MemoryStreams::take_changed(Watching watcher) {
  const std::scoped_lock lock(mutex_);
  watcher->told_through = serial_;
  return std::exchange(watcher->changed, {});
}

void MemoryStreams::note_read(Watching watcher) {
  const std::scoped_lock lock(mutex_);
  watcher->read_through = watcher->told_through;
  trim();
}

}  // namespace fanhub::memory
