#pragma once

#include <algorithm>
#include <deque>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "hub/hub.hpp"
#include "hub/mailbox.hpp"
#include "record/packed.hpp"

namespace fanhub::testing {

/// The tests' hubs read the first so many of these streams.
inline std::string key_at(std::size_t index) { return "s" + std::to_string(index); }
inline StreamTag tag_at(std::size_t index) { return tag_of(key_at(index)); }
inline std::size_t index_of(StreamTag stream) {
  std::size_t index = 0;
  while (tag_at(index) != stream) ++index;
  return index;
}

/// A page that owns its text, so that it can stay in flight while its stream changes.
struct OwnedPage {
  std::deque<std::string> texts;
  std::deque<std::vector<std::string_view>> words;
  std::vector<Entry> entries;
  Page page;
};

/// A stream that keeps its counters as Redis 7 does.
class FakeStream {
 public:
  struct Item {
    EntryId id;
    std::string topic;
    std::string value;
  };

  void add(EntryId id, std::string topic, std::string value) {
    items_.push_back({.id = id, .topic = std::move(topic), .value = std::move(value)});
    info_.exists = true;
    info_.last = id;
    ++info_.added;
  }
  void trim_to(std::size_t length) {
    while (items_.size() > length) items_.pop_front();
  }
  void erase(std::size_t index) {
    info_.deleted = std::max(info_.deleted, items_[index].id);
    items_.erase(items_.begin() + static_cast<std::ptrdiff_t>(index));
  }
  /// As XTRIM ACKED does behind a pending entry: the counts change, and nothing else.
  void trim_between(std::size_t from, std::size_t to) {
    items_.erase(items_.begin() + static_cast<std::ptrdiff_t>(from),
                 items_.begin() + static_cast<std::ptrdiff_t>(to));
  }
  /// Becomes a copy that never had the last entries. At least one must be left.
  void roll_back(std::size_t entries) {
    items_.resize(items_.size() - entries);
    info_.added -= static_cast<std::int64_t>(entries);
    info_.last = items_.back().id;
  }
  void flush() { *this = {}; }

  [[nodiscard]] std::size_t size() const { return items_.size(); }
  [[nodiscard]] const std::deque<Item>& items() const { return items_; }

  [[nodiscard]] StreamInfo info() const {
    StreamInfo info = info_;
    info.length = std::ssize(items_);
    info.first = items_.empty() ? EntryId{} : items_.front().id;
    return info;
  }

  [[nodiscard]] std::unique_ptr<OwnedPage> read(EntryId after, std::size_t count,
                                                std::size_t stream = 0) const {
    auto owned = std::make_unique<OwnedPage>();
    auto item = std::ranges::upper_bound(items_, after, {}, &Item::id);
    for (; item != items_.end() && owned->entries.size() < count; ++item) {
      const auto keep = [&](const std::string& text) -> std::string_view {
        return owned->texts.emplace_back(text);
      };
      // With no topic, the value is a payload.
      owned->words.push_back({"Value", keep(item->value)});
      auto& words = owned->words.back();
      if (!item->topic.empty()) words.insert(words.begin(), {"DeviceId", keep(item->topic)});
      owned->entries.push_back({.id_text = keep(item->id.text()), .words = owned->words.back()});
    }
    owned->page = {.stream = tag_at(stream),
                   .after = after,
                   .info = info(),
                   .entries = owned->entries,
                   .at_end = item == items_.end()};
    return owned;
  }

 private:
  std::deque<Item> items_;
  StreamInfo info_;
};

inline HubSettings settings_for(std::size_t streams) {
  HubSettings settings;
  for (std::size_t i = 0; i < streams; ++i) settings.streams.listed.push_back(key_at(i));
  settings.max_replay = 1'000'000;
  settings.max_buffer = settings.max_buffered = settings.max_retained = std::size_t{1} << 30;
  return settings;
}

/// Gives the hub's live reader its next page, of at most `count` entries.
inline void read_live(Hub& hub, const FakeStream& stream, std::size_t index, std::size_t count) {
  hub.scanner().read_live(stream.read(hub.live_id(tag_at(index)), count, index)->page);
}

/// Gives the hub the page that it asks for. Returns false if nobody is catching up.
inline bool catch_up(Hub& hub, std::span<const FakeStream> streams, std::size_t count) {
  const auto request = hub.scanner().next_request();
  if (!request) return false;
  const std::size_t index = index_of(request->stream);
  const auto owned = streams[index].read(request->from.mark.id, count, index);
  hub.scanner().read_requested(*request, owned->page);
  return true;
}

inline SubscriptionSpec spec_to(std::vector<std::string> topics,
                                std::vector<std::string> prefixes = {}) {
  SubscriptionSpec spec;
  spec.feed_key.topics = Selector(std::move(topics), std::move(prefixes));
  spec.feed_key.format = pack;
  return spec;
}

inline std::shared_ptr<Mailbox> subscribe(Hub& hub, SubscriptionSpec spec) {
  auto mailbox = std::make_shared<Mailbox>();
  mailbox->on_room([&hub, &sink = *mailbox] { hub.resume(sink); });
  hub.subscribe(mailbox, std::move(spec));
  return mailbox;
}

/// The Value of the slice's first record.
inline std::string value_of(const Slice& slice) {
  return std::string(Packed(slice.bytes().data()).find("Value").value_or(Field{}).value);
}

inline std::int64_t figure(Hub& hub, const std::string& name) {
  return std::get<std::int64_t>(hub.stats().at(name));
}

}  // namespace fanhub::testing
